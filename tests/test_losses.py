"""The loss classes, against their formulas."""

import pickle

import numpy as np
import pytest
from support.assertions import assert_close_in_max_norm

from polyreg import losses

pytestmark = pytest.mark.cpu_levels

LOSSES_AND_FORMULAS = [
    (losses.SquaredError(), lambda r: r**2 / 2),
    (losses.AbsoluteError(), np.abs),
    (losses.Huber(0.7), lambda r: np.where(abs(r) < 0.7, r**2 / 2, 0.7 * (abs(r) - 0.35))),
    (losses.Quantile(0.8), lambda r: np.maximum(0.8 * r, -0.2 * r)),
    (losses.Bisquare(1.5), lambda r: 0.375 * (1 - (1 - np.minimum(r**2 / 2.25, 1)) ** 3)),
]
LOSSES = [loss for loss, _ in LOSSES_AND_FORMULAS]
FORMAT_1_HUBER_PICKLE = (
    b"ccopy_reg\n_reconstructor\np0\n(cpolyreg.losses\nHuber\np1\nc__builtin__\nobject\np2\nNtp3\n"
    b"Rp4\n(dp5\nVepsilon\np6\nF0.7\nsV_slope\np7\n(dp8\nVsoftness\np9\nI1\nsVlow\np10\nF-0.7\n"
    b"sVhigh\np11\nF0.7\nssb."
)


@pytest.mark.parametrize(("loss", "formula"), LOSSES_AND_FORMULAS)
@pytest.mark.parametrize("shape", [(11,), (11, 2)])
def test_value_and_gradient_match_formula(rng, loss, formula, shape):
    y, y_pred = rng.normal(size=(2, *shape))
    for weights in (None, rng.uniform(size=11)):
        expected = np.average(formula(y - y_pred), 0, weights).mean()
        assert loss(y, y_pred, weights) == pytest.approx(expected, 1e-14)
        steps = 1e-6 * np.eye(y.size).reshape(-1, *shape)
        differences = [
            (loss(y, y_pred + step, weights) - loss(y, y_pred - step, weights)) / 2e-6
            for step in steps
        ]
        gradient = loss.gradient(y, y_pred, weights)
        assert_close_in_max_norm(gradient, np.reshape(differences, shape), 1e-7)


@pytest.mark.parametrize("function", [losses.Huber(), losses.AbsoluteError().gradient])
@pytest.mark.parametrize(
    ("y", "y_pred", "message"),
    [
        ([1, 2], [1, np.nan], "y_pred contains NaN .* row 1"),
        ([1, 2], [1], "inconsistent"),
        ([], [], "no rows"),
    ],
)
def test_invalid_input_is_rejected(function, y, y_pred, message):
    with pytest.raises(ValueError, match=message):
        function(y, y_pred)


def test_log_loss_matches_formula_at_extreme_logits():
    y = np.array([0, 1, 0.25, 1, 0])
    logits = np.array([-800, 40, 0.3, -800, 3])
    expected = y * np.logaddexp(0, -logits) + (1 - y) * np.logaddexp(0, logits)
    for row in range(5):
        actual = losses.LogLoss()(y[[row]], logits[[row]])
        assert actual == pytest.approx(expected[row], rel=1e-14, abs=0)
    probabilities = np.exp(-np.logaddexp(0, -logits))
    assert_close_in_max_norm(losses.LogLoss().gradient(y, logits), (probabilities - y) / 5, 1e-15)
    with pytest.raises(ValueError, match=r"outside \[0, 1\].* row 1"):
        losses.LogLoss()([0, -1], [0, 0])


@pytest.mark.parametrize("loss", LOSSES)
def test_row_of_weight_zero_may_overflow_but_must_be_finite(loss):
    assert loss([1, 1e308], [3, -1e308], [1, 0]) == loss([1], [3])
    assert loss.gradient([1, 1e308], [3, -1e308], [1, 0]).tolist() == [*loss.gradient([1], [3]), 0]
    for function in (loss, loss.gradient):
        with pytest.raises(ValueError, match="row 1"):
            function([1, 2], [3, np.inf], [1, 0])


def test_loss_is_immutable():
    loss = losses.Huber(1.0)
    with pytest.raises(AttributeError, match="immutable"):
        loss.epsilon = 3
    with pytest.raises(AttributeError, match="immutable"):
        del loss.epsilon
    assert repr(loss) == "Huber(epsilon=1.0)"
    assert loss([3.0], [0.0]) == 2.5


@pytest.mark.parametrize("loss", LOSSES)
def test_loss_is_rebuilt_from_pickle_and_from_name(loss):
    rebuilt = losses.LOSS_CLASSES[loss.name](**loss.get_parameters())
    assert {pickle.loads(pickle.dumps(loss)), rebuilt} == {loss}


def test_format_1_pickle_opens():
    assert pickle.loads(FORMAT_1_HUBER_PICKLE) == losses.Huber(0.7) != losses.Huber(0.8)
