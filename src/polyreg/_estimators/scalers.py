"""Scalers, on the same column statistics as the models use."""

from typing import Any, Self

import numpy as np

from .. import _kernels
from .._data.column_statistics import ColumnStatistics, compute_column_statistics
from .._data.columns import FLOAT64_COLUMNS, ColumnBlocks
from .._data.conversion import read_columns, read_weights
from .._data.dataset import Dataset
from .._results.transformer_state import AffineMap, ScalerState
from .._utils.arrays import Array
from .._utils.locking import synchronized
from .._utils.validation import check_bool
from .transformer import BaseTransformer, get_output_dtype

SCALING_COST_PER_VALUE = 0.8  # nanoseconds


def _apply_affine_map(inputs: ColumnBlocks, affine_map: AffineMap) -> Array:
    """Return the mapped rows, in the memory order of `inputs`."""
    is_column_major = len(inputs.blocks) > 1 or inputs.blocks[0].flags.fnc
    shape = (inputs.row_count, inputs.column_count)
    output: Array = np.empty(shape, get_output_dtype(inputs), "F" if is_column_major else "C")
    Dataset(inputs).fill_output(
        _kernels.apply_affine_map,
        (affine_map.to_array(), output),
        cost_per_row=SCALING_COST_PER_VALUE * inputs.column_count,
    )
    return output


class BaseScaler(BaseTransformer[ScalerState]):
    """An affine map of each column. A subclass derives the map from the column statistics."""

    def _make_affine_map(self, statistics: ColumnStatistics) -> AffineMap:
        """Check the parameters, and return the map for `statistics`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the statistics of each column, and forget any earlier rows.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : ignored
        sample_weight : float or array of shape (rows,), optional
            An integer weight equals that many copies of the row.

        Returns
        -------
        self
        """
        inputs = read_columns(X, "X")
        dataset = Dataset(inputs, weights=read_weights(sample_weight, inputs.row_count))
        statistics = compute_column_statistics(dataset)
        affine_map = self._make_affine_map(statistics)
        self._state = ScalerState(inputs.get_input_schema(), statistics, affine_map)
        return self

    @synchronized
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The scaler then equals a `fit` on all the rows so far.

        Parameters
        ----------
        X : array or table of shape (rows, inputs); 1-D for one input
        y : ignored
        sample_weight : float or array of shape (rows,), optional
            An integer weight equals that many copies of the row.

        Returns
        -------
        self
        """
        old_state = self._state
        inputs = read_columns(X, "X") if old_state is None else self._read_inputs(X)
        dataset = Dataset(inputs, weights=read_weights(sample_weight, inputs.row_count))
        if dataset.has_zero_total_weight():
            return self
        schema = inputs.get_input_schema()
        statistics = compute_column_statistics(dataset)
        if old_state is not None:
            schema = old_state.schema
            statistics = old_state.column_statistics.merge(
                statistics, degree=1, shift_inputs=True, shift_targets=True
            )
        self._state = ScalerState(schema, statistics, self._make_affine_map(statistics))
        return self

    def _transform_columns(self, inputs: ColumnBlocks) -> Array:
        return _apply_affine_map(inputs, self._fitted_state.affine_map)

    def inverse_transform(self, X: Any) -> Array:
        """Undo `transform`.

        Parameters
        ----------
        X : array or table of shape (rows, inputs)
            Scaled rows.

        Returns
        -------
        ndarray of shape (rows, inputs)
            Dates and durations are in seconds.
        """
        state = self._fitted_state
        scaled = read_columns(X, "X")
        # Scaled values are plain numbers, whatever kind the inputs were.
        state.schema._replace(column_types=FLOAT64_COLUMNS).check_columns(scaled, self)
        return _apply_affine_map(scaled, state.affine_map.invert())

    @property
    def n_samples_seen_(self) -> float:
        """The number of rows or, with weights, their sum."""
        statistics = self._fitted_state.column_statistics
        if statistics.row_count == statistics.total_weight:
            return statistics.row_count
        return statistics.total_weight


class StandardScaler(BaseScaler):
    """Scale each column to mean 0 and variance 1. A constant column becomes 0.

    Parameters
    ----------
    with_mean : bool, default True
        Subtract the mean.
    with_std : bool, default True
        Divide by the population standard deviation.

    Attributes
    ----------
    mean_, var_ : ndarray of shape (inputs,)
        The mean and the population variance of each column.
    scale_ : ndarray of shape (inputs,)
        The divisor of each column.
    n_samples_seen_ : int or float
        The number of rows or, with weights, their sum.
    n_features_in_ : int
        The number of inputs.
    feature_names_in_ : ndarray of shape (inputs,)
        The names of the inputs, if `X` had string column names.

    Examples
    --------
    >>> import polyreg
    >>> polyreg.StandardScaler().fit_transform([[1, 10], [3, 30]])
    array([[-1., -1.],
           [ 1.,  1.]])
    """

    with_mean: bool
    with_std: bool

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self._store_parameters(locals())

    def _make_affine_map(self, statistics: ColumnStatistics) -> AffineMap:
        mean, std = statistics.compute_scaler("standard")
        zeros, ones = statistics.compute_scaler(None)
        return AffineMap(
            input_offset=mean if check_bool("with_mean", self.with_mean) else zeros,
            input_scale=std if check_bool("with_std", self.with_std) else ones,
            output_scale=ones,
            output_offset=zeros,
        )

    @property
    def mean_(self) -> Array:
        """The mean of each column."""
        return self._fitted_state.column_statistics.mean

    @property
    def var_(self) -> Array:
        """The population variance of each column."""
        return self._fitted_state.column_statistics.std**2

    @property
    def scale_(self) -> Array:
        """The divisor of each column."""
        return self._fitted_state.affine_map.input_scale.copy()


class MinMaxScaler(BaseScaler):
    """Scale each column to a range. A constant column is mapped to the lower bound.

    Parameters
    ----------
    feature_range : (low, high), default (0, 1)
        The range of the transformed training rows.
    clip : bool, default False
        Clip new values to that range.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (inputs,)
        The minimum and maximum of each column, and their difference.
    scale_, min_ : ndarray of shape (inputs,)
        The transform is ``X * scale_ + min_``.
    n_samples_seen_ : int or float
        The number of rows or, with weights, their sum.
    n_features_in_ : int
        The number of inputs.
    feature_names_in_ : ndarray of shape (inputs,)
        The names of the inputs, if `X` had string column names.

    Examples
    --------
    >>> import polyreg
    >>> polyreg.MinMaxScaler().fit_transform([10, 15, 30]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    feature_range: Any
    clip: bool

    def __init__(self, feature_range: Any = (0, 1), *, clip: bool = False) -> None:
        self._store_parameters(locals())

    def _make_affine_map(self, statistics: ColumnStatistics) -> AffineMap:
        bounds = np.asarray(self.feature_range)
        is_numeric_pair = bounds.shape == (2,) and bounds.dtype.kind in "iuf"
        if not is_numeric_pair or not -np.inf < bounds[0] < bounds[1] < np.inf:
            raise ValueError(
                f"feature_range must be (low, high) with low < high, not {self.feature_range!r}"
            )
        check_bool("clip", self.clip)
        low, high = bounds.astype(float)
        minimum, value_range = statistics.compute_scaler("minmax")
        return AffineMap(
            input_offset=minimum,
            input_scale=value_range,
            output_scale=np.full_like(minimum, high - low),
            output_offset=np.full_like(minimum, low),
        )

    def _transform_columns(self, inputs: ColumnBlocks) -> Array:
        output = super()._transform_columns(inputs)
        if self.clip:
            affine_map = self._fitted_state.affine_map
            low = affine_map.output_offset[0]
            np.clip(output, low, low + affine_map.output_scale[0], out=output)
        return output

    @property
    def data_min_(self) -> Array:
        """The minimum of each column."""
        return self._fitted_state.column_statistics.minimum.copy()

    @property
    def data_max_(self) -> Array:
        """The maximum of each column."""
        return self._fitted_state.column_statistics.maximum.copy()

    @property
    def data_range_(self) -> Array:
        """``data_max_ - data_min_``."""
        return np.asarray(self.data_max_ - self.data_min_)

    @property
    def scale_(self) -> Array:
        """The factor of each column: the transform is ``X * scale_ + min_``."""
        affine_map = self._fitted_state.affine_map
        return np.asarray(affine_map.output_scale / affine_map.input_scale)

    @property
    def min_(self) -> Array:
        """The transform of 0, for each column."""
        affine_map = self._fitted_state.affine_map
        return np.asarray(affine_map.output_offset - affine_map.input_offset * self.scale_)
