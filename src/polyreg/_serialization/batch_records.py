"""The record of a batch of fits."""

import math

import numpy as np

from .. import _kernels
from .._basis.terms import TermSet
from .._results.batch_state import AxisLayout, BatchLayout, BatchState, GroupLayout, RollingLayout
from .._results.state import ModelState
from .._solvers.batch_results import BatchResults
from .._solvers.batched import MAX_BATCH_COLUMN_COUNT, get_moment_layout
from .._utils.arrays import Array
from .column_records import (
    decode_input_schema,
    decode_target_schema,
    decode_terms,
    encode_input_schema,
    encode_target_schema,
    encode_terms,
)
from .model_records import decode_model_state, encode_model_state
from .record_reader import Record, RecordReader

# Each of these has a row for each input, and then one for the target.
COLUMN_SUM_ROWS = {
    "weighted_sums": _kernels.WEIGHTED_SUM,
    "weighted_squares": _kernels.WEIGHTED_SQUARES,
    "minima": _kernels.MINIMUM,
    "maxima": _kernels.MAXIMUM,
}


def encode_batch_state(state: BatchState, include_statistics: bool | None) -> Record:
    """Return the record of a batch. The moments are stored only with `include_statistics`."""
    state = state.to_c_order()
    results = state.results
    return {
        "layout": _encode_layout(state.layout),
        "inputs": encode_input_schema(state.schema),
        "targets": encode_target_schema(state.target_schema),
        "terms": encode_terms(state.terms),
        "alpha": state.alpha,
        "sample_counts": results.sample_counts,
        "ranks": results.ranks,
        "residual_std": results.residual_std,
        "r2": results.r2,
        "log_weight_sums": results.log_weight_sums,
        **{
            key: np.vstack([results.input_sums[row], results.target_sums[row]])
            for key, row in COLUMN_SUM_ROWS.items()
        },
        "total_weights": results.total_weights,
        "coefficients": results.coefficients,
        "raw_coefficients": results.raw_coefficients,
        "stderr": results.stderr,
        "moments": results.moments if include_statistics else None,
        "general_fits": [
            {"index": index, "model": encode_model_state(model_state, include_statistics)}
            for index, model_state in state.general_fits.items()
        ],
    }


def decode_batch_state(reader: RecordReader) -> BatchState:
    """The inverse of `encode_batch_state`."""
    layout = _decode_layout(reader.read_record("layout"))
    schema = decode_input_schema(reader.read_record("inputs"))
    if schema.column_count != 1 and not isinstance(layout, GroupLayout):
        reader.reject("inputs", "have one column")
    terms = decode_terms(reader.read_record("terms"), schema.column_count)
    fit_count = math.prod(layout.shape)
    return BatchState(
        layout=layout,
        schema=schema,
        target_schema=decode_target_schema(reader.read_record("targets")),
        terms=terms,
        alpha=reader.read_float("alpha", minimum=0),
        results=_decode_results(reader, terms, fit_count),
        general_fits=_decode_general_fits(reader, terms, fit_count),
    )


def _encode_layout(layout: BatchLayout) -> Record:
    if isinstance(layout, AxisLayout):
        return {"kind": "axis", "shape": np.array(layout.shape, np.int64), "axis": layout.axis}
    if isinstance(layout, GroupLayout):
        return {"kind": "groups", "labels": layout.labels}
    return {"kind": "rolling", "inputs": layout.inputs}


def _decode_layout(reader: RecordReader) -> BatchLayout:
    kind = reader.read_option("kind", ("axis", "groups", "rolling"))
    if kind == "axis":
        shape = tuple(reader.read_array("shape", (None,), dtype=np.int64, minimum=0).tolist())
        axis = reader.read_integer("axis", maximum=len(shape))
        return AxisLayout(shape, axis, axis_order=tuple(range(len(shape))))
    if kind == "groups":
        labels = reader.get_unchecked("labels")
        if not isinstance(labels, np.ndarray) or labels.ndim != 1:
            reader.reject("labels", "be a 1-D array")
        return GroupLayout(labels)
    inputs = reader.read_array("inputs", (None, None), allow="nan")
    if len(inputs) not in (1, 2):
        reader.reject("inputs", "have one or two planes")
    return RollingLayout(inputs)


def _decode_results(reader: RecordReader, terms: TermSet, fit_count: int) -> BatchResults:
    def read_values(key: str, *leading_shape: int) -> Array:
        return reader.read_array(key, (*leading_shape, fit_count), allow="nan")

    sample_counts = reader.read_array("sample_counts", (fit_count,), minimum=0)
    ranks = reader.read_array("ranks", (fit_count,), minimum=0, maximum=terms.coefficient_count)
    sum_keys = sorted(COLUMN_SUM_ROWS, key=COLUMN_SUM_ROWS.__getitem__)
    column_sums = np.stack([read_values(key, terms.input_count + 1) for key in sum_keys])
    moments = None
    if reader.has("moments"):
        if terms.column_count > MAX_BATCH_COLUMN_COUNT:
            reader.reject("moments", f"be null past {MAX_BATCH_COLUMN_COUNT} terms")
        moments = read_values("moments", get_moment_layout(terms).tree.column_count)
    return BatchResults(
        ranks=ranks,
        residual_std=read_values("residual_std"),
        r2=read_values("r2"),
        target_sums=column_sums[:, -1],
        coefficients=read_values("coefficients", terms.column_count),
        raw_coefficients=read_values("raw_coefficients", terms.column_count),
        stderr=read_values("stderr", terms.column_count),
        sample_counts=sample_counts,
        total_weights=read_values("total_weights"),
        log_weight_sums=read_values("log_weight_sums"),
        input_sums=column_sums[:, :-1],
        moments=moments,
    )


def _decode_general_fits(
    reader: RecordReader, terms: TermSet, fit_count: int
) -> dict[int, ModelState]:
    general_fits = {}
    for position, record in enumerate(reader.read_list("general_fits")):
        item = RecordReader(record, f"state.general_fits[{position}]")
        state = decode_model_state(item.read_record("model"))
        is_same_problem = (
            state.problem.terms.has_same_terms(terms)
            and state.schema.column_count == terms.input_count
            and state.target_schema.column_count == 1
        )
        if not is_same_problem:
            item.reject("model", "have the terms of the batch and one target")
        general_fits[item.read_integer("index", maximum=fit_count - 1)] = state
    return general_fits
