"""The record of a polynomial model's state, and what is left out of it by default."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._basis.terms import TermSet
from .._gram.accumulator import GramAccumulator
from .._results.inference import make_inference_record
from .._results.state import DeferredSolution, ModelState
from .._solvers.problem import LeastSquaresInfo, Solution
from .._solvers.sgd_state import SGDState
from .._utils.parallel import DEFAULT_EXECUTOR
from . import iteration_records, result_records, sgd_records
from .column_records import (
    decode_input_schema,
    decode_target_schema,
    encode_input_schema,
    encode_target_schema,
)
from .record_reader import Record, RecordReader
from .solution_records import (
    decode_gram_statistics,
    decode_problem,
    decode_solution,
    encode_gram_statistics,
    encode_problem,
    encode_solution,
)


class OptionalField(NamedTuple):
    """An attribute of `ModelState` that is None in most models, and the key of its record.

    `remove_statistics` returns the value without any sums over the rows for each term.
    """

    key: str
    attribute: str
    encode: Callable[[Any], Record]
    decode: Callable[[RecordReader, TermSet, int], Any]  # the last argument is the target count
    remove_statistics: Callable[[Any], Any] | None = None


OPTIONAL_FIELDS = (
    OptionalField(
        key="classes",
        attribute="classes",
        encode=result_records.encode_classes,
        decode=result_records.decode_classes,
    ),
    OptionalField(
        key="search_results",
        attribute="search_results",
        encode=result_records.encode_search_results,
        decode=result_records.decode_search_results,
    ),
    OptionalField(
        key="inference",
        attribute="inference_record",
        encode=result_records.encode_inference_record,
        decode=result_records.decode_inference_record,
    ),
    OptionalField(
        key="iterations",
        attribute="iteration_record",
        encode=iteration_records.encode_iteration_record,
        decode=iteration_records.decode_iteration_record,
    ),
    OptionalField(
        key="sgd",
        attribute="sgd_state",
        encode=sgd_records.encode_sgd_state,
        decode=sgd_records.decode_sgd_state,
        remove_statistics=SGDState.without_statistics,
    ),
)


def encode_model_state(state: ModelState, include_statistics: bool | None) -> Record:
    """Return the record of `state`. It never holds rows, not even the buffered ones of a stream."""
    if include_statistics is None and state.is_streamed:
        raise ValueError(
            "this model was built by partial_fit, so save needs include_statistics: True stores "
            "the Gram matrix, from which the stream can be continued but rows may be disclosed; "
            "False stores only the fitted model"
        )
    record = {
        "inputs": encode_input_schema(state.schema),
        "targets": encode_target_schema(state.target_schema),
        "problem": encode_problem(state.problem),
    }
    if include_statistics:
        record |= _encode_solution_with_statistics(state)
    else:
        record |= _encode_solution_without_statistics(state)
    for field in OPTIONAL_FIELDS:
        value = getattr(state, field.attribute)
        if value is not None and field.remove_statistics and not include_statistics:
            value = field.remove_statistics(value)
        if value is not None:
            record[field.key] = field.encode(value)
    return record


def _encode_solution_with_statistics(state: ModelState) -> Record:
    if state.accumulator is None:
        return {"solution": encode_solution(state.solution)}
    solution = state.stored_solution
    executor = solution.executor if isinstance(solution, DeferredSolution) else DEFAULT_EXECUTOR
    statistics = state.accumulator.flush(executor).gram_statistics
    record: Record = {"accumulator": {}, "is_streamed": state.is_streamed}
    if statistics is None:
        return record
    record["accumulator"]["gram_statistics"] = encode_gram_statistics(statistics)
    # Solve now, so that the copy has the same bits. A stream that cannot be solved yet is stored
    # unsolved, since more rows may make it solvable.
    problem = state.problem
    if problem.alpha or statistics.column_statistics.row_count >= problem.terms.coefficient_count:
        with suppress(ValueError):  # a PrecisionError, or infeasible constraints
            solution = state.solution
    if isinstance(solution, Solution):
        if problem.alpha:  # only standard errors need the solution's own Gram matrix
            solution = solution._replace(gram_statistics=None)
        record["solution"] = encode_solution(solution)
    return record


def _encode_solution_without_statistics(state: ModelState) -> Record:
    solution = state.solution
    record = {}
    is_least_squares = state.problem.penalty is None and isinstance(solution.info, LeastSquaresInfo)
    inference_record = make_inference_record(state) if is_least_squares else None
    if inference_record is not None:
        record["inference"] = result_records.encode_inference_record(inference_record)
    scaling = solution.penalty_scaling
    if scaling is not None:
        # With scale_terms=True, these are standard deviations of terms, and that of a term which
        # is non-zero in one row discloses its value. A zero coefficient has no need of its scale.
        is_used = solution.polynomial.shift_coefficients(scaling.input_offset)[0].any(axis=0)
        scaling = scaling._replace(term_scale=np.where(is_used, scaling.term_scale, 1.0))
    solution = solution._replace(gram_statistics=None, penalty_scaling=scaling)
    return record | {"solution": encode_solution(solution)}


def _decode_accumulator(reader: RecordReader, terms: TermSet, target_count: int) -> GramAccumulator:
    statistics = reader.read_optional(
        "gram_statistics", decode_gram_statistics, terms, target_count
    )
    return GramAccumulator(terms, statistics)


def decode_model_state(reader: RecordReader) -> ModelState:
    schema = decode_input_schema(reader.read_record("inputs"))
    target_schema = decode_target_schema(reader.read_record("targets"))
    problem = decode_problem(reader.read_record("problem"), schema.column_count)
    dimensions = (problem.terms, target_schema.column_count)
    solution = reader.read_optional("solution", decode_solution, *dimensions)
    accumulator = reader.read_optional("accumulator", _decode_accumulator, *dimensions)
    if solution is None and accumulator is None:
        reader.reject("solution", "be present, as there is no accumulator to solve")
    optional_values: dict[str, Any] = {
        field.attribute: reader.read_optional(field.key, field.decode, *dimensions)
        for field in OPTIONAL_FIELDS
    }
    return ModelState(
        schema=schema,
        target_schema=target_schema,
        problem=problem,
        solution=solution or DeferredSolution(),
        accumulator=accumulator,
        is_streamed=reader.has("is_streamed") and reader.read_bool("is_streamed"),
        **optional_values,
    )
