"""The migration of format-1 files and pickles to format-2 documents.

It only renames and regroups fields: the result goes through the same validation as any other
document. The keys and names of format 1 appear in no other module.
"""

import datetime
import hashlib
import json
import sys
from typing import Any

import numpy as np

from .. import exceptions
from .._data.columns import TargetSchema
from .._results.inference import InferenceUnavailableError
from .._results.regression_summary import RegressionSummary
from .json_codec import UnsavedParameter, decode_array
from .record_reader import InvalidRecordError, Record

# Format 1 wrote floats as JSON numbers, so a JSON tool may have changed 1.0 to 1, or 2 to 2.0.
_INTEGER_PARAMETERS = frozenset(
    ("degree", "degrees", "terms", "cv", "max_iter", "batch_size", "average", "random_state")
) | {"n_jobs"}
_INTEGER_FIELDS = frozenset(
    ("width", "inputs", "degree", "targets", "rank", "max_iter", "lowest", "seed")
) | {"start", "stop", "step", "shape"}
_SGD_ROW_KEYS = ("coefficients", "average_coefficients", "applied_l1", "term_offset", "term_scale")


def get_pickled_global(name: str) -> Any:
    """Return the current class or function for a `name` in one of the modules of format 1."""
    if name == "NoUncertainty":
        return InferenceUnavailableError
    if name == "Report":
        return _PickledSummary
    return getattr(exceptions if name in exceptions.__all__ else sys.modules["polyreg"], name)


class _PickledSummary(RegressionSummary):
    """Becomes a `RegressionSummary` when it is unpickled. The public attributes are unchanged."""

    def __setstate__(self, pickle_state: dict[str, Any]) -> None:
        attributes = vars(self)
        attributes.update({name: value for name, value in pickle_state.items() if name[0] != "_"})
        attributes["_target_schema"] = TargetSchema(
            column_count=np.size(pickle_state["r2"]), is_1d=np.ndim(pickle_state["r2"]) == 0
        )
        is_dependent = np.isnan(np.atleast_2d(self.stderr)[0])
        self.targets = list(range(self._target_schema.column_count))
        self.is_centered = self.terms[:1] == ["intercept"]
        self._term_aliases = [[] if flag else None for flag in is_dependent]  # not recorded
        self.aliases = {self.terms[index]: [] for index in np.flatnonzero(is_dependent)}
        object.__setattr__(self, "__class__", RegressionSummary)


def migrate_file(content: bytes) -> Record:
    """Verify the checksum of a format-1 file, and return its decoded format-2 document."""
    canonical = json.loads(content, parse_int=float)
    checksum = canonical.pop("checksum", None)
    if checksum != hashlib.sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest():
        raise InvalidRecordError("the content does not match its checksum")
    document = json.loads(content)
    parameters = {name: _decode_value(value) for name, value in document["params"].items()}
    for name, value in parameters.items():
        is_alpha_count = name == "alphas" and document["class"] == "PolynomialLassoCV"
        if name in _INTEGER_PARAMETERS or (is_alpha_count and type(value) is float):
            parameters[name] = _restore_integers(value)
    return {
        "class": document["class"],
        "parameters": parameters,
        "settings": _migrate_settings(document["output"], _decode_value(document["requests"])),
        "state": _migrate_state(_decode_value(document["state"])),
    }


def migrate_pickle_state(pickle_state: dict[str, Any]) -> tuple[dict[str, Any], Record]:
    """Split a format-1 pickle state into plain attributes and a format-2 document."""
    attributes = dict(pickle_state)
    settings = _migrate_settings(attributes.pop("_output", None), attributes.pop("_requests", ()))
    state = _migrate_state(_decode_value(attributes.pop("_fit")["state"]))
    return attributes, {"settings": settings, "state": state}


def _restore_integers(value: Any) -> Any:
    """Convert floats with integer values to integers, also within lists and tuples."""
    if type(value) in (list, tuple):
        return type(value)(map(_restore_integers, value))
    return int(value) if type(value) is float and value.is_integer() else value


def _decode_value(node: Any) -> Any:
    """Decode the tagged values of format 1. A record becomes a dict that keeps its key "is"."""
    if type(node) is list:
        return [_decode_value(item) for item in node]
    if type(node) is not dict:
        return node
    node = node | {key: _restore_integers(node[key]) for key in _INTEGER_FIELDS & node.keys()}
    match node["is"]:
        case "float":
            return float(node["text"])
        case "tuple":
            return tuple(_decode_value(node["items"]))
        case "dict":
            return {key: _decode_value(item) for key, item in node["items"].items()}
        case "date" | "datetime":
            return getattr(datetime, node["is"]).fromisoformat(node["text"])
        case "objects":
            return np.fromiter(_decode_value(node["items"]), object)
        case "array":
            return decode_array(node)
        case "range":
            return range(node["start"], node["stop"], node["step"])
        case "not_saved":
            return UnsavedParameter(str(node["text"]))
    return {key: _decode_value(item) for key, item in node.items()}


def _migrate_settings(output: Any, requests: Any) -> Record:
    return {"transform_output": output, "metadata_requests": list(map(list, requests))}


def _migrate_state(state: Record | None) -> Record | None:
    if state is None:
        return None
    schema = state["schema"]
    labels = None if schema["labels"] is None else list(schema["labels"])
    record: Record = {"inputs": {"column_count": schema["width"], "labels": labels}}
    if state["is"] == "fit":
        return record | _migrate_model_state(state)
    if state["is"] == "expansion":
        return record | {
            "kind": "feature_expansion",
            "terms": _migrate_terms(state["terms"]),
            "min_degree": state["lowest"],
        }
    map_keys = ("input_offset", "input_scale", "output_scale", "output_offset")
    record |= zip(map_keys, state["maps"], strict=True)
    return record | {"kind": "scaler", "column_statistics": _migrate_statistics(state["stats"])}


def _migrate_model_state(fit: Record) -> Record:
    record: Record = {
        "kind": "model",
        "targets": {"column_count": fit["targets"] or 1, "is_1d": fit["targets"] == 0},
        "problem": _migrate_problem(fit["problem"]),
        "solution": fit["solution"] and _migrate_solution(fit["solution"]),
    }
    if fit["stream"] is not None:
        summary = fit["stream"]["summary"]
        record["accumulator"] = {"gram_statistics": summary and _migrate_gram_statistics(summary)}
        record["is_streamed"] = True
    extra = fit["extra"]
    if isinstance(extra, np.ndarray):
        record["classes"] = {"labels": extra}
    elif extra is not None and extra["is"] == "search":
        record["search_results"] = extra | {"degrees": extra["degrees"].astype(np.int64)}
    elif extra is not None:
        record["sgd"] = _migrate_sgd_state(extra)
    return record


def _migrate_terms(terms: Record) -> Record:
    record = {"degree": terms["degree"], "has_intercept": terms["intercept"]}
    if isinstance(terms["terms"], str):
        return record | {"family": terms["terms"]}
    return record | {"family": None, "powers": np.clip(terms["terms"], 0, 255).astype(np.uint8)}


def _migrate_problem(problem: Record) -> Record:
    penalty = {
        "kind": "ridge" if problem["l1_ratio"] is None else "elastic_net",
        "alpha": problem["alpha"],
        "l1_ratio": problem["l1_ratio"],
        "factors": problem["penalty_factor"],
    }
    is_least_squares = problem["l1_ratio"] is None and problem["alpha"] == 0
    return problem | {
        "terms": _migrate_terms(problem["terms"]),
        "penalty": None if is_least_squares else penalty,
    }


def _migrate_statistics(stats: Record) -> Record:
    """The last two columns of a "tally" hold sums over the weights."""
    tally = stats["tally"]
    return {
        "normalization": stats["frame"],
        "moments": tally[:2, :-2],
        "range": tally[2:, :-2],
        "row_count": int(tally[1, -1]),
        "total_weight": float(tally[0, -1]),
        "log_weight_sum": float(tally[0, -2]),
    }


def _migrate_gram_statistics(summary: Record) -> Record:
    return {
        "column_statistics": _migrate_statistics(summary["stats"]),
        "upper_triangle": summary["upper"],
        "is_triangular": summary["triangular"],
    }


def _migrate_penalty_scaling(basis: Record) -> Record:
    return {
        "input_offset": basis["offset"],
        "input_scale": basis["unit"],
        "term_scale": basis["gain"],
    }


def _migrate_solution(solution: Record) -> Record:
    polynomial = solution["polynomial"]
    solver_origin, solver_coefficients = polynomial["anchor"] or (None, None)
    record = {
        "polynomial": {
            "normalization": polynomial["frame"],
            "coefficients": polynomial["coef"],
            "use_double_double": polynomial["precise"],
            "solver_origin": solver_origin,
            "solver_coefficients": solver_coefficients,
        },
        "column_statistics": _migrate_statistics(solution["stats"]),
        "method": "unrecorded",
        "gram_statistics": solution["summary"] and _migrate_gram_statistics(solution["summary"]),
        "penalty_scaling": solution["basis"] and _migrate_penalty_scaling(solution["basis"]),
    }
    if solution["rounds"] is not None:
        record["info"] = {
            "kind": "coordinate_descent",
            "iteration_counts": solution["rounds"].astype(np.int64),
            "duality_gaps": solution["gaps"],
        }
    elif solution["rank"] is not None:
        record["info"] = {
            "kind": "least_squares",
            "rank": solution["rank"],
            "residual_norms": solution["residuals"],
        }
    return record


def _migrate_sgd_state(descent: Record) -> Record:
    """The rows of "values" are padded for the kernel; the last two are derived at each call."""
    term_weights, term_mean, term_scatter = descent["moments"]
    rows = descent["values"][: len(_SGD_ROW_KEYS), : len(term_mean)]
    return dict(zip(_SGD_ROW_KEYS, rows, strict=True)) | {
        "normalization": descent["frame"],
        "column_statistics": _migrate_statistics(descent["stats"]),
        "penalty_scaling": _migrate_penalty_scaling(descent["basis"]),
        "term_weight": float(term_weights[0]),
        "term_mean": term_mean,
        "term_scatter": term_scatter,
        "step_count": descent["progress"]["steps"],
        "averaged_step_count": descent["progress"]["averaged"],
        "cumulative_step_size": descent["progress"]["travelled"],
        "seed": descent["seed"],
        "loss_curve": np.array(descent["curve"], np.float64),
        "epsilon": descent["epsilon"],
    }
