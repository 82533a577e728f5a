"""The accuracy thresholds that the exact solvers share, each with its derivation.

A threshold that only one algorithm uses is defined at the top of that algorithm's module.

An "error estimate" is the roundoff of a factorization times the condition number of the matrix
that was factorized, with columns scaled to unit norm. It bounds the relative error of the solution.
"""

# --- Floating point ---

EPSILON = 2.0**-52
# EPSILON², doubled because the double-double operations are not correctly rounded.
DOUBLE_DOUBLE_EPSILON = 1e-31
# A column whose range is at most this fraction of its magnitude varies only by roundoff.
CONSTANT_COLUMN_TOLERANCE = 4 * EPSILON
# Scales are at most 2**1000, so that they and their reciprocals are normal numbers.
MIN_SCALE_EXPONENT = -1000
# Sums of weights in this range leave about 200 decades for products of terms.
MIN_TOTAL_WEIGHT = 1e-100
MAX_TOTAL_WEIGHT = 1e100
# Term scales in this range can be squared, and multiplied by a weight, without overflow.
MIN_TERM_SCALE = 1e-140
MAX_TERM_SCALE = 1e140

# --- Evaluation ---

# Horner's rule loses log10(Σ |c| ‖φ‖ / ‖y‖) digits. Above this ratio, float64 would keep fewer
# than twelve, and the polynomial is evaluated in double-double.
MAX_FLOAT64_CANCELLATION = 1e4

# --- Gram statistics ---

# Statistics that will be merged with later rows stay in float64 only if the residual sum of
# squares keeps nine digits, which needs an error estimate of about the same size.
MAX_FLOAT64_RESIDUAL_SQUARES_ERROR = 1e-9
MAX_FLOAT64_STATISTICS_ERROR = 4e-9
# A Cholesky factor may replace a QR factor if it leaves twelve digits in any later solution.
MAX_TRIANGULAR_FACTOR_ERROR = 1e-12

# A column at a wider angle than this sine to the earlier ones is independent: the square, 1e-8, is
# far above the roundoff of a Gram matrix in either precision.
MAX_DEPENDENT_SINE = 1e-4

# --- Least squares and ridge ---

# Standard errors come from the factor, which refinement cannot correct: keep eight digits.
MAX_FACTOR_ERROR = 1e-8
# Ridge has no standard errors. Each refinement step gains at least four digits.
MAX_REFINABLE_ERROR = 1e-4
# Refinement is skipped if the numerical error of the fitted values is below this fraction of the
# residual norm, which is far below the statistical error for any number of rows.
MAX_ERROR_TO_RESIDUAL_RATIO = 1e-10
# Four digits beyond float64: refinement could not change a rounded coefficient.
NEGLIGIBLE_FACTOR_ERROR = 1e-20
# Refinement stops when the next correction is predicted to be below 1% of EPSILON.
REFINEMENT_TOLERANCE = 1e-18
