"""The records of results that only some models have: classes, searches and standard errors."""

import numpy as np

from .._basis.terms import MAX_DEGREE, TermSet
from .._model_selection.search_results import SearchResults
from .._results.inference_record import Aliases, CodedEffects, InferenceRecord
from .._utils.arrays import Array
from .record_reader import Record, RecordReader


def encode_classes(classes: Array) -> Record:
    return {"labels": classes}


def decode_classes(reader: RecordReader, terms: TermSet, target_count: int) -> Array:
    """Two classes share one polynomial; more have one each."""
    classes = reader.get_unchecked("labels")
    class_count = 2 if target_count == 1 else target_count
    if not isinstance(classes, np.ndarray) or classes.shape != (class_count,):
        reader.reject("labels", f"be an array of {class_count} labels")
    return np.array(classes)


def encode_search_results(results: SearchResults) -> Record:
    return {
        "degrees": results.degrees.astype(np.int64),
        "alphas": results.alphas,
        "errors": results.errors,
    }


def decode_search_results(reader: RecordReader, terms: TermSet, target_count: int) -> SearchResults:
    degrees = reader.read_array("degrees", (None,), dtype=np.int64, minimum=0, maximum=MAX_DEGREE)
    errors = reader.read_array("errors", (len(degrees), None), allow="infinity")
    if errors.size == 0:
        reader.reject("errors", "have at least one candidate and one split")
    alphas = reader.read_array("alphas", degrees.shape, allow="infinity", minimum=0)
    return SearchResults(degrees=degrees, alphas=alphas, errors=errors)


def encode_inference_record(record: InferenceRecord) -> Record:
    encoded: Record = {
        "stderr": record.stderr,
        "aliases": _encode_aliases(record.aliases),
        "spans_constant": record.spans_constant,
    }
    if record.coded_effects is not None:
        encoded["coded"] = {
            "estimates": record.coded_effects.estimates,
            "stderr": record.coded_effects.stderr,
            "aliases": _encode_aliases(record.coded_effects.aliases),
        }
    return encoded


def decode_inference_record(
    reader: RecordReader, terms: TermSet, target_count: int
) -> InferenceRecord:
    shape = (target_count, terms.column_count)
    return InferenceRecord(
        stderr=reader.read_array("stderr", shape, allow="nan", minimum=0),
        aliases=_decode_aliases(reader, terms),
        coded_effects=reader.read_optional("coded", _decode_coded_effects, terms, shape),
        spans_constant=reader.read_bool("spans_constant"),
    )


def _decode_coded_effects(
    reader: RecordReader, terms: TermSet, shape: tuple[int, int]
) -> CodedEffects:
    return CodedEffects(
        estimates=reader.read_array("estimates", shape, allow="nan"),
        stderr=reader.read_array("stderr", shape, allow="nan", minimum=0),
        aliases=_decode_aliases(reader, terms),
    )


def _encode_aliases(aliases: Aliases) -> list[list[int]]:
    """Return a list for each dependent column: its index, followed by those of its aliases."""
    return [[column, *columns] for column, columns in aliases.items()]


def _decode_aliases(reader: RecordReader, terms: TermSet) -> Aliases:
    entries = reader.read_list("aliases")
    for entry in entries:
        is_list = type(entry) is list and len(entry) > 0
        if not is_list or not all(
            type(column) is int and 0 <= column < terms.coefficient_count for column in entry
        ):
            reader.reject("aliases", f"be lists of column indices below {terms.coefficient_count}")
    return {entry[0]: entry[1:] for entry in entries}
