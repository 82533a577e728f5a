"""The record of the state from which stochastic gradient descent resumes."""

import math

import numpy as np

from .._basis.terms import TermSet
from .._solvers.sgd_state import SGDState
from .column_records import (
    decode_column_statistics,
    decode_normalization,
    decode_penalty_scaling,
    encode_column_statistics,
    encode_normalization,
    encode_penalty_scaling,
)
from .record_reader import Record, RecordReader


def encode_sgd_state(state: SGDState) -> Record:
    return encode_normalization(state.normalization) | {
        "column_statistics": encode_column_statistics(state.column_statistics),
        "penalty_scaling": encode_penalty_scaling(state.penalty_scaling),
        "term_weight": float(state.term_weight),
        "term_mean": state.term_mean,
        "term_scatter": state.term_scatter,
        "term_offset": state.term_offset,
        "term_scale": state.term_scale,
        "coefficients": state.coefficients,
        "average_coefficients": state.average_coefficients,
        "applied_l1": state.applied_l1,
        "step_count": float(state.step_count),
        "averaged_step_count": float(state.averaged_step_count),
        "cumulative_step_size": float(state.cumulative_step_size),
        "seed": state.seed,
        "loss_curve": np.array(state.loss_curve, np.float64),
        "epsilon": float(state.epsilon),
        "residual_scale": float(state.residual_scale),
        "gram_matrix": state.gram_matrix,
        "mean_prediction": state.mean_prediction,
    }


def decode_sgd_state(reader: RecordReader, terms: TermSet, target_count: int) -> SGDState:
    if target_count != 1:
        reader.reject("coefficients", f"be for 1 target, not {target_count}")
    shape = (terms.column_count,)
    return SGDState(
        column_statistics=decode_column_statistics(
            reader.read_record("column_statistics"), terms.input_count, target_count
        ),
        normalization=decode_normalization(reader, terms.input_count, target_count),
        penalty_scaling=decode_penalty_scaling(reader.read_record("penalty_scaling"), terms),
        term_weight=reader.read_float("term_weight", 0),
        term_mean=reader.read_array("term_mean", shape),
        term_scatter=reader.read_array("term_scatter", shape, allow="nan", minimum=0),
        term_offset=reader.read_array("term_offset", shape),
        term_scale=reader.read_array("term_scale", shape, allow="infinity", minimum=0),
        coefficients=reader.read_array("coefficients", shape),
        average_coefficients=reader.read_array("average_coefficients", shape),
        applied_l1=reader.read_array("applied_l1", shape),
        step_count=reader.read_float("step_count", 0),
        averaged_step_count=reader.read_float("averaged_step_count", 0),
        cumulative_step_size=reader.read_float("cumulative_step_size", 0),
        seed=reader.read_integer("seed", 0, math.inf),
        loss_curve=tuple(reader.read_array("loss_curve", (None,), allow="infinity").tolist()),
        epsilon=reader.read_float("epsilon", 0),
        residual_scale=reader.read_float("residual_scale", 0)
        if reader.has("residual_scale")
        else 0.0,
        gram_matrix=reader.read_array("gram_matrix", shape * 2)
        if reader.has("gram_matrix")
        else None,
        mean_prediction=reader.read_float("mean_prediction")
        if reader.has("mean_prediction")
        else None,
    )
