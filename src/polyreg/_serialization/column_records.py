"""The records that models and transformers share: schemas, terms and column statistics."""

import numpy as np

from .. import _kernels
from .._basis.terms import MAX_DEGREE, TERM_FAMILIES, TermSet, make_terms
from .._data.column_statistics import DATA_COLUMNS, ColumnStatistics
from .._data.column_types import COLUMN_KINDS, ColumnType, ColumnTypes
from .._data.columns import ColumnLabels, InputSchema, TargetSchema
from .._data.normalization import Normalization
from .._solvers.problem import PenaltyScaling
from .._utils.tolerances import MAX_TOTAL_WEIGHT
from .json_codec import MAX_EXACT_INTEGER
from .record_reader import Record, RecordReader

# The stored order of the rows, which does not depend on the kernels' order.
NORMALIZATION_ROWS = [_kernels.ORIGIN, _kernels.SCALE, _kernels.CENTER, _kernels.SPREAD]
MOMENT_ROWS = [_kernels.WEIGHTED_SUM, _kernels.WEIGHTED_SQUARES]
RANGE_ROWS = [_kernels.MINIMUM, _kernels.MAXIMUM]


def _decode_labels(reader: RecordReader, column_count: int) -> ColumnLabels:
    if not reader.has("labels"):
        return None
    labels = tuple(reader.read_list("labels", column_count))
    if not all(isinstance(label, str | int | float) for label in labels):
        reader.reject("labels", "hold only strings and numbers")
    return labels


def encode_column_type(column_type: ColumnType) -> Record:
    return {
        "kind": column_type.kind,
        "unit": column_type.unit,
        "epsilon": column_type.epsilon,
        "is_integer": column_type.is_integer,
    }


def decode_column_type(reader: RecordReader) -> ColumnType:
    kind = reader.read_option("kind", COLUMN_KINDS)
    return ColumnType(
        kind=kind,
        unit=reader.read_string("unit") if kind == "quantity" else None,
        epsilon=reader.read_float("epsilon", 0, 1),
        is_integer=reader.read_bool("is_integer"),
    )


def _decode_column_types(reader: RecordReader, column_count: int) -> ColumnTypes | None:
    if not reader.has("column_types"):
        return None
    column_types = tuple(map(decode_column_type, reader.read_records("column_types")))
    if len(column_types) not in (1, column_count):
        reader.reject("column_types", f"have 1 or {column_count} items, not {len(column_types)}")
    return column_types


def encode_input_schema(schema: InputSchema | TargetSchema) -> Record:
    column_types = schema.column_types
    if column_types is not None and len(set(column_types)) == 1:
        column_types = column_types[:1]
    return {
        "column_count": schema.column_count,
        "labels": None if schema.labels is None else list(schema.labels),
        "column_types": column_types and list(map(encode_column_type, column_types)),
    }


def decode_input_schema(reader: RecordReader) -> InputSchema:
    column_count = reader.read_integer("column_count", 1)
    return InputSchema(
        column_count=column_count,
        labels=_decode_labels(reader, column_count),
        column_types=_decode_column_types(reader, column_count),
    )


def encode_target_schema(schema: TargetSchema) -> Record:
    return encode_input_schema(schema) | {"is_1d": schema.is_1d}


def decode_target_schema(reader: RecordReader) -> TargetSchema:
    column_count = reader.read_integer("column_count", 1)
    is_1d = reader.read_bool("is_1d")
    if is_1d and column_count != 1:
        reader.reject("is_1d", f"be false for {column_count} columns")
    return TargetSchema(
        column_count=column_count,
        is_1d=is_1d,
        labels=_decode_labels(reader, column_count),
        column_types=_decode_column_types(reader, column_count),
    )


def encode_terms(terms: TermSet) -> Record:
    return {
        "family": terms.family,
        "degree": terms.degree,
        "powers": None if terms.family else terms.compute_powers().astype(np.uint8),
        "has_intercept": terms.has_intercept,
    }


def decode_terms(reader: RecordReader, input_count: int) -> TermSet:
    """Rebuild the terms. `make_terms` applies the same checks and limits as in a fit."""
    family = reader.read_option("family", (*TERM_FAMILIES, None))
    return make_terms(
        input_count,
        reader.read_integer("degree", 0, MAX_DEGREE),
        family or reader.read_array("powers", (None, input_count), dtype=np.uint8),
        reader.read_bool("has_intercept"),
    )


def encode_normalization(normalization: Normalization) -> Record:
    return {"normalization": normalization.array[NORMALIZATION_ROWS]}


def decode_normalization(
    reader: RecordReader, input_count: int, target_count: int
) -> Normalization:
    """Read the field "normalization" of a record."""
    shape = (len(NORMALIZATION_ROWS), input_count + target_count)
    rows = reader.read_array("normalization", shape, allow="infinity")
    origin, scale, center, spread = rows
    if not np.isfinite(origin).all() or not (np.frexp(scale)[0] == 0.5).all():
        reader.reject("normalization", "have finite origins, and scales that are powers of two")
    return Normalization.from_rows(
        origin=origin, scale=scale, center=center, spread=spread, input_count=input_count
    )


def encode_column_statistics(statistics: ColumnStatistics) -> Record:
    return encode_normalization(statistics.normalization) | {
        "moments": statistics.column_sums[MOMENT_ROWS, DATA_COLUMNS],
        "range": statistics.column_sums[RANGE_ROWS, DATA_COLUMNS],
        "row_count": statistics.row_count,
        "total_weight": statistics.total_weight,
        "log_weight_sum": statistics.log_weight_sum,
        "weight_range": np.array(statistics.weight_range),
        "rounding_errors": statistics.normalization.rounding_error,
    }


def decode_column_statistics(
    reader: RecordReader, input_count: int, target_count: int
) -> ColumnStatistics:
    normalization = decode_normalization(reader, input_count, target_count)
    column_count = normalization.column_count
    value_range = reader.read_array("range", (len(RANGE_ROWS), column_count))
    if (value_range[0] > value_range[1]).any():
        reader.reject("range", "have no minimum above its maximum")
    total_weight = reader.read_float("total_weight", 0, MAX_TOTAL_WEIGHT * MAX_EXACT_INTEGER)
    if total_weight == 0:
        reader.reject("total_weight", "be positive")
    row_count = reader.read_integer("row_count", 1, MAX_EXACT_INTEGER)
    sums = np.zeros((len(MOMENT_ROWS + RANGE_ROWS), column_count + _kernels.WEIGHT_COLUMN_COUNT))
    sums[MOMENT_ROWS, DATA_COLUMNS] = reader.read_array("moments", (len(MOMENT_ROWS), column_count))
    sums[RANGE_ROWS, DATA_COLUMNS] = value_range
    sums[_kernels.WEIGHTED_SUM, _kernels.TOTAL_WEIGHT_COLUMN] = total_weight
    sums[_kernels.WEIGHTED_SQUARES, _kernels.TOTAL_WEIGHT_COLUMN] = row_count
    sums[_kernels.WEIGHTED_SUM, _kernels.LOG_WEIGHT_COLUMN] = reader.read_float("log_weight_sum")
    if reader.has("weight_range"):
        weight_range = reader.read_array("weight_range", (len(RANGE_ROWS),), minimum=0)
        sums[RANGE_ROWS, _kernels.TOTAL_WEIGHT_COLUMN] = weight_range
    if reader.has("rounding_errors"):
        errors = reader.read_array("rounding_errors", (column_count,), minimum=0)
        normalization = normalization.replace(rounding_error=errors)
    return ColumnStatistics(normalization, sums)


def encode_penalty_scaling(scaling: PenaltyScaling) -> Record:
    return {
        "input_offset": scaling.input_offset,
        "input_scale": scaling.input_scale,
        "term_scale": scaling.term_scale,
    }


def decode_penalty_scaling(reader: RecordReader, terms: TermSet) -> PenaltyScaling:
    input_shape = (terms.input_count,)
    return PenaltyScaling(
        input_offset=reader.read_array("input_offset", input_shape),
        input_scale=reader.read_array("input_scale", input_shape, allow="infinity", minimum=0),
        # A product of scales may overflow or underflow, and the two together give NaN.
        term_scale=reader.read_array("term_scale", (terms.column_count,), allow="nan", minimum=0),
    )
