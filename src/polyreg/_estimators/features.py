"""The design matrix itself: `PolynomialFeatures` and `vander`."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _kernels
from .._basis.monomial import make_term_tree
from .._basis.term_names import resolve_term_names
from .._basis.terms import MAX_DEGREE, TermSet, make_terms
from .._data.columns import ColumnBlocks
from .._data.conversion import read_columns
from .._data.dataset import Dataset
from .._data.normalization import Normalization
from .._results.transformer_state import FeatureExpansionState
from .._utils.arrays import Array
from .._utils.parallel import DEFAULT_EXECUTOR, discard_results
from .._utils.validation import check_bool, check_integer, check_option
from .transformer import BaseTransformer, get_output_dtype

EXPANSION_COST_PER_TERM = 0.7  # nanoseconds for each row
PAGE_FAULT_COST = 200  # nanoseconds
PAGE_BYTE_COUNT = 4096
MIN_PREFAULT_BYTE_COUNT = 2**25  # glibc takes an allocation this large directly from the OS


class _OutputLayout(NamedTuple):
    """The arguments of the expansion kernel for one set of output columns."""

    output_mask: Array  # whether each of the user's terms is output
    tree: _kernels.TermTree
    identity_normalization: Normalization


@lru_cache(maxsize=8)
def _get_output_layout(terms: TermSet, min_degree: int) -> _OutputLayout:
    user_terms = [terms.monomials[index] for index in terms.column_indices.tolist()]
    monomials = [monomial for monomial in user_terms if len(monomial) >= min_degree]
    monomials.insert(0 if terms.has_intercept else len(monomials), ())
    zeros = np.zeros(terms.input_count)
    return _OutputLayout(
        output_mask=np.array([len(monomial) >= min_degree for monomial in user_terms], bool),
        tree=make_term_tree(monomials),
        identity_normalization=Normalization.from_rows(
            origin=zeros, scale=zeros + 1, center=zeros, spread=zeros, input_count=len(zeros)
        ),
    )


def _prefault_pages(output: Array) -> None:
    """Touch each page of an F-ordered array, dividing the pages among the threads.

    Otherwise threads that fill adjacent rows would wait for each other on the same new pages.
    """
    page_heads = output.T.reshape(-1)[:: PAGE_BYTE_COUNT // output.itemsize]
    DEFAULT_EXECUTOR.map_reduce_rows(
        lambda start, stop: page_heads[start:stop].fill(0),
        row_count=len(page_heads),
        cost_per_row=PAGE_FAULT_COST,
        combine=discard_results,
    )


def _expand_terms(inputs: ColumnBlocks, terms: TermSet, *, min_degree: int, order: Any) -> Array:
    """Return the value of each term of at least `min_degree` on each row, and the constant."""
    layout = _get_output_layout(terms, min_degree)
    column_count = layout.tree.column_count - (not terms.has_intercept)
    output: Array = np.empty((inputs.row_count, column_count), get_output_dtype(inputs), order)
    if order == "F" and output.nbytes > MIN_PREFAULT_BYTE_COUNT:
        _prefault_pages(output)
    Dataset(inputs).fill_output(
        _kernels.expand_terms,
        (layout.identity_normalization.array, layout.tree, output),
        cost_per_row=EXPANSION_COST_PER_TERM * layout.tree.node_count,
    )
    return output


def vander(x: Any, degree: int) -> Array:
    """Return the Vandermonde matrix, with columns 1, x, ..., x**degree.

    Parameters
    ----------
    x : array of shape (rows,)
        Integers are converted to float64, so their powers do not overflow.
    degree : int

    Returns
    -------
    ndarray of shape (rows, degree + 1), in Fortran order

    Examples
    --------
    >>> import polyreg
    >>> polyreg.vander([2, 3], 2)
    array([[1., 2., 4.],
           [1., 3., 9.]])
    """
    inputs = read_columns(x, "x")
    if inputs.column_count != 1:
        raise ValueError(f"x must be one input, not {inputs.column_count}: see PolynomialFeatures")
    terms = make_terms(1, degree, "all", has_intercept=True)
    return _expand_terms(inputs, terms, min_degree=0, order="F")


class PolynomialFeatures(BaseTransformer[FeatureExpansionState]):
    """All products of the inputs up to a degree, in scikit-learn's column order.

    Parameters
    ----------
    degree : int or (min_degree, max_degree), default 2
        The total degrees of the terms to output.
    interaction_only : bool, default False
        The same as ``terms="interactions"``.
    include_bias : bool, default True
        Begin with a column of ones.
    order : {"C", "F"}, default "C"
        The memory order of the result.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.

    Attributes
    ----------
    powers_ : ndarray of shape (outputs, inputs)
        The exponent of each input in each output column.
    n_output_features_ : int
        The number of output columns.
    n_features_in_ : int
        The number of inputs.
    feature_names_in_ : ndarray of shape (inputs,)
        The names of the inputs, if `X` had string column names.

    Examples
    --------
    >>> import polyreg
    >>> features = polyreg.PolynomialFeatures(2)
    >>> features.fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    >>> features.get_feature_names_out().tolist()
    ['1', 'x0', 'x1', 'x0^2', 'x0 x1', 'x1^2']
    """

    degree: Any
    interaction_only: bool
    include_bias: bool
    order: str
    terms: Any

    def __init__(
        self,
        degree: Any = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
        terms: Any = "all",
    ) -> None:
        self._store_parameters(locals())

    def _make_state(self, inputs: ColumnBlocks) -> FeatureExpansionState:
        """Check the parameters, and build the terms for `inputs`."""
        min_degree, max_degree = self.degree if np.shape(self.degree) == (2,) else (0, self.degree)
        max_degree = check_integer("degree", max_degree, minimum=0, maximum=MAX_DEGREE)
        min_degree = check_integer("the lowest degree", min_degree, minimum=0, maximum=max_degree)
        check_option("order", self.order, ("C", "F"))
        family = resolve_term_names(self.terms, inputs.get_input_schema())
        if check_bool("interaction_only", self.interaction_only):
            if not isinstance(family, str) or family == "powers":
                raise ValueError("interaction_only=True contradicts terms: set only one of them")
            family = "interactions" if family == "all" else family
        include_bias = check_bool("include_bias", self.include_bias)
        terms = make_terms(inputs.column_count, max_degree, family, include_bias)
        if terms.family is None:
            min_degree = 0
        if not include_bias and not _get_output_layout(terms, min_degree).output_mask.any():
            raise ValueError("this degree with include_bias=False leaves no output column")
        return FeatureExpansionState(inputs.get_input_schema(), terms, min_degree)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check `X`, and record its columns.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : ignored

        Returns
        -------
        self
        """
        inputs = read_columns(X, "X")
        state = self._make_state(inputs)
        Dataset(inputs).check_not_empty()
        inputs.check_finite()
        self._state = state
        return self

    def _transform_columns(self, inputs: ColumnBlocks) -> Array:
        state = self._fitted_state
        return _expand_terms(inputs, state.terms, min_degree=state.min_degree, order=self.order)

    @property
    def _output_mask(self) -> Array:
        state = self._fitted_state
        return _get_output_layout(state.terms, state.min_degree).output_mask

    def _format_output_names(self, input_names: list[str]) -> list[str]:
        terms = self._fitted_state.terms
        term_names = np.array(terms.format_names(input_names), dtype=object)
        return ["1"] * terms.has_intercept + list(term_names[self._output_mask])

    @property
    def powers_(self) -> Array:
        """The exponent of each input in each output column, with a row for each column."""
        terms = self._fitted_state.terms
        bias_powers = np.zeros((int(terms.has_intercept), terms.input_count), np.int64)
        return np.concatenate([bias_powers, terms.compute_powers()[self._output_mask]])

    @property
    def n_output_features_(self) -> int:
        """The number of output columns."""
        return int(self._output_mask.sum()) + self._fitted_state.terms.has_intercept
