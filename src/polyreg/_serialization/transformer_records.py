"""The records of the transformers' states. They hold no statistics that could be left out."""

import numpy as np

from .._basis.terms import MAX_DEGREE
from .._results.transformer_state import AffineMap, FeatureExpansionState, ScalerState
from .column_records import (
    decode_column_statistics,
    decode_input_schema,
    decode_terms,
    encode_column_statistics,
    encode_input_schema,
    encode_terms,
)
from .record_reader import Record, RecordReader


def encode_feature_expansion_state(
    state: FeatureExpansionState, include_statistics: bool | None
) -> Record:
    return {
        "inputs": encode_input_schema(state.schema),
        "terms": encode_terms(state.terms),
        "min_degree": state.min_degree,
    }


def decode_feature_expansion_state(reader: RecordReader) -> FeatureExpansionState:
    schema = decode_input_schema(reader.read_record("inputs"))
    terms = decode_terms(reader.read_record("terms"), schema.column_count)
    # Without the constant, at least one term must remain to be output.
    max_degree = MAX_DEGREE if terms.has_intercept else terms.degree
    if terms.coefficient_count == 0:
        reader.reject("terms", "have at least one term")
    min_degree = reader.read_integer("min_degree", 0, max_degree)
    return FeatureExpansionState(schema=schema, terms=terms, min_degree=min_degree)


def encode_scaler_state(state: ScalerState, include_statistics: bool | None) -> Record:
    return {
        "inputs": encode_input_schema(state.schema),
        "column_statistics": encode_column_statistics(state.column_statistics),
        "input_offset": state.affine_map.input_offset,
        "input_scale": state.affine_map.input_scale,
        "output_scale": state.affine_map.output_scale,
        "output_offset": state.affine_map.output_offset,
    }


def decode_scaler_state(reader: RecordReader) -> ScalerState:
    schema = decode_input_schema(reader.read_record("inputs"))
    shape = (schema.column_count,)
    min_scale = float(np.finfo(np.float64).smallest_subnormal)
    return ScalerState(
        schema=schema,
        column_statistics=decode_column_statistics(
            reader.read_record("column_statistics"), schema.column_count, target_count=0
        ),
        affine_map=AffineMap(
            input_offset=reader.read_array("input_offset", shape),
            input_scale=reader.read_array(
                "input_scale", shape, allow="infinity", minimum=min_scale
            ),
            output_scale=reader.read_array(
                "output_scale", shape, allow="infinity", minimum=min_scale
            ),
            output_offset=reader.read_array("output_offset", shape),
        ),
    )
