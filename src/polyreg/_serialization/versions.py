"""The format version, which files and pickles share."""

from typing import Any

FORMAT_NAME = "polyreg"
FORMAT_VERSION = 2


def read_format_version(document: Any) -> int:
    """Return the format version of `document`. Raise ValueError if this release cannot read it."""
    if type(document) is not dict or document.get("format") != FORMAT_NAME:
        raise ValueError("it is not a polyreg model")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"it is damaged: {version!r} is not a format version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {version}, which is newer than this polyreg reads "
            f"({FORMAT_VERSION}): upgrade polyreg"
        )
    return version
