"""The comparison of one fit of a batch with the ordinary estimator on the same rows."""

import numpy as np

import polyreg

PREDICTION_TOLERANCE = 1e-9
# Standard errors come from a float64 Gram matrix, which keeps five digits at the worst condition.
STDERR_TOLERANCE = 1e-5


def find_valid_rows(X, y, weights=None):
    """Return whether each row has no missing value and a positive weight."""
    is_valid = ~np.isnan(y) & ~np.isnan(X).reshape(len(y), -1).any(axis=1)
    return is_valid if weights is None else is_valid & (weights > 0)


def assert_matches_single_fit(
    batch, index, X, y, weights=None, *, predictions=None, alpha=0.0, **parameters
):
    """Compare `batch[index]` and its attributes with a fit to the valid rows of `X` and `y`.

    `predictions` are the batch's own, at `X`. Return the ordinary model, or None for a NaN fit.
    """
    is_valid = find_valid_rows(X, y, weights)
    X = X[is_valid]
    y = y[is_valid]
    weights = None if weights is None else weights[is_valid]
    assert batch.n_samples_[index] == len(y)
    if len(y) < len(batch.powers_) + parameters.get("fit_intercept", True):
        assert batch.rank_[index] == 0
        for values in (batch.coef_, batch.intercept_, batch.coef_stderr_, batch.r2_):
            assert np.isnan(values[index]).all()
        return None
    if alpha:
        model = polyreg.PolynomialRidge(alpha=alpha, **parameters).fit(X, y, weights)
    else:
        model = polyreg.PolynomialRegression(**parameters).fit(X, y, weights)
    expected = model.predict(X)
    # Relative to the variation of y, apart from the roundoff of y's own magnitude.
    spread = np.ptp(y) if parameters.get("fit_intercept", True) else np.abs(y).max()
    tolerance = PREDICTION_TOLERANCE * spread + 1e-14 * np.abs(y).max()
    np.testing.assert_allclose(batch[index].predict(X), expected, rtol=0, atol=tolerance)
    if predictions is not None:
        np.testing.assert_allclose(predictions[is_valid], expected, rtol=0, atol=tolerance)
    coefficient_errors = np.abs(batch.coef_[index] - model.coef_)
    allowed_errors = 1e-6 * np.abs(model.coef_)
    if not alpha:
        assert batch.rank_[index] == model.rank_
        if len(y) == model.rank_ + model.fit_intercept or model.residual_std_ < 1e-6 * spread:
            return model
        np.testing.assert_allclose(batch.residual_std_[index], model.residual_std_, rtol=1e-8)
        for stderr in (batch.coef_stderr_[index], batch[index].coef_stderr_):
            np.testing.assert_allclose(stderr, model.coef_stderr_, STDERR_TOLERANCE)
        if model.fit_intercept:
            np.testing.assert_allclose(
                batch.intercept_stderr_[index], model.intercept_stderr_, STDERR_TOLERANCE
            )
        allowed_errors += 1e-6 * np.nan_to_num(model.coef_stderr_)
    assert np.all(coefficient_errors <= allowed_errors), (batch.coef_[index], model.coef_)
    return model
