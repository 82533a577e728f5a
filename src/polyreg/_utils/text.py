"""Escaping of user-supplied text."""


def escape_control_characters(text: str) -> str:
    """Replace line breaks and other non-printable characters by Python escape sequences."""
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )
