"""Plots of a model beside its data."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.conversion import read_columns, read_weights
from .._data.dataset import Dataset
from .._estimators.least_squares import PolynomialRegression
from .._results.curve import make_serial_dataset
from .._results.diagnostics import find_largest_indices
from .._results.inference import InferenceUnavailableError
from .._utils.arrays import Array
from .._utils.caller_warnings import warn_at_caller
from .._utils.drawing import (
    LITERAL_TEXT,
    choose_legend_location,
    compute_bin_indices,
    draw_points,
    prepare_axes,
)
from .._utils.text import escape_control_characters
from ._model_values import (
    evaluate_response,
    format_axis_label,
    is_binary_classifier,
    to_axis_coordinates,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_POINT_COUNT = 400
# The prediction band of a weighted fit follows the mean variance of the rows in this many bins.
VARIANCE_BIN_COUNT = 50
BAND_OPACITIES = {"confidence": 0.35, "prediction": 0.12}
LABELED_ROW_COUNT = 3
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "linestyle": "--"}
# The usual screening limits: two standard errors, and twice the mean leverage.
RESIDUAL_LIMIT = 2
LEVERAGE_LIMIT_RATIO = 2


class Observations(NamedTuple):
    """The rows of positive weight. `predicted` has a column for each curve of the model."""

    observed: Array
    predicted: Array
    weights: Array | None
    row_mask: Array
    target_name: str


def fit(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    ax: "Axes | None" = None,
    level: float | None = 0.95,
) -> "Axes":
    """Plot the data and the curve or, for several inputs, observed against predicted values.

    Parameters
    ----------
    model : fitted estimator
        For a binary classifier, the response is the probability or indicator of `classes_[1]`.
    X : array or table of shape (rows, inputs); 1-D for one input
    y : array of shape (rows,)
    sample_weight : array of shape (rows,), optional
        Rows of weight 0 are omitted. The prediction band of a weighted fit needs the weights,
        and interpolates their variances along x.
    ax : matplotlib.axes.Axes, optional
    level : float or None, default 0.95
        The level of the confidence and prediction bands of least squares; None omits them.

    Returns
    -------
    matplotlib.axes.Axes
    """
    rows = _read_observations(model, X, y, sample_weight)
    if model.n_features_in_ > 1:
        predicted = _get_only_prediction(rows)
        ax = prepare_axes(ax, f"predicted {rows.target_name}", f"observed {rows.target_name}")
        draw_points(ax, predicted, rows.observed)
        limits = [predicted.min(), predicted.max()]
        ax.plot(limits, limits, label="perfect fit")
        ax.legend(loc="upper left")
        return ax

    state = model._fitted_state
    inputs = read_columns(X, "X")
    input_type = inputs.column_types[0]
    x = Dataset(inputs).to_array()[rows.row_mask, 0]
    input_name = (state.schema.names or ["x"])[0]
    ax = prepare_axes(ax, format_axis_label(input_name, input_type), rows.target_name)
    draw_points(ax, to_axis_coordinates(ax.xaxis, x, input_type), rows.observed)
    grid = np.linspace(x.min(), x.max(), CURVE_POINT_COUNT)
    grid_coordinates = to_axis_coordinates(ax.xaxis, grid, input_type)
    curves = evaluate_response(model, grid).T
    labels = [f"degree {state.problem.terms.degree} fit"]
    if len(curves) > 1:
        labels = [f"quantile {quantile:g}" for quantile in model.quantile]
    for curve, label in zip(curves, labels, strict=True):
        (line,) = ax.plot(grid_coordinates, curve, label=label)
    if level and isinstance(model, PolynomialRegression):
        for kind, band in _compute_bands(model, grid, x, rows.weights, level).items():
            ax.fill_between(
                grid_coordinates,
                *band,
                color=line.get_color(),
                alpha=BAND_OPACITIES[kind],
                linewidth=0,
                label=f"{100 * level:g}% {kind}",
            )
    corner = "upper left" if curves[0, -1] >= curves[0, 0] else "upper right"
    ax.legend(loc=choose_legend_location(len(x), corner))
    return ax


def residuals(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot residuals against predictions. A pattern means that terms are missing.

    Parameters
    ----------
    model : fitted estimator
    X : array or table of shape (rows, inputs); 1-D for one input
    y : array of shape (rows,)
    sample_weight : array of shape (rows,), optional
        Each residual is multiplied by the square root of its weight, so that correct weights
        give an even spread. Rows of weight 0 are omitted.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    rows = _read_observations(model, X, y, sample_weight)
    predicted = _get_only_prediction(rows)
    values = rows.observed - predicted
    if rows.weights is not None:
        values *= np.sqrt(rows.weights)
    ylabel = "residual" if rows.weights is None else "weighted residual"
    ax = prepare_axes(ax, f"predicted {rows.target_name}", ylabel)
    draw_points(ax, predicted, values)
    ax.axhline(0)
    return ax


def influence(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot studentized residuals against leverage, and label the most influential rows.

    The three rows with the largest Cook's distance are marked. Dashed lines are at residuals of
    ±2, and at twice the mean leverage. Rows without a finite residual get a triangle at the top.

    Parameters
    ----------
    model : fitted PolynomialRegression with one target
    X, y, sample_weight
        The data that the model was fitted on.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(model, PolynomialRegression):
        raise TypeError(f"influence needs a PolynomialRegression, not a {type(model).__name__}")
    row_mask = _read_observations(model, X, y, sample_weight).row_mask
    diagnostics = model.compute_diagnostics(X, y, sample_weight)
    leverage = diagnostics.leverage
    studentized = diagnostics.studentized_residuals.reshape(-1)
    distances = diagnostics.cooks_distance.reshape(-1)
    ax = prepare_axes(ax, "leverage", "studentized residual")
    ax.locator_params(axis="x", nbins=5)  # small leverages have long tick labels
    finite_mask = np.isfinite(studentized)
    draw_points(ax, leverage[row_mask & finite_mask], studentized[row_mask & finite_mask])
    for limit in (-RESIDUAL_LIMIT, RESIDUAL_LIMIT):
        ax.axhline(limit, **REFERENCE_LINE_STYLE)
    leverage_limit = LEVERAGE_LIMIT_RATIO * leverage[row_mask].mean()
    if leverage_limit < 1:
        ax.axvline(leverage_limit, **REFERENCE_LINE_STYLE)

    top = np.abs(studentized[finite_mask]).max(initial=RESIDUAL_LIMIT) + 1
    heights = np.where(finite_mask, studentized, top)
    undefined_mask = row_mask & ~finite_mask
    if undefined_mask.any():
        ax.scatter(leverage[undefined_mask], heights[undefined_mask], marker="^", color="C3")
    labels = diagnostics.row_labels
    rows = [row for row in find_largest_indices(distances, LABELED_ROW_COUNT) if row_mask[row]]
    for color_index, row in enumerate(rows):
        distance = "undefined" if np.isnan(distances[row]) else f"{distances[row]:.3g}"
        label = escape_control_characters(f"row {labels[row]}: {distance}")
        color = f"C{color_index}"
        ax.scatter(leverage[row], heights[row], s=110, color="none", edgecolor=color, label=label)
    handles = ax.collections[len(ax.collections) - len(rows) :]
    location = choose_legend_location(len(leverage), "upper right")
    legend = ax.legend(handles=handles, title="Cook's distance", loc=location, fontsize="small")
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)
    return ax


def _read_observations(model: Any, X: Any, y: Any, sample_weight: Any) -> Observations:
    """Convert and check the arguments of a plot."""
    if is_binary_classifier(model):
        positive_class = model.classes_[1]
        target_name = f"class {positive_class}"
        targets = read_columns(np.asarray(y) == positive_class, "y")
        if hasattr(model, "predict_proba"):
            predictions = model.predict_proba(X)[:, 1]
        else:
            predictions = model.predict(X) == positive_class
    else:
        targets = read_columns(y, "y")
        name = str(targets.labels[0]) if targets.labels else "y"
        target_name = format_axis_label(name, targets.column_types[0])
        predictions = model.predict(X)
    if targets.column_count != 1:
        raise ValueError(f"this plot needs one column in y, not {targets.column_count}")
    predicted = read_columns(predictions, "X")
    if predicted.column_count > 1 and not np.ndim(getattr(model, "quantile", 0)):
        raise ValueError(f"this plot needs a model of one target, not {predicted.column_count}")
    weights = read_weights(sample_weight, predicted.row_count)
    table = Dataset(predicted, targets, weights).to_array()
    row_mask = table[:, -1] > 0
    if not row_mask.any():
        raise ValueError("there is nothing to plot: X has no row with a positive weight")
    table = table[row_mask]
    return Observations(
        observed=table[:, -2],
        predicted=table[:, :-2],
        weights=None if weights is None else table[:, -1],
        row_mask=row_mask,
        target_name=target_name,
    )


def _get_only_prediction(rows: Observations) -> Array:
    curve_count = rows.predicted.shape[1]
    if curve_count != 1:
        raise ValueError(f"this plot needs a model of one quantile, not {curve_count}")
    return rows.predicted[:, 0]


def _compute_bands(
    model: PolynomialRegression, grid: Array, x: Array, weights: Array | None, level: float
) -> dict[str, tuple[Array, Array]]:
    """Return the limits of each band on `grid`, with a warning for any that is unavailable."""
    state = model._fitted_state
    statistics = state.solution.column_statistics
    grid_weights = None
    if weights is not None:
        bins = compute_bin_indices(x, VARIANCE_BIN_COUNT)
        counts = np.bincount(bins)
        bin_centers, bin_variances = (
            np.bincount(bins, values)[counts > 0] / counts[counts > 0]
            for values in (x, 1 / weights)
        )
        grid_weights = 1 / np.interp(grid, bin_centers, bin_variances)
    bands = {}
    try:
        for kind in BAND_OPACITIES:
            if kind == "prediction" and statistics.is_weighted and weights is None:
                warn_at_caller("the fit was weighted, so its prediction band needs sample_weight")
                break
            lower, upper = model._inference.compute_interval(
                make_serial_dataset(grid), level=level, kind=kind, sample_weight=grid_weights
            )
            bands[kind] = (lower.reshape(-1), upper.reshape(-1))
    except InferenceUnavailableError as error:
        # A curve that interpolates its rows plainly has no bands.
        if statistics.row_count > state.problem.terms.coefficient_count:
            warn_at_caller(f"the bands are omitted (level=None silences this): {error}")
    return bands
