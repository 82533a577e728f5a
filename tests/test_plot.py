"""The artists that `polyreg.plot` draws."""

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support.assertions import assert_close_in_max_norm
from support.datasets import make_regression_data

import polyreg
from polyreg import PolynomialRegression

INVALID_MATHTEXT = "$\\frac{$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(("row_count", "input_count"), [(50, 1), (50, 2), (300_000, 1)])
def test_fit_and_residual_plots_show_outliers(rng, row_count, input_count):
    X, y = make_regression_data(rng, row_count, input_count)
    y[0] = 99
    model = PolynomialRegression(3).fit(X, y)
    figure, axes = plt.subplots(2)
    assert polyreg.plot.fit(model, X, y, ax=axes[0]) is axes[0]
    points = axes[0].collections[0].get_offsets()
    assert points[:, 1].max() == 99
    assert len(points) <= 40_000
    if input_count == 1:
        grid, curve = axes[0].lines[0].get_data()
        assert_close_in_max_norm(curve, model.predict(grid), 1e-15)
        assert len(axes[0].collections) == 3
    points = polyreg.plot.residuals(model, X, y, ax=axes[1]).collections[0].get_offsets()
    assert points[:, 1].max() == (y - model.predict(X)).max()
    figure.canvas.draw()


def test_cv_error_has_a_line_for_each_degree(rng):
    model = polyreg.PolynomialRidgeCV(alphas=[0, 1, 10]).fit(*make_regression_data(rng, 50, 2))
    ax = polyreg.plot.cv_error(model)
    labels = [line.get_label() for line in ax.lines]
    assert labels == ["degree 1", "degree 2", "degree 3", "chosen"]
    ax.figure.canvas.draw()


def test_lasso_path_has_a_logarithmic_axis(rng):
    alphas, coefs, _ = polyreg.lasso_path(*make_regression_data(rng, 50, 2), 4)
    ax = polyreg.plot.lasso_path(alphas, coefs)
    assert ax.get_xscale() == "log"
    ax.figure.canvas.draw()


def test_loss_curve_shows_each_epoch(rng):
    model = polyreg.PolynomialSGD(max_iter=3, tol=None).fit(*make_regression_data(rng, 50, 2))
    ax = polyreg.plot.loss_curve(model)
    assert np.array_equal(ax.lines[0].get_ydata(), model.loss_curve_)
    ax.figure.canvas.draw()


def test_feature_names_are_not_parsed_as_mathtext(rng):
    X = pd.DataFrame({INVALID_MATHTEXT: rng.normal(size=30)})
    y = rng.normal(size=30)
    alphas, coefs, _ = polyreg.lasso_path(X, y, 1)
    polyreg.plot.lasso_path(alphas, coefs, [INVALID_MATHTEXT]).figure.canvas.draw()
    ax = polyreg.plot.fit(PolynomialRegression(1).fit(X, y), X, y)
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == INVALID_MATHTEXT


def get_band_limits(ax, label, x):
    """Return the lower and upper limit of a filled band at one of its abscissas."""
    (band,) = (collection for collection in ax.collections if collection.get_label() == label)
    vertices = band.get_paths()[0].vertices
    heights = vertices[vertices[:, 0] == x, 1]
    return heights.min(), heights.max()


def test_weighted_fit_keeps_its_prediction_band(rng):
    x = np.linspace(1, 10, 20)
    weights = 1 / x**2
    y = x + rng.normal(0, 0.1 * x)
    model = PolynomialRegression(1).fit(x, y, weights)
    ax = polyreg.plot.fit(model, x, y, weights)
    expected = np.array(model.predict_interval(x, sample_weight=weights))
    for row in (0, -1):
        assert get_band_limits(ax, "95% prediction", x[row]) == pytest.approx(expected[:, row])
    with pytest.warns(UserWarning, match="prediction band needs sample_weight"):
        polyreg.plot.fit(model, x, y)


def test_weighted_residuals_omit_rows_of_weight_zero(rng):
    X, y = make_regression_data(rng, 20, 2)
    weights = np.arange(20.0)
    model = PolynomialRegression(1).fit(X, y, weights)
    points = polyreg.plot.residuals(model, X, y, weights).collections[0].get_offsets()
    expected = np.sqrt(weights) * (y - model.predict(X))
    assert_close_in_max_norm(np.asarray(points[:, 1]), expected[1:], 1e-14)


def test_unavailable_bands_are_reported(rng, tmp_path):
    X, y = make_regression_data(rng, 20, 1)
    polyreg.save(PolynomialRegression().fit(X, y), tmp_path / "model.json")
    with pytest.warns(UserWarning, match="include_statistics=True"):
        ax = polyreg.plot.fit(polyreg.load(tmp_path / "model.json"), X, y)
    assert len(ax.lines) == 1


def test_dates_are_plotted_on_a_date_axis(rng):
    dates = np.datetime64("2025-01-01") + np.arange(100).astype("m8[D]")
    y = rng.normal(size=100)
    model = PolynomialRegression().fit(dates, y)
    ax = polyreg.plot.fit(model, dates, y)
    ax.figure.canvas.draw()
    grid, curve = ax.lines[0].get_data()
    assert grid[[0, -1]] == pytest.approx(matplotlib.dates.date2num(dates[[0, -1]]))
    assert curve[[0, -1]] == pytest.approx(model.predict(dates[[0, -1]]))
    assert "Mar" in [label.get_text() for label in ax.get_xticklabels()]


def test_contour_lines_lie_on_the_response(rng):
    X = pd.DataFrame(rng.uniform(0, 1, (50, 4)), columns=["a", "b", INVALID_MATHTEXT, "d"])
    Y = pd.DataFrame({"first": X.a, "second": X.a + 2 * X.b + 4 * X.iloc[:, 2] + 8 * X.d})
    model = PolynomialRegression(1).fit(X, Y)
    ax = polyreg.plot.contour(model, "b", 0, {INVALID_MATHTEXT: 0.25}, target="second")
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a")
    assert ax.get_title() == f"{INVALID_MATHTEXT} = 0.25, d = {X.d.mean():.6g}"
    (contours,) = ax.collections
    b, a = contours.get_paths()[4].vertices.T
    values = a + 2 * b + 1 + 8 * X.d.mean()
    assert (values.min(), values.max()) == pytest.approx(contours.levels[4:6])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("x0", "x0"), "different inputs"),
        (("x0", "x7"), "second must be one of"),
        ((0, 1, {"x1": 0}), "on an axis"),
        ((0, 1, {"x9": 0}), "fixed has the key"),
        ((0, 1), "target must be one of"),
    ],
)
def test_contour_rejects_invalid_columns(rng, arguments, message):
    model = PolynomialRegression(1).fit(rng.normal(size=(9, 3)), rng.normal(size=(9, 2)))
    with pytest.raises(ValueError, match=message):
        polyreg.plot.contour(model, *arguments)


def test_influence_plot_marks_the_most_influential_row(rng):
    X = pd.DataFrame({"x": np.arange(20.0)}, index=[*range(19), INVALID_MATHTEXT])
    y = rng.normal(size=20) + 9 * (X.x == 19)
    model = PolynomialRegression(1).fit(X, y)
    ax = polyreg.plot.influence(model, X, y)
    ax.figure.canvas.draw()
    diagnostics = model.compute_diagnostics(X, y)
    expected = np.c_[diagnostics.leverage, diagnostics.studentized_residuals]
    assert np.array_equal(ax.collections[0].get_offsets(), expected)
    assert ax.get_legend().get_texts()[0].get_text().startswith(f"row {INVALID_MATHTEXT}: ")


def test_logistic_fit_is_drawn_as_a_probability(rng):
    x = rng.normal(size=100)
    labels = np.where(x + rng.normal(size=100) > 0, "yes", "no")
    model = polyreg.PolynomialLogistic(1).fit(x, labels)
    ax = polyreg.plot.fit(model, x, labels)
    grid, curve = ax.lines[0].get_data()
    assert_close_in_max_norm(curve, model.predict_proba(grid)[:, 1], 1e-14)
    assert np.array_equal(ax.collections[0].get_offsets()[:, 1], labels == "yes")


def test_each_quantile_has_a_curve(rng):
    X, y = make_regression_data(rng, 100, 1)
    model = polyreg.PolynomialQuantile(quantile=[0.1, 0.9]).fit(X, y)
    lines = polyreg.plot.fit(model, X, y).lines
    assert [line.get_label() for line in lines] == ["quantile 0.1", "quantile 0.9"]
    grid, curve = lines[1].get_data()
    assert_close_in_max_norm(curve, model.predict(grid)[:, 1], 1e-14)
