"""Dependent terms are confirmed on the rows, without double-double sums over all terms."""

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm
from support.reference_solutions import evaluate_monomials

from polyreg import PolynomialRegression, PolynomialRidge
from polyreg._gram import row_passes, source

pytestmark = pytest.mark.cpu_levels

ROW_COUNT = 6000
DISCRETE_COLUMNS = {
    "indicator": lambda rng, count: rng.integers(0, 2, (count, 1)),
    "one_hot": lambda rng, count: np.eye(3)[rng.integers(0, 3, count)],
    "three_levels": lambda rng, count: rng.choice([0.1, 0.7, 2.3], (count, 1)),
}


def make_discrete_data(rng, kind, row_count=ROW_COUNT):
    X = np.c_[rng.normal(size=(row_count, 5)), DISCRETE_COLUMNS[kind](rng, row_count)]
    return X, X[:, 0] * X[:, -1] + rng.normal(size=row_count)


@pytest.fixture
def forbid_full_double_double_sums(monkeypatch):
    def compute_float64_statistics(*arguments, use_double_double, **keywords):
        assert not use_double_double
        return row_passes.compute_gram_statistics(*arguments, use_double_double=False, **keywords)

    monkeypatch.setattr(source, "compute_gram_statistics", compute_float64_statistics)


@pytest.mark.usefixtures("forbid_full_double_double_sums")
@pytest.mark.parametrize("kind", DISCRETE_COLUMNS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_discrete_columns_match_lstsq(rng, kind, fit_intercept, is_weighted):
    X, y = make_discrete_data(rng, kind)
    weights = rng.uniform(0.5, 2, ROW_COUNT) if is_weighted else np.ones(ROW_COUNT)
    degree = 4 if kind == "three_levels" else 3
    model = PolynomialRegression(degree, fit_intercept=fit_intercept)
    model.fit(X, y, weights if is_weighted else None)
    design = evaluate_monomials(X, model.powers_)
    design = np.c_[np.ones(ROW_COUNT), design] if fit_intercept else design
    scaled = design * np.sqrt(weights)[:, None]
    coefficients, _, rank, _ = np.linalg.lstsq(scaled, y * np.sqrt(weights), rcond=1e-11)
    assert model.rank_ + fit_intercept == rank
    assert_close_in_max_norm(model.predict(X), design @ coefficients, 1e-11)

    kept_mask = model.coef_ != 0
    kept = scaled[:, np.r_[[True] * fit_intercept, kept_mask].astype(bool)]
    stderr = model.residual_std_ * np.sqrt(np.linalg.inv(kept.T @ kept).diagonal())
    assert model.coef_stderr_[kept_mask] == pytest.approx(stderr[fit_intercept:], rel=1e-7)


@pytest.mark.usefixtures("forbid_full_double_double_sums")
@pytest.mark.parametrize("kind", DISCRETE_COLUMNS)
@pytest.mark.parametrize("estimator_class", [PolynomialRegression, PolynomialRidge])
def test_stream_with_discrete_columns_equals_fit(rng, kind, estimator_class):
    X, y = make_discrete_data(rng, kind, 120_000)
    model = estimator_class(3)
    for rows in np.split(np.arange(len(X)), 3):
        model.partial_fit(X[rows], y[rows])
    expected = estimator_class(3).fit(X, y)
    assert_close_in_max_norm(model.coef_, expected.coef_, 1e-8)
    assert getattr(model, "rank_", None) == getattr(expected, "rank_", None)


def test_nearly_discrete_column_is_kept(rng):
    X, y = make_discrete_data(rng, "indicator")
    X[17, -1] += 1e-6
    assert PolynomialRegression(2).fit(X, y).rank_ == 27


@pytest.mark.parametrize("level_count", [12, 16])
def test_ill_conditioned_discrete_input_needs_no_qr_pass(rng, monkeypatch, level_count):
    monkeypatch.setattr(source, "compute_qr_statistics", None)
    levels = np.linspace(0.5, 2, level_count) ** 2
    y = rng.normal(size=(50, level_count))
    model = PolynomialRegression(level_count + 2).fit(np.tile(levels, 50), y.ravel())
    assert model.rank_ == level_count - 1
    assert_close_in_max_norm(model.predict(levels), y.mean(axis=0), 1e-13)


@pytest.mark.parametrize(
    ("name", "degree", "tolerance"),
    [("diamonds", 3, 1e-8), ("california_housing", 3, 1e-8), ("california_housing", 4, 1e-7)],
)
@pytest.mark.parametrize("first_fraction", [0.5, 0.99])
def test_partial_fit_continues_an_ill_conditioned_ridge(
    load_dataset, name, degree, tolerance, first_fraction
):
    X, y = load_dataset(name)
    split = int(first_fraction * len(X))
    model = PolynomialRidge(degree).fit(X[:split], y[:split])
    for rows in np.array_split(np.arange(split, len(X)), 2):
        model.partial_fit(X[rows], y[rows])
    assert_close_in_max_norm(
        model.predict(X), PolynomialRidge(degree).fit(X, y).predict(X), tolerance
    )
