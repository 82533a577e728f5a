"""Plots of a fitted model. Each function draws on `ax`, or on a new Axes, and returns it."""

from ._fit import fit, influence, residuals
from ._surface import contour
from ._training import cv_error, lasso_path, loss_curve

__all__ = ["contour", "cv_error", "fit", "influence", "lasso_path", "loss_curve", "residuals"]
