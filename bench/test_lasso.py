"""Lasso and its regularization path. No baseline may reach a smaller duality gap."""

import os
import subprocess
from functools import partial
from pathlib import Path

import celer
import numpy as np
import pytest
import skglm
from sklearn import linear_model
from workloads import Shape, build_pipeline, fit_eagerly

import polyreg

TALL_SHAPE = Shape(100_000, 10, 3)
WIDE_SHAPE = Shape(2000, 100, 2)
BASELINE_TOLERANCE = 1e-6
BASELINE_MAX_ITER = 100_000
# Relative duality gaps below this are roundoff, and are not compared.
NEGLIGIBLE_GAP = 1e-11


def compute_max_duality_gap(X, y, degree, alphas, coefficients):
    """Return the largest duality gap of the columns of `coefficients`, relative to var(y)."""
    design = build_pipeline(degree).fit_transform(X)
    design -= design.mean(axis=0)
    centered_y = (y - y.mean())[:, np.newaxis]
    residuals = centered_y - design @ coefficients
    max_correlations = np.abs(design.T @ residuals).max(axis=0)
    dual_points = residuals * np.minimum(1, len(y) * alphas / max_correlations)
    primal = (residuals**2).mean(axis=0) / 2 + alphas * np.abs(coefficients).sum(axis=0)
    dual = (dual_points * (centered_y - dual_points / 2)).mean(axis=0)
    return (primal - dual).max() / y.var()


def has_more_rows_than_terms(X, degree):
    """Return whether scikit-learn should precompute the Gram matrix."""
    return len(X) > build_pipeline(degree).fit_transform(X[:2]).shape[1]


def make_lasso_comparison(X, y, degree, *, alpha_ratio, use_working_set_solvers):
    """Return the arguments of `compare_with_baselines` for alpha = `alpha_ratio` * alpha_max.

    The working-set solvers, celer and skglm, take minutes on tall data with many active terms.
    """
    alphas, _, _ = polyreg.lasso_path(X, y, degree, n_alphas=1)
    alpha = alpha_ratio * alphas[0]
    solvers = {
        "scikit-learn": linear_model.Lasso(
            alpha,
            precompute=has_more_rows_than_terms(X, degree),
            copy_X=False,
            tol=BASELINE_TOLERANCE,
            max_iter=BASELINE_MAX_ITER,
        )
    }
    if use_working_set_solvers:
        solvers["celer"] = celer.Lasso(alpha, tol=BASELINE_TOLERANCE)
        solvers["skglm"] = skglm.Lasso(alpha, tol=BASELINE_TOLERANCE * y.std())
        # skglm compiles its kernels on first use.
        solvers["skglm"].fit(np.asfortranarray(X[:50]), y[:50])

    def check(model, pipeline):
        compute_gap = partial(compute_max_duality_gap, X, y, degree, alpha)
        baseline_gap = compute_gap(pipeline[-1].coef_[:, np.newaxis])
        assert compute_gap(model.scaled_coef_[:, np.newaxis]) <= max(baseline_gap, NEGLIGIBLE_GAP)

    return {
        "function": lambda: fit_eagerly(polyreg.PolynomialLasso(degree, alpha=alpha), X, y),
        "baselines": {
            name: partial(build_pipeline(degree, solver).fit, X, y)
            for name, solver in solvers.items()
        },
        "check": check,
    }


@pytest.mark.parametrize(
    ("shape", "alpha_ratio", "target"), [(TALL_SHAPE, 1e-3, 10), (WIDE_SHAPE, 1e-2, 3)], ids=str
)
def test_sparse_solution(compare_with_baselines, shape, alpha_ratio, target):
    X, y = shape.make_data(correlated=True)
    comparison = make_lasso_comparison(
        X, y, shape.degree, alpha_ratio=alpha_ratio, use_working_set_solvers=True
    )
    compare_with_baselines(f"Lasso, {shape}", target=target, **comparison)


def test_dense_solution(compare_with_baselines):
    X, y = TALL_SHAPE.make_data(correlated=True)
    active_columns = build_pipeline(3).fit_transform(X)[:, ::2]
    y += active_columns @ np.resize([0.3, -0.3], active_columns.shape[1])
    comparison = make_lasso_comparison(X, y, 3, alpha_ratio=1e-3, use_working_set_solvers=False)
    model = compare_with_baselines(f"Lasso, half non-zero, {TALL_SHAPE}", target=10, **comparison)
    assert np.count_nonzero(model.scaled_coef_) >= 140


def test_real_data(compare_with_baselines, load_dataset):
    X, y = load_dataset("california_housing")
    comparison = make_lasso_comparison(X, y, 3, alpha_ratio=1e-4, use_working_set_solvers=False)
    compare_with_baselines("Lasso, california_housing, 3", **comparison)


def run_adelie(python_path, working_directory, **problem):
    """Run `adelie_baseline.py` under another Python. Return its `seconds` and `coefficients`."""
    problem_path = working_directory / "problem.npz"
    result_path = working_directory / "result.npz"
    np.savez(problem_path, **problem)
    script_path = Path(__file__).with_name("adelie_baseline.py")
    subprocess.run([python_path, script_path, problem_path, result_path], check=True)
    return np.load(result_path)


@pytest.mark.parametrize(
    ("shape", "alpha_min_ratio", "target"), [(TALL_SHAPE, 1e-3, 10), (WIDE_SHAPE, 1e-2, 2)], ids=str
)
def test_path(compare_with_baselines, tmp_path, shape, alpha_min_ratio, target):
    X, y = shape.make_data(correlated=True)
    alphas, coefficients, _ = polyreg.lasso_path(X, y, shape.degree, eps=alpha_min_ratio)
    compute_gap = partial(compute_max_duality_gap, X, y, shape.degree, alphas)

    def check(actual, expected):
        assert compute_gap(actual) <= max(compute_gap(expected), NEGLIGIBLE_GAP)

    def run_baseline(solve_path, **parameters):
        design = build_pipeline(shape.degree).fit_transform(X)
        design -= design.mean(axis=0)
        path = solve_path(design, y - y.mean(), alphas=alphas, tol=BASELINE_TOLERANCE, **parameters)
        return path[1]

    external_seconds = {}
    if python_path := os.environ.get("ADELIE_PYTHON"):
        result = run_adelie(python_path, tmp_path, X=X, y=y, alphas=alphas, degree=shape.degree)
        check(coefficients, result["coefficients"])
        external_seconds["adelie"] = float(result["seconds"])

    compare_with_baselines(
        f"Lasso path of 100, {shape}",
        lambda: polyreg.lasso_path(X, y, shape.degree, eps=alpha_min_ratio)[1],
        baselines={
            "scikit-learn": partial(
                run_baseline,
                linear_model.lasso_path,
                precompute=has_more_rows_than_terms(X, shape.degree),
                copy_X=False,
                max_iter=BASELINE_MAX_ITER,
            ),
            "celer": partial(run_baseline, celer.celer_path, pb="lasso"),
        },
        check=check,
        target=target,
        external_seconds=external_seconds,
    )
