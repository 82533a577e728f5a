"""Plots of a search or a solver's progress."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.drawing import LITERAL_TEXT, choose_marker, prepare_axes
from .._utils.text import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEGEND_TERM_COUNT = 8


def cv_error(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot a cross-validated model's mean error against alpha, with one line for each degree.

    Parameters
    ----------
    model : fitted PolynomialRidgeCV or PolynomialLassoCV
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    results = model.cv_results_
    degrees = results["param_degree"]
    alphas = results["param_alpha"]
    errors = -results["mean_test_score"]
    ax = prepare_axes(ax, "alpha", "cross-validated mean squared error")
    for degree in np.unique(degrees):
        indices = np.flatnonzero(degrees == degree)
        indices = indices[np.argsort(alphas[indices])]
        marker = choose_marker(len(indices))
        ax.plot(alphas[indices], errors[indices], marker=marker, label=f"degree {degree}")
    ax.plot(model.alpha_, errors.min(), "k*", markersize=12, label="chosen")
    if alphas.all():
        ax.set_xscale("log")
    elif alphas.any():
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    if errors.all():
        ax.set_yscale("log")
    ax.legend()
    return ax


def lasso_path(alphas: Any, coefs: Any, names: Any = None, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the first two results of `polyreg.lasso_path`, naming the first eight terms to enter.

    Parameters
    ----------
    alphas : array of shape (alphas,)
    coefs : array of shape (terms, alphas)
    names : sequence of str, optional
        The name of each term, such as a model's `term_names_`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    alphas = np.asarray(alphas)
    coefs = np.asarray(coefs)
    if coefs.ndim != 2 or coefs.shape[1] != len(alphas):
        raise ValueError("coefs must have a row for each term, and a column for each alpha")
    ax = prepare_axes(ax, "alpha", "scaled coefficient")
    active_terms = np.flatnonzero(coefs.any(axis=1))
    entry_alphas = np.max(alphas * (coefs[active_terms] != 0), axis=1, initial=0)
    active_terms = active_terms[np.argsort(-entry_alphas, kind="stable")]
    named_terms = active_terms[:MAX_LEGEND_TERM_COUNT]
    other_terms = active_terms[MAX_LEGEND_TERM_COUNT:]
    # One line with NaN separators draws much faster than thousands of lines.
    separators = np.full((len(other_terms), 1), np.nan)
    ax.plot(
        np.tile(np.append(alphas, np.nan), len(other_terms)),
        np.hstack([coefs[other_terms], separators]).ravel(),
        color="0.8",
        linewidth=0.6,
    )
    lines = [ax.plot(alphas, coefs[index])[0] for index in named_terms]
    ax.set_xscale("log")
    if not ax.xaxis_inverted():
        ax.invert_xaxis()
    if lines:
        # The names are set afterwards, since `legend` skips labels that begin with "_".
        legend = ax.legend(lines, ["term"] * len(lines), loc="upper left", fontsize="small")
        for index, text in zip(named_terms, legend.get_texts(), strict=True):
            name = f"term {index}" if names is None else str(names[index])
            text.set(text=escape_control_characters(name), **LITERAL_TEXT)
    return ax


def loss_curve(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the mean loss of each epoch of stochastic gradient descent.

    Parameters
    ----------
    model : fitted PolynomialSGD
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    losses = model.loss_curve_
    ax = prepare_axes(ax, "epoch", "mean loss")
    ax.plot(np.arange(1, len(losses) + 1), losses, marker=choose_marker(len(losses)))
    if losses.all():
        ax.set_yscale("log")
    return ax
