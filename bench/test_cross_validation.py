"""Selection of the degree and alpha by cross-validation."""

import numpy as np
import pytest
from sklearn.linear_model import LassoCV, Ridge, RidgeCV
from sklearn.model_selection import KFold
from workloads import Shape, build_pipeline, fit_eagerly, make_prediction_check

import polyreg

RIDGE_ALPHAS = np.logspace(-3, 3, 10)


@pytest.mark.parametrize(
    ("cv", "shape", "target"),
    [
        (5, Shape(20_000, 8, 4), 20),
        (5, Shape(100, 3, 3), 1),
        ("loo", Shape(2000, 3, 4), 3),
        ("loo", Shape(20_000, 8, 4), 3),
    ],
    ids=str,
)
def test_ridge_cv(compare_with_baselines, cv, shape, target):
    X, y = shape.make_data(correlated=True)
    degrees = range(1, shape.degree + 1)

    def run_baseline():
        pipelines = [build_pipeline(degree, RidgeCV(RIDGE_ALPHAS)).fit(X, y) for degree in degrees]
        return max(pipelines, key=lambda pipeline: pipeline[-1].best_score_)

    def check_score(model, baseline):
        # Folds and the baseline's leave-one-out scores can select different models, so the
        # reference is the baseline's solver at the selected degree and alpha.
        reference = build_pipeline(model.degree_, Ridge(model.alpha_)).fit(X, y)
        make_prediction_check(X)(model, reference)

    is_leave_one_out = cv == "loo"
    method = "leave-one-out" if is_leave_one_out else f"{cv} folds"
    compare_with_baselines(
        f"Ridge CV, {method}, {shape} and lower degrees, {len(RIDGE_ALPHAS)} alphas",
        lambda: fit_eagerly(polyreg.PolynomialRidgeCV(degrees, alphas=RIDGE_ALPHAS, cv=cv), X, y),
        baselines={"RidgeCV": run_baseline},
        check=make_prediction_check(X) if is_leave_one_out else check_score,
        target=target,
    )


def test_lasso_cv(compare_with_baselines):
    shape = Shape(20_000, 8, 3)
    X, y = shape.make_data(correlated=True)
    alphas, _, _ = polyreg.lasso_path(X, y, shape.degree)
    folds = KFold(5, shuffle=True, random_state=0)
    solver = LassoCV(alphas=alphas, cv=folds, precompute=True, copy_X=False)
    pipeline = build_pipeline(shape.degree, solver)
    compare_with_baselines(
        f"Lasso CV, {shape}, {len(alphas)} alphas",
        lambda: fit_eagerly(polyreg.PolynomialLassoCV([shape.degree], alphas=alphas), X, y),
        baselines={"LassoCV": lambda: pipeline.fit(X, y)},
        check=make_prediction_check(X, tolerance=1e-2),
        target=5,
    )
