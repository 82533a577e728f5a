"""The kinds of fitted state, the classes that hold each, and the scikit-learn settings.

To store a new kind of state, write its `encode_` and `decode_` pair in a module of its own and add
it to `STATE_KINDS`. To store one more attribute of a polynomial model, see `OPTIONAL_FIELDS` in
`model_records`. List a new public class in `STORED_CLASSES`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._results.batch_state import BatchState
from .._results.state import ModelState
from .._results.transformer_state import FeatureExpansionState, ScalerState
from . import batch_records, model_records, transformer_records
from .record_reader import Record, RecordReader

SETTING_ATTRIBUTES = ("_transform_output", "_metadata_requests")


class StateKind(NamedTuple):
    """A class of fitted state, and its codec. `encode` also takes `include_statistics`."""

    state_class: type
    encode: Callable[[Any, bool | None], Record]
    decode: Callable[[RecordReader], Any]


STATE_KINDS = {
    "model": StateKind(
        ModelState, model_records.encode_model_state, model_records.decode_model_state
    ),
    "batch": StateKind(
        BatchState, batch_records.encode_batch_state, batch_records.decode_batch_state
    ),
    "feature_expansion": StateKind(
        FeatureExpansionState,
        transformer_records.encode_feature_expansion_state,
        transformer_records.decode_feature_expansion_state,
    ),
    "scaler": StateKind(
        ScalerState,
        transformer_records.encode_scaler_state,
        transformer_records.decode_scaler_state,
    ),
}


class StoredClass(NamedTuple):
    """The kind of state of a public class, and the optional records that it cannot do without."""

    state_kind: str
    required_keys: tuple[str, ...] = ()


STORED_CLASSES = {
    "MinMaxScaler": StoredClass("scaler"),
    "PolynomialBatch": StoredClass("batch"),
    "PolynomialClassifier": StoredClass("model", ("classes",)),
    "PolynomialElasticNet": StoredClass("model"),
    "PolynomialFeatures": StoredClass("feature_expansion"),
    "PolynomialLasso": StoredClass("model"),
    "PolynomialLassoCV": StoredClass("model", ("solution", "search_results")),
    "PolynomialLogistic": StoredClass("model", ("solution", "classes", "iterations")),
    "PolynomialQuantile": StoredClass("model", ("solution", "iterations")),
    "PolynomialRegression": StoredClass("model"),
    "PolynomialRidge": StoredClass("model"),
    "PolynomialRidgeCV": StoredClass("model", ("solution", "search_results")),
    "PolynomialRobust": StoredClass("model", ("solution", "iterations")),
    "PolynomialSGD": StoredClass("model", ("solution", "sgd")),
    "StandardScaler": StoredClass("scaler"),
}


def encode_state(state: Any, include_statistics: bool | None) -> Record | None:
    """Return the record of a fitted state, or None for an unfitted model."""
    if state is None:
        return None
    name = next(name for name, kind in STATE_KINDS.items() if type(state) is kind.state_class)
    return {"kind": name} | STATE_KINDS[name].encode(state, include_statistics)


def decode_state(record: Any, class_name: str | None = None) -> Any:
    """Return the state in `record`, checking that it suits the public class `class_name`."""
    if record is None:
        return None
    reader = RecordReader(record, "state")
    if class_name is not None:
        stored_class = STORED_CLASSES[class_name]
        reader.read_option("kind", [stored_class.state_kind])
        for key in stored_class.required_keys:
            reader.read_record(key)
    return STATE_KINDS[reader.read_option("kind", STATE_KINDS)].decode(reader)


def encode_settings(attributes: dict[str, Any]) -> Record:
    """Return the record of `set_output` and `set_*_request`, from the `vars` of a model."""
    requests = attributes.get("_metadata_requests", ())
    return {
        "transform_output": attributes.get("_transform_output"),
        "metadata_requests": [list(request) for request in requests],
    }


def decode_settings(reader: RecordReader) -> dict[str, Any]:
    """Return the attributes of a model for the settings that differ from their defaults."""
    attributes: dict[str, Any] = {}
    if reader.has("transform_output"):
        containers = ("default", "pandas", "polars")
        attributes["_transform_output"] = reader.read_option("transform_output", containers)
    requests = reader.read_list("metadata_requests")
    for request in requests:
        is_triple = type(request) is list and len(request) == 3
        if not is_triple or request[0] not in ("fit", "partial_fit", "score"):
            reader.reject("metadata_requests", "hold only lists [method, metadata name, alias]")
    if requests:
        attributes["_metadata_requests"] = tuple(map(tuple, requests))
    return attributes
