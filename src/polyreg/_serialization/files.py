"""A saved file: the class, parameters, settings and state of a model, with a checksum."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from .._utils.validation import check_bool
from . import format_1
from .json_codec import decode_value, encode_as_repr, encode_value, parse_json_float
from .record_reader import InvalidRecordError, Record, RecordReader
from .states import decode_settings, decode_state, encode_settings, encode_state
from .versions import FORMAT_NAME, FORMAT_VERSION, read_format_version

# What parsing and decoding raise on text that `serialize_model` did not write.
_DECODING_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)


def _to_canonical_json(document: Record) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode("ascii")


def serialize_model(model: Any, include_statistics: bool | None) -> bytes:
    """Return the content of the file for `model`."""
    if include_statistics is not None:
        include_statistics = check_bool("include_statistics", include_statistics)
    class_name = type(model).__name__
    document = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "class": class_name,
        "parameters": encode_value(model.get_params(), encode_as_repr),
        "settings": encode_value(encode_settings(vars(model))),
        "state": encode_value(encode_state(model._state, include_statistics)),
    }
    content = _to_canonical_json(document)
    checksum = hashlib.sha256(content).hexdigest().encode("ascii")
    return b'{"checksum":"%s",%s\n' % (checksum, content[1:])


def deserialize_model(content: bytes, get_class: Callable[[str], Any]) -> Any:
    """Return the model in the file `content`. Raise ValueError if it is not a valid one.

    `get_class` returns the public class of a name, or None.
    """
    try:
        document = json.loads(content, parse_float=parse_json_float)
    except _DECODING_ERRORS as error:
        raise ValueError(f"it is damaged: it is not valid JSON ({error})") from error
    version = read_format_version(document)
    try:
        if version == 1:
            return _build_model(format_1.migrate_file(content), get_class)
        checksum = document.pop("checksum", None)
        if checksum != hashlib.sha256(_to_canonical_json(document)).hexdigest():
            raise InvalidRecordError("the content does not match its checksum")
        return _build_model(decode_value(document), get_class)
    except _DECODING_ERRORS as error:
        reason = str(error) if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"it is damaged: {reason}") from error


def _build_model(document: Record, get_class: Callable[[str], Any]) -> Any:
    reader = RecordReader(document, "file")
    class_name = reader.read_string("class")
    model_class = get_class(class_name)
    if model_class is None:
        reader.reject("class", f"name a class of this polyreg, not {class_name!r}")
    model = model_class(**reader.get_unchecked("parameters"))
    vars(model).update(decode_settings(reader.read_record("settings")))
    model._state = decode_state(reader.get_unchecked("state"), class_name)
    return model
