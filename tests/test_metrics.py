"""The metrics, against scikit-learn and values worked out by hand."""

import numpy as np
import pytest
import sklearn.metrics
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from support.assertions import assert_close_in_max_norm

from polyreg import PolynomialRidge, metrics

REGRESSION_METRICS = [name for name in metrics.__all__ if name != "accuracy_score"]


@pytest.mark.parametrize("name", REGRESSION_METRICS)
@pytest.mark.parametrize("multioutput", ["uniform_average", "raw_values"])
def test_metric_equals_scikit_learn(rng, name, multioutput):
    y, y_pred = rng.normal(size=(2, 70_001, 4))
    y[:, 2:] = 1
    y_pred[:, 3:] = 1
    for weights in (None, rng.integers(0, 3, len(y))):
        keywords = {"sample_weight": weights, "multioutput": multioutput}
        actual = getattr(metrics, name)(y, y_pred, **keywords)
        expected = getattr(sklearn.metrics, name)(y, y_pred, **keywords)
        assert_close_in_max_norm(actual, expected, 1e-12)


def test_unsigned_integers_do_not_wrap_around():
    assert metrics.mean_squared_error(np.uint8([10, 200]), np.uint8([30, 100])) == 5200


def test_column_vector_is_not_broadcast():
    assert metrics.mean_absolute_error([[1], [2]], [1, 4]) == 1


def test_accuracy_is_weighted():
    assert metrics.accuracy_score(["a", "b"], ["a", "a"], sample_weight=[3, 1]) == 0.75


@pytest.mark.parametrize(
    ("y", "y_pred", "message"),
    [
        ([1, 2], [1, np.nan], "y_pred contains NaN .* row 1"),
        ([1, 2], [1], "inconsistent"),
        ([], [], "no rows"),
    ],
)
def test_invalid_input_is_rejected(y, y_pred, message):
    with pytest.raises(ValueError, match=message):
        metrics.r2_score(y, y_pred)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units_do_not_overflow(unit):
    y, y_pred = np.array([[1.0, 2, 3], [1, 2, 4]]) * unit
    assert metrics.r2_score(y, y_pred) == pytest.approx(0.5)
    assert metrics.root_mean_squared_error(y, y_pred) / unit == pytest.approx(3**-0.5)


@pytest.mark.parametrize("name", metrics.__all__)
def test_sample_weight_is_the_third_argument(name):
    arguments = ([1, 2, 4], [1, 3, 3], [1, 2, 3])
    expected = getattr(sklearn.metrics, name)(*arguments[:2], sample_weight=arguments[2])
    assert getattr(metrics, name)(*arguments) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("name", REGRESSION_METRICS)
def test_rows_of_weight_zero_are_ignored(name):
    metric = getattr(metrics, name)
    actual = metric([1, 2, 4, 1e250], [1, 3, 3, -1e180], [1, 1, 1, 0])
    assert actual == pytest.approx(metric([1, 2, 4], [1, 3, 3]), rel=1e-14)


@pytest.mark.parametrize("arguments", [([1.0], [2.0]), ([1, 2], [1, 3], [0, 5])])
def test_r2_of_one_row_is_nan(arguments):
    with pytest.warns(UserWarning, match="fewer than two rows"):
        assert np.isnan(metrics.r2_score(*arguments))


@pytest.mark.filterwarnings("ignore:One or more of the test scores are non-finite")
def test_leave_one_out_grid_search_has_no_r2():
    x = np.linspace(0, 1, 8)[:, None]
    search = GridSearchCV(PolynomialRidge(), {"degree": [1, 2]}, cv=LeaveOneOut())
    with pytest.warns(UserWarning, match="fewer than two rows"):
        search.fit(x, x[:, 0] ** 2)
    assert np.isnan(search.cv_results_["mean_test_score"]).all()
