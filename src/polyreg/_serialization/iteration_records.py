"""The record of a robust, quantile or logistic fit's iterations."""

from .._basis.terms import TermSet
from .._solvers.iteration_record import ROBUST_LOSS_NAMES, IterationRecord, RobustScale
from .record_reader import Record, RecordReader


def encode_iteration_record(record: IterationRecord) -> Record:
    encoded: Record = {
        "iteration_count": record.iteration_count,
        "mean_predictions": record.mean_predictions,
    }
    if record.robust_scale is not None:
        encoded["loss"] = record.robust_scale.loss_name
        encoded["threshold"] = record.robust_scale.threshold
        encoded["scale"] = record.robust_scale.scale
    return encoded


def decode_iteration_record(
    reader: RecordReader, terms: TermSet, target_count: int
) -> IterationRecord:
    mean_predictions = None
    if reader.has("mean_predictions"):
        mean_predictions = reader.read_array("mean_predictions", (target_count,))
    robust_scale = None
    if reader.has("loss"):
        robust_scale = RobustScale(
            loss_name=reader.read_option("loss", ROBUST_LOSS_NAMES),
            threshold=reader.read_float("threshold", 0),
            scale=reader.read_float("scale", 0),
        )
    return IterationRecord(reader.read_integer("iteration_count"), mean_predictions, robust_scale)
