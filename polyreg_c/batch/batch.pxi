# Many small fits in one call, with one fit in each SIMD lane. The files are in layer order.

include "plan.pxi"
include "lane_ops.pxi"
include "lane_terms.pxi"
include "univariate.pxi"
include "accuracy.pxi"
include "design.pxi"
include "solver.pxi"
include "series.pxi"
include "segments.pxi"
include "grouping.pxi"
include "evaluation.pxi"
include "inverse.pxi"
