"""Matplotlib helpers that know nothing about models."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array
from .optional_imports import import_optional
from .text import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SCATTER_POINT_COUNT = 10_000
DENSITY_GRID_SIZE = 200
MAX_MARKER_COUNT = 40  # longer lines are drawn without markers
MAX_LEGEND_SEARCH_POINT_COUNT = 2_000
POINT_COLOR = "0.4"
# The text properties that keep users' names from being read as mathtext or TeX.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def prepare_axes(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    """Create the Axes if there is none, and label it with literal text."""
    if ax is None:
        pyplot = import_optional("matplotlib.pyplot", extra="plot")
        _, ax = pyplot.subplots(layout="constrained")
    ax.set_xlabel(escape_control_characters(xlabel), **LITERAL_TEXT)
    ax.set_ylabel(escape_control_characters(ylabel), **LITERAL_TEXT)
    return ax


def use_date_axis(axis: Any, seconds: Array) -> Array:
    """Give `axis` date ticks, and convert seconds since 1970 to its coordinates."""
    dates = import_optional("matplotlib.dates", extra="plot")
    axis.axis_date()
    axis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
    return np.asarray(seconds / dates.SEC_PER_DAY + dates.date2num(np.datetime64(0, "s")))


def choose_marker(point_count: int) -> str:
    """Return the marker of a line with that many points."""
    return "." if point_count < MAX_MARKER_COUNT else ""


def choose_legend_location(point_count: int, fallback: str) -> Any:
    """Return "best", unless testing so many points for overlap would slow the drawing."""
    return "best" if point_count <= MAX_LEGEND_SEARCH_POINT_COUNT else fallback


def draw_points(ax: "Axes", x: Array, y: Array) -> None:
    """Draw a scatter plot or, for many rows, the centroid of each occupied cell of a grid.

    Cells are shaded by their number of rows, and an outlier keeps its own point.
    """
    if len(x) <= MAX_SCATTER_POINT_COUNT:
        size = float(np.clip(6000 / max(len(x), 1), 3, 18))
        ax.scatter(x, y, s=size, color=POINT_COLOR, alpha=0.6, linewidths=0, label="data")
        return
    cells = DENSITY_GRID_SIZE * compute_bin_indices(x, DENSITY_GRID_SIZE)
    cells += compute_bin_indices(y, DENSITY_GRID_SIZE)
    counts = np.bincount(cells)
    occupied_cells = np.flatnonzero(counts)
    counts = counts[occupied_cells]
    gray_levels = 0.75 - 0.6 * np.log(counts) / max(np.log(counts.max()), 1)
    ax.scatter(
        np.bincount(cells, x)[occupied_cells] / counts,
        np.bincount(cells, y)[occupied_cells] / counts,
        s=5,
        c=np.repeat(gray_levels[:, None], 3, axis=1),
        linewidths=0,
        rasterized=True,
        label="data",
    )


def compute_bin_indices(values: Array, bin_count: int) -> Array:
    """Return the index of each value among equal bins that span their range."""
    positions = (values - values.min()) * (bin_count / (np.ptp(values) or 1))
    return np.asarray(np.minimum(positions.astype(np.intp), bin_count - 1))
