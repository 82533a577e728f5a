"""Invalid input raises an error that names the cause and leaves the estimator unchanged."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support.datasets import insert_invalid_value
from support.estimators import ESTIMATORS, MODELS, compute_output, make_integer_data


def make_invalid_inputs(X):
    """Return invalid variants of X, keyed by the pattern of the expected error message."""
    with_nan = insert_invalid_value(X, np.nan)
    with_none = insert_invalid_value(X, None, object)
    with_text = insert_invalid_value(X, "3", object)
    frame_with_na = pd.DataFrame(insert_invalid_value(X, pd.NA, object), columns=list("abc"))
    return {
        "NaN .* row 77, column 1": with_nan,
        "infinity in row 77, column 1": insert_invalid_value(X, -np.inf),
        "masked .* row 77, column 1": np.ma.masked_invalid(with_nan),
        "missing value. in row 77, column 1": with_none.tolist(),
        "missing value. in row 77, column 'b'": frame_with_na.convert_dtypes(),
        "NaN .* in row 77": insert_invalid_value(X.astype(int), "NaT", "M8[s]"),
        r"text \('3'\) in row 77, column 1": with_text.tolist(),
        "sparse": scipy.sparse.csr_array(X),
        "is a dict": dict(enumerate(X.T)),
        "Complex": X + 0j,
        "1 or 2 dimensions": X[:, :, None],
        "rows of one length": [[1, 2], [3]],
    }


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_invalid_input_raises_and_preserves_state(rng, estimator_class):
    X, y = make_integer_data(rng)
    estimator = estimator_class().fit(X, y)
    expected = compute_output(estimator, X)
    methods = [partial(estimator.fit, y=y), partial(compute_output, estimator)]
    if hasattr(estimator, "partial_fit"):
        methods.append(partial(estimator.partial_fit, y=y))
    for message, invalid_input in make_invalid_inputs(X).items():
        for method in methods:
            with pytest.raises((ValueError, TypeError), match=message):
                method(invalid_input)
    with pytest.raises(ValueError, match="no rows"):
        estimator.fit(X[:0], y[:0])
    assert np.array_equal(compute_output(estimator, X), expected)


@pytest.mark.parametrize("model_class", MODELS)
@pytest.mark.parametrize("row_count", [150, 150_000])
def test_invalid_targets_and_weights_raise(rng, model_class, row_count):
    X, y = make_integer_data(rng)
    X = np.resize(X, (row_count, 3))
    y = np.resize(y, row_count)
    last_row = row_count - 1
    is_last = np.arange(row_count) == last_row
    for arguments, message in [
        ((np.where(is_last, np.nan, y),), f"y contains .*NaN.* row {last_row}"),
        ((y[1:],), f"X has {row_count} rows, but y has {row_count - 1}"),
        ((y, 1 - 2 * is_last), f"negative weight in row {last_row}"),
        ((y, np.where(is_last, np.inf, 1)), f"sample_weight contains infinity in row {last_row}"),
        ((y, 0 * y), "every weight is zero"),
        ((y, X), "one value a row"),
    ]:
        with pytest.raises(ValueError, match=message):
            model_class().fit(X, *arguments)
    # NaN is invalid in a row of weight 0 too.
    with pytest.raises(ValueError, match=f"NaN .* row {last_row}, column 0"):
        model_class().fit(np.where(is_last[:, None], np.nan, X), y, ~is_last)


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_changed_columns_raise(rng, estimator_class):
    X, y = make_integer_data(rng)
    frame = pd.DataFrame(X, columns=list("abc"))
    estimator = estimator_class().fit(frame, y)
    assert estimator.feature_names_in_.tolist() == ["a", "b", "c"]
    if estimator_class in MODELS:
        assert estimator.term_names_[:3].tolist() == ["a", "b", "c"]
    for changed_input, message in [
        (frame[["b", "a", "c"]], r"expected \['a', 'b', 'c'\], got \['b', 'a', 'c'\]"),
        (frame.rename(columns={"b": "z"}), r"missing \['b'\], unseen \['z'\]"),
        (X[:, :2], "2 features, but .* is expecting 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            compute_output(estimator, changed_input)
    frame_with_integer_labels = pd.DataFrame(X)
    estimator.fit(frame_with_integer_labels, y)
    with pytest.raises(ValueError, match="another order"):
        compute_output(estimator, frame_with_integer_labels[[1, 0, 2]])
