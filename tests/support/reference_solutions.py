"""Answers computed without polyreg: explicit design matrices, mpmath solutions, KKT conditions."""

import mpmath
import numpy as np


def evaluate_monomials(X, powers):
    """Return the matrix with one column for each row of exponents in `powers`."""
    X = np.asarray(X, float).reshape(len(X), -1)
    monomials = np.ones((len(X), len(powers)))
    for column, exponents in zip(X.T, np.transpose(powers), strict=True):
        term_indices = np.flatnonzero(exponents)
        monomials[:, term_indices] *= column[:, None] ** exponents[term_indices]
    return monomials


def is_translation_invariant(model):
    """Return whether the model has an intercept and contains every divisor of each term."""
    terms = {tuple(row) for row in model.powers_} | {(0,) * model.n_features_in_}
    divisors = {
        (*term[:index], exponent - 1, *term[index + 1 :])
        for term in terms
        for index, exponent in enumerate(term)
        if exponent
    }
    return model.fit_intercept and divisors <= terms


def compute_input_scaling(model, X, weights):
    """Return the offset and the scale that `model.scaler` applies to each input."""
    if model.scaler == "standard":
        offset = X[0] + np.average(X - X[0], axis=0, weights=weights)
        covariance = np.cov((X - offset).T, aweights=weights, ddof=0)
        scale = np.sqrt(covariance.reshape(len(offset), -1).diagonal())
    elif model.scaler == "minmax":
        offset = X[weights > 0].min(axis=0)
        scale = np.ptp(X[weights > 0], axis=0)
    else:
        offset = np.zeros(X.shape[1])
        scale = np.ones(X.shape[1])
    return offset * is_translation_invariant(model), np.where(scale > 0, scale, 1)


def build_design_matrix(model, X, weights=None):
    """Return the columns that `model.scaled_coef_` multiplies."""
    X = np.asarray(X, float).reshape(len(X), -1)
    weights = np.ones(len(X)) if weights is None else weights
    offset, scale = compute_input_scaling(model, X, weights)
    design = evaluate_monomials((X - offset) / scale, model.powers_)
    if model.scale_terms:
        centered = design - np.average(design, axis=0, weights=weights)
        std = np.sqrt(np.average(centered**2, axis=0, weights=weights))
        design = (centered if model.fit_intercept else design) / np.where(std > 1e-12, std, 1)
    return design


def solve_with_mpmath(model, X, y, weights=None, precision=150):
    """Return the fitted values and scaled coefficients of a least-squares or ridge model.

    Solves the normal equations of the model's pipeline with `precision` decimal digits.
    """
    X = np.asarray(X, float).reshape(len(X), -1)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    offset, scale = compute_input_scaling(model, X, weights)
    to_mpf = np.frompyfunc(mpmath.mpf, 1, 1)
    with mpmath.workdps(precision):
        weights = to_mpf(weights)
        scaled_inputs = (to_mpf(X) - to_mpf(offset)) / to_mpf(scale)
        design = np.prod(scaled_inputs[:, None, :] ** model.powers_.astype(object), axis=2)
        centered = design - weights @ design / weights.sum()
        target_offset = 0
        if model.fit_intercept:
            design = centered
            target_offset = weights @ to_mpf(y) / weights.sum()
        if model.scale_terms:
            design = design / (weights @ centered**2 / weights.sum()) ** 0.5

        penalty_factor = getattr(model, "penalty_factor", None)
        if penalty_factor is None:
            penalty_factor = np.ones(design.shape[1])
        l2_weights = getattr(model, "alpha", 0) * penalty_factor
        gram = (design.T * weights) @ design + np.diag(l2_weights)
        norms = np.array([mpmath.sqrt(value) for value in gram.diagonal()])
        equilibrated_gram = mpmath.matrix((gram / norms / norms[:, None]).tolist())
        right_hand_side = (design.T * weights) @ (to_mpf(y) - target_offset) / norms
        solution = mpmath.lu_solve(equilibrated_gram, right_hand_side.tolist())
        coefficients = np.array(list(solution)) / norms
        fitted_values = design @ coefficients + target_offset
        return fitted_values.astype(float), coefficients.astype(float)


def compute_kkt_violation(model, X, y, weights=None):
    """Return the largest violation of the elastic net's KKT conditions, divided by alpha.

    Also asserts the intercept's condition: the weighted residuals sum to zero.
    """
    design = build_design_matrix(model, X, weights)
    coefficients = model.scaled_coef_
    weights = np.ones(len(y)) if weights is None else weights
    residuals = y - model.predict(X)
    if model.fit_intercept:
        assert abs(weights @ residuals) <= 1e-9 * (weights @ np.abs(y))
        design = design - np.average(design, axis=0, weights=weights)
    penalty_factor = 1 if model.penalty_factor is None else np.asarray(model.penalty_factor)
    l1_weights = model.alpha * model.l1_ratio * penalty_factor
    l2_weights = model.alpha * (1 - model.l1_ratio) * penalty_factor
    correlation = (weights * residuals) @ design / weights.sum() - l2_weights * coefficients
    inactive_violation = (correlation if model.positive else np.abs(correlation)) - l1_weights
    active_violation = np.abs(correlation - l1_weights * np.sign(coefficients))
    return np.where(coefficients == 0, inactive_violation, active_violation).max() / model.alpha
