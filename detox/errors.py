"""The one error that every route shows to its user as it is."""

import reprlib


class InputError(ValueError):
    """Something the user can put right. The message is one line that says what and how."""


def quoted(value: object) -> str:
    """A user's value as it goes into a message: short, on one line, control characters escaped."""
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 120
    return shortener.repr(value)
