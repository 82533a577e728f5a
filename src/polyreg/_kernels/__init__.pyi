# One section for each directory of polyreg_c/, where the kernels are documented.

from collections.abc import Mapping
from typing import Any, Final, Self, TypeAlias, final

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Struct: TypeAlias = Mapping[str, float]

SUPPORTED_CPU_LEVELS: Final[tuple[str, ...]]
CPU_LEVEL: Final[str]

# core/

ORIGIN: Final[int]
SCALE: Final[int]
CENTER: Final[int]
SPREAD: Final[int]
ROUNDING_ERROR: Final[int]
FLOAT64_ROUNDING_ERROR: float
NORMALIZATION_ROW_COUNT: Final[int]

WEIGHTED_SUM: Final[int]
WEIGHTED_SQUARES: Final[int]
MINIMUM: Final[int]
MAXIMUM: Final[int]
COLUMN_SUMS_ROW_COUNT: Final[int]
WEIGHT_COLUMN_COUNT: Final[int]
TOTAL_WEIGHT_COLUMN: Final[int]
LOG_WEIGHT_COLUMN: Final[int]

AFFINE_SOURCE_OFFSET: Final[int]
AFFINE_SOURCE_SCALE: Final[int]
AFFINE_TARGET_SCALE: Final[int]
AFFINE_TARGET_OFFSET: Final[int]
AFFINE_ROW_COUNT: Final[int]

SGD_WEIGHTS: Final[int]
SGD_AVERAGE: Final[int]
SGD_APPLIED_L1: Final[int]
SGD_TERM_OFFSET: Final[int]
SGD_TERM_SCALE: Final[int]
SGD_L1: Final[int]
SGD_L2: Final[int]
SGD_L2_CENTER: Final[int]
SGD_STATE_ROW_COUNT: Final[int]

LASSO_ITERATION_COUNT: Final[int]
LASSO_DUALITY_GAP: Final[int]
LASSO_GRADIENT_ERROR: Final[int]
LASSO_COEFFICIENT_ERROR: Final[int]
LASSO_DIAGNOSTIC_COUNT: Final[int]

PANEL_WIDTH: Final[int]
MAX_LANE_COUNT: Final[int]
KERNEL_MATRIX_PADDING: Final[int]

# data/

@final
class Table:
    def __new__(
        cls,
        inputs: list[_Array],
        targets: list[_Array],
        weights: _Array | None = None,
        index: _Array | None = None,
        low_parts: Table | None = None,
    ) -> Self: ...
    @property
    def row_count(self) -> int: ...
    @property
    def input_count(self) -> int: ...
    @property
    def target_count(self) -> int: ...

def estimate_normalization(table: Table, shift_inputs: bool, shift_targets: bool) -> _Array: ...
def compute_column_sums(table: Table, normalization: _Array, start: int, stop: int) -> _Array: ...
def is_normalization_adequate(normalization: _Array, column_sums: _Array, degree: int) -> bool: ...
def has_near_constant_column(column_sums: _Array) -> bool: ...
def apply_affine_map(
    table: Table, affine_map: _Array, out: _Array, start: int, stop: int
) -> bool: ...

# basis/

@final
class TermTree:
    def __new__(cls, nodes: _Array, column_count: int) -> Self: ...
    @property
    def node_count(self) -> int: ...
    @property
    def column_count(self) -> int: ...

@final
class HornerEvaluator:
    def __new__(cls, tree: TermTree, normalization: _Array, coefficients: _Array) -> Self: ...
    def evaluate(self, table: Table, out: _Array, start: int, stop: int) -> bool: ...

def expand_terms(
    table: Table, normalization: _Array, tree: TermTree, out: _Array, start: int, stop: int
) -> bool: ...
def evaluate_gradient(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    coefficients: _Array,
    out: _Array,
    start: int,
    stop: int,
) -> bool: ...
def denormalize_targets(
    coefficients: _Array, normalization: _Array, constant_index: int
) -> None: ...
def unscale_coefficients(
    coefficients: _Array, factor_table: _Array, input_scale: _Array
) -> _Array: ...
def apply_taylor_shift(
    values: _Array,
    steps: _Array,
    old_origin: _Array,
    new_origin: _Array,
    scales: _Array,
    transposed: bool,
) -> None: ...
def fill_polynomial_kernel(
    inputs: _Array, degree: int, include_powers: bool, out: _Array, start: int, stop: int
) -> None: ...

# linalg/

def add_in_place(total: _Array, addend: _Array, column_factors: _Array | None = None) -> None: ...
def multiply_by_transpose(left: _Array, right: _Array) -> _Array: ...
def transpose_in_place(matrix: _Array, order: int) -> None: ...
def transpose_planes(array: _Array) -> _Array: ...
def center_gram(gram: _Array, constant_column: int) -> None: ...
def solve_triangular(
    factor: _Array, vectors: _Array, column_count: int, normal_equations: bool
) -> None: ...
def solve_from_factor(factor: _Array, column_count: int, norms: _Array) -> tuple[_Array, float]: ...
def factorize(
    matrix: _Array,
    column_count: int,
    is_triangular: bool,
    norms: _Array,
    rank_test: RankTest | None = None,
    executor: object = None,
) -> tuple[int, float]: ...
def compute_augmented_gram(matrix: _Array, term_count: int, executor: object = None) -> _Array: ...
def compute_null_vectors(factor: _Array, columns: _Array) -> _Array: ...
def impose_linear_relation(
    gram: _Array, column: int, term_indices: _Array, coefficients: _Array
) -> None: ...

@final
class RankTest:
    def __new__(
        cls,
        factor_table: _Array,
        parent_table: _Array,
        *,
        input_offsets: _Array,
        rounding_errors: _Array,
        typical_norms: _Array,
        penalized_mask: _Array | None,
        tentative_tolerances: _Array | None,
        max_sine: float,
        drops_multiples: bool,
        is_from_qr: bool,
    ) -> Self: ...

@final
class SymmetricUpdate:
    def run_task(self, task_index: int) -> int: ...

def compute_qr_factor(
    table: Table, normalization: _Array, tree: TermTree, start: int, stop: int
) -> _Array: ...
def update_qr_factor(factor: _Array, rows: _Array) -> None: ...

# reductions/

@final
class MomentPlan:
    def __new__(
        cls,
        tree: TermTree,
        left_terms: _Array,
        right_terms: _Array,
        panel_offsets: _Array,
        full_counts: _Array,
        moment_indices: _Array,
    ) -> Self: ...
    @property
    def moment_count(self) -> int: ...
    def sum_moments(
        self, table: Table, normalization: _Array, use_double_double: bool, start: int, stop: int
    ) -> tuple[_Array, _Array]: ...
    def assemble_gram(self, moments: _Array, use_double_double: bool) -> _Array: ...

def sum_decorrelated_moments(
    plan: MomentPlan,
    table: Table,
    normalization: _Array,
    transform: _Array,
    inverse_variances: _Array,
    start: int,
    stop: int,
) -> tuple[_Array, _Array]: ...
def fill_moment_indices(
    terms: _Array, rank_table: _Array, left_offsets: _Array, moment_indices: _Array
) -> None: ...
def compute_residual_products(
    table: Table,
    normalization: _Array,
    model_tree: TermTree,
    coefficients: _Array,
    tree: TermTree,
    start: int,
    stop: int,
) -> _Array: ...
def compute_term_sums(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    use_double_double: bool,
    start: int,
    stop: int,
) -> _Array: ...
def compute_leverage(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    factor: _Array,
    column_count: int,
    out: _Array,
    start: int,
    stop: int,
) -> None: ...
def compute_influence(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    coefficients: _Array,
    error_variances: _Array,
    dof: float,
    parameter_count: float,
    leverage_tolerance: float,
    leverage: _Array,
    residuals: _Array,
    studentized_residuals: _Array,
    cooks_distances: _Array,
    sandwich_weights: _Array,
    fingerprints: _Array,
    start: int,
    stop: int,
) -> _Array: ...
def group_equal_rows(fingerprints: _Array) -> tuple[_Array, int]: ...

# batch/

BATCH_UNSOLVED: Final[int]

@final
class BatchPlan:
    def __new__(
        cls,
        *,
        tree: TermTree,
        moment_tree: TermTree,
        moment_indices: _Array,
        powers: _Array,
        shift_steps: _Array,
        input_epsilons: _Array,
        has_intercept: bool,
        shift_inputs: bool,
        is_weighted: bool,
        has_low_parts: bool,
        stores_target_statistics: bool,
        alpha: float,
        min_row_count: int,
    ) -> Self: ...
    @property
    def result_rows(self) -> dict[str, slice]: ...
    @property
    def result_row_count(self) -> int: ...
    @property
    def first_design_row(self) -> int: ...

@final
class ResultWriter:
    def __new__(
        cls, plan: BatchPlan, outputs: dict[str, _Array], *, fit_count: int, chunk_index: int
    ) -> Self: ...
    @property
    def shared_fit_count(self) -> int: ...
    @property
    def unsolved_count(self) -> int: ...
    @property
    def first_fit_results(self) -> _Array: ...

def fit_series(
    arrays: list[_Array],
    target_mask: _Array | None,
    writer: ResultWriter,
    start: int,
    stop: int,
) -> bool: ...
def fit_segments(
    table: Table,
    row_starts: _Array,
    row_stops: _Array,
    max_row_count: int,
    writer: ResultWriter,
    start: int,
    stop: int,
) -> bool: ...
def factorize_labels(labels: _Array, codes: _Array) -> _Array: ...
def find_run_starts(labels: _Array) -> _Array: ...
def sort_rows_by_code(codes: _Array, code_count: int) -> tuple[_Array, _Array]: ...
def compute_batch_normalization(sums: _Array, *, shift: bool) -> _Array: ...
def prepare_batch_evaluation(
    input_sums: _Array,
    target_sums: _Array,
    coefficients: _Array,
    constant_index: int,
    shift_inputs: bool,
    shift_target: bool,
    normalization: _Array,
    out: _Array,
    start: int,
    stop: int,
) -> None: ...
def evaluate_batch(
    tree: TermTree,
    normalization: _Array,
    coefficients: _Array,
    fit_indices: _Array,
    inputs: _Array,
    out: _Array,
) -> None: ...
def find_batch_knots(coefficients: _Array, knots: _Array, start: int, stop: int) -> None: ...
def invert_batch(
    normalization: _Array,
    coefficients: _Array,
    knots: _Array,
    fit_indices: _Array,
    values: _Array,
    out: _Array,
) -> None: ...

# solvers/: small least squares

@final
class SmallLeastSquaresSolver:
    def __new__(
        cls,
        plan: MomentPlan,
        constant_tree: TermTree,
        shift_steps: _Array | None,
        factor_table: _Array,
        *,
        has_intercept: bool,
        min_residual_fraction: float,
    ) -> Self: ...
    def solve(
        self, table: Table
    ) -> tuple[_Array, _Array, _Array, _Array, _Array, _Array, float] | None: ...

# solvers/: coordinate descent

@final
class CoordinateDescentSolver:
    def __new__(
        cls,
        gram: _Array,
        norms: _Array,
        target_index: int,
        initial_coefficients: _Array,
        positive: bool,
        tol: float,
    ) -> Self: ...
    def solve_path(
        self,
        l1_weights: _Array,
        l2_weights: _Array,
        alphas: _Array,
        max_iter: int,
        max_gradient_error: float = ...,
        max_coefficient_error: float = ...,
    ) -> tuple[_Array, _Array]: ...

# solvers/: cross-validation of ridge

def solve_ridge_alphas(
    gram: _Array, penalty: _Array, column_count: int, alphas: _Array
) -> tuple[_Array, _Array]: ...
def sum_leave_one_out_errors(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    transform: _Array,
    gains: _Array,
    coefficients: _Array,
    min_complements: _Array,
    unresolved_counts: _Array,
    start: int,
    stop: int,
) -> _Array: ...

# solvers/: losses and stochastic gradient descent

CLIPPED_LOSS_KIND: Final[int]
BISQUARE_LOSS_KIND: Final[int]
LOGISTIC_LOSS_KIND: Final[int]

def sum_losses(
    table: Table, loss: _Struct, residual_scales: _Array | None, start: int, stop: int
) -> _Array: ...
def compute_loss_gradient(
    table: Table, loss: _Struct, factor: float, out: _Array, start: int, stop: int
) -> bool: ...
def shuffle_indices(indices: _Array, seed: int) -> None: ...
def compare_losses(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    coefficients: _Array,
    loss: _Struct,
    residuals: _Array | None,
    start: int,
    stop: int,
) -> _Array: ...

@final
class SGDRowCache:
    def __new__(
        cls,
        table: Table,
        normalization: _Array,
        tree: TermTree,
        state: _Array,
        whitening: _Array | None,
    ) -> Self: ...
    def run_epoch(
        self,
        order: _Array,
        state: _Array,
        loss: _Struct,
        schedule: _Struct,
        progress: _Struct,
        visit_counts: _Array | None,
    ) -> tuple[dict[str, float], float]: ...

def run_sgd_epoch(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    state: _Array,
    whitening: _Array | None,
    loss: _Struct,
    schedule: _Struct,
    progress: _Struct,
    visit_counts: _Array | None,
) -> tuple[dict[str, float], float]: ...

# reweighting/

LOSS_VALUE_SUM: Final[int]
SQUARED_DERIVATIVE_SUM: Final[int]
CURVATURE_SUM: Final[int]
SQUARED_CURVATURE_SUM: Final[int]

BIN_WEIGHT: Final[int]
BIN_MINIMUM: Final[int]
BIN_MAXIMUM: Final[int]

INTERIOR_POINT_CONVERGED: Final[int]
INTERIOR_POINT_NOT_CONVERGED: Final[int]
INTERIOR_POINT_BOUND_ACTIVE: Final[int]

WORKING_ROW: Final[int]
UNCLASSIFIED_ROW: Final[int]
SIGN_VIOLATION_COLUMN: Final[int]
PINBALL_LOSS_COLUMN: Final[int]

def factorize_hessian(
    plan: MomentPlan,
    pair_moments: _Array,
    penalty: _Array | None,
    class_coupling: _Array,
    independent_mask: _Array,
    use_double_double: bool,
) -> tuple[_Array, float]: ...
def sum_loss_derivatives(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    plan: MomentPlan | None,
    coefficients: _Array,
    loss: _Struct,
    damping: float,
    start: int,
    stop: int,
) -> tuple[_Array, _Array, _Array]: ...
def compute_residual_histogram(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    coefficients: _Array,
    loss: _Struct,
    lower: float,
    upper: float,
    bin_count: int,
    start: int,
    stop: int,
) -> tuple[_Array, float]: ...
def bracket_median(histogram: _Array) -> tuple[float, float]: ...
def fill_robust_weights(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    coefficients: _Array,
    loss: _Struct,
    out: _Array,
    start: int,
    stop: int,
) -> bool: ...
def fill_class_probabilities(
    table: Table, take_logarithm: bool, out: _Array, start: int, stop: int
) -> bool: ...

@final
class InteriorPointSolver:
    def __new__(
        cls,
        table: Table,
        normalization: _Array,
        tree: TermTree,
        plan: MomentPlan,
        independent_mask: _Array,
    ) -> Self: ...
    def solve(
        self,
        coefficients: _Array,
        linear_term: _Array,
        quantile: float,
        residual_bound: float,
        tol: float,
        max_iter: int,
        use_double_double: bool,
    ) -> tuple[int, int]: ...

def classify_quantile_rows(
    table: Table,
    normalization: _Array,
    tree: TermTree,
    coefficients: _Array,
    quantile: float,
    residual_bound: float,
    band_widths: _Array,
    band_factor: float,
    states: _Array,
    start: int,
    stop: int,
) -> _Array: ...
