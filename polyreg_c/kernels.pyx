"""Every kernel, in one translation unit so that helpers inline. Built once for each CPU level.

The files are listed in layer order: each uses only those above it.

An array of shape (planes, rows, columns) holds float64 numbers (one plane) or double-double
numbers (two planes, whose sum is the value). A kernel computes in the precision of the array
that it fills. Kernels with `start` and `stop` arguments process that range of rows without the
GIL, so that the caller can run disjoint ranges on several threads.
"""

include "core/simd.pxi"
include "core/runtime.pxi"
include "core/layout.pxi"
include "core/block_sizes.pxi"
include "core/double_double.pxi"
include "core/vector_ops.pxi"
include "core/panel_dot.pxi"

include "data/strided_io.pxi"
include "data/table.pxi"
include "data/tile.pxi"
include "data/rounding_error.pxi"
include "data/normalization.pxi"
include "data/column_statistics.pxi"
include "data/scaling.pxi"

include "basis/term_tree.pxi"
include "basis/horner.pxi"
include "basis/gradient.pxi"
include "basis/taylor_shift.pxi"
include "basis/denormalization.pxi"
include "basis/polynomial_kernel.pxi"

include "linalg/matrix_ops.pxi"
include "linalg/triangular.pxi"
include "linalg/symmetric_update.pxi"
include "linalg/rank_test.pxi"
include "linalg/cholesky.pxi"
include "linalg/qr.pxi"

include "reductions/moments.pxi"
include "reductions/decorrelated_moments.pxi"
include "reductions/residual_sums.pxi"
include "reductions/leverage.pxi"
include "reductions/influence.pxi"

include "solvers/smooth_losses.pxi"
include "solvers/small_least_squares.pxi"
include "solvers/losses.pxi"
include "solvers/active_set.pxi"
include "solvers/coordinate_descent.pxi"
include "solvers/ridge_path.pxi"
include "solvers/leave_one_out.pxi"
include "solvers/shuffle.pxi"
include "solvers/sgd_rows.pxi"
include "solvers/sgd_step.pxi"
include "solvers/sgd.pxi"
include "solvers/sgd_objective.pxi"

include "batch/batch.pxi"
include "reweighting/reweighting.pxi"
