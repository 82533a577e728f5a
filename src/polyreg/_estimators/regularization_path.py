"""`lasso_path`: lasso and elastic-net solutions for a sequence of alphas."""

from typing import Any

import numpy as np

from .._basis.term_names import resolve_term_names
from .._basis.terms import make_terms
from .._data.conversion import read_columns, read_weights
from .._data.dataset import Dataset
from .._gram.source import DatasetSource
from .._solvers.dispatch import check_convergence, solve_lasso_path
from .._solvers.lasso_gram import AlphaGrid, RequestedAlphas
from .._solvers.problem import (
    Problem,
)
from .._utils.arrays import Array
from .._utils.parallel import Executor
from .._utils.validation import (
    check_bool,
    check_integer,
    check_option,
    check_real,
)
from .elastic_net import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    MAX_ALPHA_COUNT,
    add_elastic_net_penalty,
    check_alphas,
)
from .polynomial_model import SCALERS


def lasso_path(
    X: Any,
    y: Any,
    degree: int = 2,
    *,
    alphas: Any = None,
    n_alphas: int = 100,
    eps: float = 1e-3,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    positive: bool = False,
    warm_start: bool = False,
    terms: Any = "all",
    scaler: str | None = "standard",
    scale_terms: bool = False,
    penalty_factor: Any = None,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> tuple[Array, Array, Array]:
    """Compute lasso or elastic-net solutions for many alphas, each from the previous one.

    Parameters
    ----------
    X : array or table of shape (rows, inputs); 1-D for one input
    y : array of shape (rows,) or (rows, targets)
    degree : int, default 2
        The highest total degree of a term.
    alphas : array, optional
        By default, a geometric sequence down from the smallest alpha that zeroes every term.
    n_alphas : int, default 100
        The length of the default sequence.
    eps : float, default 1e-3
        The ratio of its last alpha to its first.
    l1_ratio : float, default 1.0
        Below 1, the penalty is that of `PolynomialElasticNet`.
    sample_weight : array of shape (rows,), optional
        An integer weight equals that many copies of the row.
    tol : float, default 1e-8
        Every term's optimality condition holds to this fraction of its L1 penalty.
    max_iter : int, default 1000
        The maximum number of iterations. Each is coordinate descent followed by an exact solve
        on the non-zero terms.
    positive : bool, default False
        Constrain `scaled_coef_` to be non-negative.
    warm_start : bool, default False
        Has no effect: each alpha always starts from the previous one.
    terms : {"all", "interactions", "powers"}, list of str or integer array, default "all"
        "interactions" has no input twice in a term, and "powers" has no cross terms. Names such
        as "time^2 heat", or exponents with a row for each term, override `degree`.
    scaler : {"standard", "minmax", None}, default "standard"
        How the inputs are scaled before expansion, which defines the penalized coefficients.
        Accuracy does not depend on it.
    scale_terms : bool, default False
        Also standardize each expanded term, so that the penalty treats all terms alike.
    penalty_factor : array of shape (terms,), optional
        A multiplier for each term's penalty; 0 leaves the term unpenalized.
    fit_intercept : bool, default True
        Whether the polynomial has a constant term.
    n_jobs : int, optional
        The number of threads. By default, those that CPU affinity and ``OMP_NUM_THREADS`` allow.
        It never changes a result.
    verbose : bool, default False
        Show progress with tqdm.

    Returns
    -------
    alphas : ndarray of shape (alphas,)
        In descending order.
    scaled_coefs : ndarray of shape (terms, alphas), or (targets, terms, alphas) if `y` is 2-D
    dual_gaps : ndarray of shape (alphas,), or (targets, alphas)

    Examples
    --------
    >>> import numpy as np, polyreg
    >>> x = np.linspace(-1, 1, 21)
    >>> alphas, coefs, gaps = polyreg.lasso_path(x, x + 3 * x**2, n_alphas=4)
    >>> np.count_nonzero(coefs, axis=0).tolist()
    [0, 2, 2, 2]
    """
    inputs = read_columns(X, "X")
    targets = read_columns(y, "y")
    weights = read_weights(sample_weight, inputs.row_count)
    dataset = Dataset(inputs, targets, weights, Executor(n_jobs, verbose))
    check_bool("warm_start", warm_start)
    resolved_terms = resolve_term_names(terms, inputs.get_input_schema())
    has_intercept = check_bool("fit_intercept", fit_intercept)
    problem = add_elastic_net_penalty(
        Problem(
            make_terms(inputs.column_count, degree, resolved_terms, has_intercept),
            check_option("scaler", scaler, SCALERS),
            check_bool("scale_terms", scale_terms),
        ),
        alpha=1.0,
        l1_ratio=l1_ratio,
        penalty_factor=penalty_factor,
        tol=tol,
        max_iter=max_iter,
        positive=positive,
    )
    requested_alphas: RequestedAlphas
    if alphas is None:
        requested_alphas = AlphaGrid(
            alpha_count=check_integer("n_alphas", n_alphas, minimum=1, maximum=MAX_ALPHA_COUNT),
            alpha_min_ratio=check_real("eps", eps, maximum=1, exclusive=True),
        )
    else:
        requested_alphas = np.sort(check_alphas(alphas))[::-1]
    path = solve_lasso_path(DatasetSource(dataset), problem, requested_alphas)
    check_convergence(path.iteration_counts, problem)
    coefficients = path.compute_scaled_coefficients()[:, :, problem.terms.column_indices]
    target_schema = targets.get_target_schema()
    return (
        path.alphas,
        target_schema.squeeze_target_axis(coefficients.transpose(1, 2, 0)),
        target_schema.squeeze_target_axis(path.duality_gaps.T),
    )
