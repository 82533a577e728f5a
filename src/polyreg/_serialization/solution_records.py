"""The records of a problem and its solution."""

import numpy as np

from .._basis.polynomial import Polynomial, SolverExpansion
from .._basis.terms import TermSet
from .._gram.statistics import GramStatistics
from .._solvers.problem import (
    CoordinateDescentInfo,
    CoordinateDescentOptions,
    ElasticNetPenalty,
    LeastSquaresInfo,
    Problem,
    RidgePenalty,
    Solution,
    SolverMethod,
)
from .._utils.arrays import Array
from .column_records import (
    decode_column_statistics,
    decode_normalization,
    decode_penalty_scaling,
    decode_terms,
    encode_column_statistics,
    encode_normalization,
    encode_penalty_scaling,
    encode_terms,
)
from .constraint_records import decode_constraints, encode_constraints
from .record_reader import Record, RecordReader

Penalty = RidgePenalty | ElasticNetPenalty
SolverInfo = LeastSquaresInfo | CoordinateDescentInfo

DOUBLE_DOUBLE_PLANE_COUNT = 2


def encode_penalty(penalty: Penalty) -> Record:
    record = {"kind": "ridge", "alpha": penalty.alpha, "factors": penalty.factors}
    if isinstance(penalty, ElasticNetPenalty):
        record |= {"kind": "elastic_net", "l1_ratio": penalty.l1_ratio}
    return record


def decode_penalty(reader: RecordReader, terms: TermSet) -> Penalty:
    alpha = reader.read_float("alpha", 0, allow_infinity=True)  # a default grid can overflow
    factors = None
    if reader.has("factors"):
        factors = reader.read_array("factors", (terms.column_count - 1,), minimum=0)
    if reader.read_option("kind", ("ridge", "elastic_net")) == "ridge":
        return RidgePenalty(alpha=alpha, factors=factors)
    l1_ratio = reader.read_float("l1_ratio", 0, 1)
    return ElasticNetPenalty(alpha=alpha, l1_ratio=l1_ratio, factors=factors)


def encode_problem(problem: Problem) -> Record:
    return {
        "terms": encode_terms(problem.terms),
        "scaler": problem.scaler,
        "scale_terms": problem.scale_terms,
        "penalty": None if problem.penalty is None else encode_penalty(problem.penalty),
        "tol": problem.options.tol,
        "max_iter": problem.options.max_iter,
        "positive": problem.options.positive,
        "absolute_sigma": problem.absolute_sigma,
        "constraints": problem.constraints and encode_constraints(problem.constraints),
    }


def decode_problem(reader: RecordReader, input_count: int) -> Problem:
    terms = decode_terms(reader.read_record("terms"), input_count)
    return Problem(
        terms=terms,
        scaler=reader.read_option("scaler", ("standard", "minmax", None)),
        scale_terms=reader.read_bool("scale_terms"),
        penalty=reader.read_optional("penalty", decode_penalty, terms),
        options=CoordinateDescentOptions(
            tol=reader.read_float("tol", 0),
            max_iter=reader.read_integer("max_iter"),
            positive=reader.read_bool("positive"),
        ),
        absolute_sigma=reader.has("absolute_sigma") and reader.read_bool("absolute_sigma"),
        constraints=reader.read_optional("constraints", decode_constraints, input_count),
    )


def encode_polynomial(polynomial: Polynomial) -> Record:
    record = encode_normalization(polynomial.normalization) | {
        "coefficients": polynomial.coefficients,
        "use_double_double": polynomial.use_double_double,
    }
    if polynomial.solver_expansion is not None:
        record["solver_origin"] = polynomial.solver_expansion.origin
        record["solver_coefficients"] = polynomial.solver_expansion.coefficients
    return record


def decode_polynomial(reader: RecordReader, terms: TermSet, target_count: int) -> Polynomial:
    shape = (DOUBLE_DOUBLE_PLANE_COUNT, target_count, terms.column_count)
    solver_expansion = None
    if reader.has("solver_origin"):
        solver_expansion = SolverExpansion(
            origin=reader.read_array("solver_origin", (terms.input_count,)),
            # Coefficients about a distant origin can overflow; `predict` does not use them.
            coefficients=reader.read_array("solver_coefficients", shape, allow="nan"),
        )
    return Polynomial(
        terms,
        decode_normalization(reader, terms.input_count, target_count),
        reader.read_array("coefficients", shape),
        use_double_double=reader.read_bool("use_double_double"),
        solver_expansion=solver_expansion,
    )


def _make_upper_mask(matrix: Array) -> Array:
    """Return the mask of the diagonal and the elements above it, in one plane of `matrix`."""
    return ~np.tri(matrix.shape[1], matrix.shape[2], k=-1, dtype=bool)


def encode_gram_statistics(statistics: GramStatistics) -> Record:
    """Store the upper triangle of the augmented matrix, row by row."""
    return {
        "column_statistics": encode_column_statistics(statistics.column_statistics),
        "upper_triangle": statistics.matrix[:, _make_upper_mask(statistics.matrix)],
        "is_triangular": statistics.is_triangular,
        "is_rounded": statistics.is_rounded,
    }


def decode_gram_statistics(
    reader: RecordReader, terms: TermSet, target_count: int
) -> GramStatistics:
    order = terms.column_count
    element_count = order * (order + 1) // 2 + (order + 1) * target_count
    upper_triangle = reader.read_array("upper_triangle", (None, element_count))
    is_triangular = reader.read_bool("is_triangular")
    plane_count = len(upper_triangle)
    if plane_count != DOUBLE_DOUBLE_PLANE_COUNT and (is_triangular or plane_count != 1):
        reader.reject("upper_triangle", f"have 2 planes, or 1 for a Gram matrix, not {plane_count}")
    is_rounded = reader.has("is_rounded") and reader.read_bool("is_rounded")
    if is_rounded and (is_triangular or plane_count != DOUBLE_DOUBLE_PLANE_COUNT):
        reader.reject("is_rounded", "be false, except for a Gram matrix with 2 planes")
    matrix = np.zeros((plane_count, order + 1, order + target_count))
    matrix[:, _make_upper_mask(matrix)] = upper_triangle
    if not is_triangular:
        gram = matrix[:, :order, :order]
        if (gram[0].diagonal() < 0).any() or gram[0].diagonal()[terms.constant_index] == 0:
            reader.reject("upper_triangle", "have the diagonal of a Gram matrix")
        gram += np.triu(gram, 1).transpose(0, 2, 1)
    return GramStatistics(
        terms=terms,
        column_statistics=decode_column_statistics(
            reader.read_record("column_statistics"), terms.input_count, target_count
        ),
        matrix=matrix,
        is_triangular=is_triangular,
        is_rounded=is_rounded,
    )


def encode_solver_info(info: SolverInfo) -> Record:
    if isinstance(info, LeastSquaresInfo):
        return {
            "kind": "least_squares",
            "rank": int(info.rank),
            "residual_norms": info.residual_norms,
            "constraint_count": info.constraint_count,
            "is_shape_active": info.is_shape_active,
        }
    return {
        "kind": "coordinate_descent",
        "iteration_counts": info.iteration_counts.astype(np.int64),
        "duality_gaps": info.duality_gaps,
    }


def decode_solver_info(reader: RecordReader, terms: TermSet, target_count: int) -> SolverInfo:
    shape = (target_count,)
    if reader.read_option("kind", ("least_squares", "coordinate_descent")) == "least_squares":
        residual_norms = None
        if reader.has("residual_norms"):
            residual_norms = reader.read_array("residual_norms", shape, allow="infinity")
        rank = reader.read_integer("rank", 0, terms.coefficient_count)
        has_count = reader.has("constraint_count")
        return LeastSquaresInfo(
            rank=rank,
            residual_norms=residual_norms,
            constraint_count=reader.read_integer("constraint_count", 0, rank) if has_count else 0,
            is_shape_active=reader.has("is_shape_active") and reader.read_bool("is_shape_active"),
        )
    return CoordinateDescentInfo(
        iteration_counts=reader.read_array("iteration_counts", shape, dtype=np.int64, minimum=0),
        duality_gaps=reader.read_array("duality_gaps", shape, allow="nan"),
    )


def encode_solution(solution: Solution) -> Record:
    record = {
        "polynomial": encode_polynomial(solution.polynomial),
        "column_statistics": encode_column_statistics(solution.column_statistics),
        "method": solution.method.value,
    }
    if solution.gram_statistics is not None:
        record["gram_statistics"] = encode_gram_statistics(solution.gram_statistics)
    if solution.penalty_scaling is not None:
        record["penalty_scaling"] = encode_penalty_scaling(solution.penalty_scaling)
    if solution.info is not None:
        record["info"] = encode_solver_info(solution.info)
    return record


def decode_solution(reader: RecordReader, terms: TermSet, target_count: int) -> Solution:
    method_name = reader.read_string("method")
    # The method is only informative, so one that a later release added does not make a file fail.
    methods = (method for method in SolverMethod if method.value == method_name)
    return Solution(
        polynomial=decode_polynomial(reader.read_record("polynomial"), terms, target_count),
        column_statistics=decode_column_statistics(
            reader.read_record("column_statistics"), terms.input_count, target_count
        ),
        method=next(methods, SolverMethod.UNRECORDED),
        gram_statistics=reader.read_optional(
            "gram_statistics", decode_gram_statistics, terms, target_count
        ),
        penalty_scaling=reader.read_optional("penalty_scaling", decode_penalty_scaling, terms),
        info=reader.read_optional("info", decode_solver_info, terms, target_count),
    )
