"""The pickle state of a model: its attributes, with the fitted state as a versioned record.

The record is that of a saved file with all statistics, except that arrays and labels stay Python
objects. So a pickle names no private class.
"""

from typing import Any

from . import format_1
from .record_reader import RecordReader
from .states import SETTING_ATTRIBUTES, decode_settings, decode_state, encode_settings, encode_state
from .versions import FORMAT_NAME, FORMAT_VERSION, read_format_version

DOCUMENT_KEY = "_polyreg"
_INTERNAL_ATTRIBUTES = ("_state", *SETTING_ATTRIBUTES)


def encode_pickle_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the pickle state for `attributes`, the `vars` of a model."""
    pickle_state = {
        name: value for name, value in attributes.items() if name not in _INTERNAL_ATTRIBUTES
    }
    pickle_state[DOCUMENT_KEY] = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "settings": encode_settings(attributes),
        "state": encode_state(attributes.get("_state"), include_statistics=True),
    }
    return pickle_state


def decode_pickle_state(pickle_state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of the model that has this pickle state, of any format version."""
    if DOCUMENT_KEY in pickle_state:
        attributes = dict(pickle_state)
        document = attributes.pop(DOCUMENT_KEY)
        try:
            read_format_version(document)
        except ValueError as error:
            raise ValueError(f"cannot unpickle this model: {error}") from None
    else:
        attributes, document = format_1.migrate_pickle_state(pickle_state)
    attributes |= decode_settings(RecordReader(document["settings"], "settings"))
    if document["state"] is not None:
        attributes["_state"] = decode_state(document["state"])
    return attributes
