# The layouts of the arrays that pass between Python and the kernels.
# A `cpdef enum` exports its members, so Python reads the same constants from polyreg._kernels.

# Rows of a normalization array, which has a column for each input and then each target.
# Kernels work on (x - origin) * scale. The scale is a power of two: only the subtraction rounds.
cpdef enum:
    ORIGIN = 0
    SCALE = 1
    CENTER = 2  # a typical value; also the origin, if the terms are translation invariant
    SPREAD = 3  # a typical distance from the center, robust to outliers
    # The relative error of the values (data/rounding_error.pxi); 0 if they have low parts.
    ROUNDING_ERROR = 4
    NORMALIZATION_ROW_COUNT = 5

# The relative error of a float64 value that the user computed from others in a few operations.
cdef double INPUT_ROUNDOFF = 16 * DBL_EPSILON
FLOAT64_ROUNDING_ERROR = INPUT_ROUNDOFF

# Rows of a column_sums array, with u = (x - center) * scale and w the weight of a row.
cpdef enum:
    WEIGHTED_SUM = 0  # Σ w u
    WEIGHTED_SQUARES = 1  # Σ w u²
    MINIMUM = 2  # of x, over the rows with w > 0
    MAXIMUM = 3
    COLUMN_SUMS_ROW_COUNT = 4

# Its columns are the inputs, the targets and two more for the weights, counted from the end:
#   [WEIGHTED_SUM, TOTAL_WEIGHT_COLUMN]      Σ w, or -inf if a weight is negative
#   [WEIGHTED_SQUARES, TOTAL_WEIGHT_COLUMN]  the number of rows with w > 0
#   [MINIMUM, TOTAL_WEIGHT_COLUMN]           their least weight (0 in models of format 1)
#   [MAXIMUM, TOTAL_WEIGHT_COLUMN]           their greatest weight (likewise)
#   [WEIGHTED_SUM, LOG_WEIGHT_COLUMN]        Σ log w over those rows
cpdef enum:
    WEIGHT_COLUMN_COUNT = 2
    TOTAL_WEIGHT_COLUMN = -1
    LOG_WEIGHT_COLUMN = -2

# Rows of an affine map: (x - source_offset) / source_scale * target_scale + target_offset.
# The same rows in reverse order are the inverse map.
cpdef enum:
    AFFINE_SOURCE_OFFSET = 0
    AFFINE_SOURCE_SCALE = 1
    AFFINE_TARGET_SCALE = 2
    AFFINE_TARGET_OFFSET = 3
    AFFINE_ROW_COUNT = 4

# Rows of the SGD state. It has a column for each term, and is padded with zeros to a multiple of
# MAX_LANE_COUNT columns. An epoch changes only the rows before SGD_TERM_OFFSET.
cpdef enum:
    SGD_WEIGHTS = 0
    SGD_AVERAGE = 1  # of the weights, over the averaged steps
    SGD_APPLIED_L1 = 2  # the total change that the L1 penalty has made to each weight
    SGD_TERM_OFFSET = 3  # a step uses (term - offset) * scale
    SGD_TERM_SCALE = 4
    SGD_L1 = 5  # the penalty weights of each term
    SGD_L2 = 6
    SGD_L2_CENTER = 7  # the point toward which an implicit step applies the L2 penalty
    SGD_STATE_ROW_COUNT = 8

# Rows of the coordinate descent diagnostics, which have a column for each alpha.
cpdef enum:
    LASSO_ITERATION_COUNT = 0  # max_iter + 1 if the solver did not converge
    LASSO_DUALITY_GAP = 1
    LASSO_GRADIENT_ERROR = 2  # roundoff in the optimality conditions, relative to the L1 penalty
    LASSO_COEFFICIENT_ERROR = 3  # estimated relative roundoff in the coefficients
    LASSO_DIAGNOSTIC_COUNT = 4


cpdef enum:
    # Rows of the micro-kernels (MR in BLIS). The layout of the moments depends on it.
    PANEL_WIDTH = 4
    # The inputs of fill_polynomial_kernel are padded to a multiple of this many columns:
    # KERNEL_BLOCK_VECTORS * MAX_LANE_COUNT.
    KERNEL_MATRIX_PADDING = 64
