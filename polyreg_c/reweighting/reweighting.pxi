# The kernels of robust, logistic and quantile regression, whose steps are weighted Gram matrices.

include "hessian.pxi"
include "loss_derivatives.pxi"
include "residual_histogram.pxi"
include "row_outputs.pxi"
include "interior_point.pxi"
include "quantile_preprocessing.pxi"
