"""The errors that users are meant to read, and help with wording them."""

from collections.abc import Iterable
from difflib import get_close_matches


class AlsoLikedError(ValueError):
    """Bad input. The message is one line that says what is wrong, where, and what to do."""


class NotFoundError(AlsoLikedError):
    """A user, item or title that the model does not know."""


def closest(name: str, choices: Iterable[str], limit: int = 3, cutoff: float = 0.6) -> list[str]:
    """The choices that look most like `name`, whatever their letter case."""
    by_folded = {choice.casefold(): choice for choice in choices}
    return [by_folded[match] for match in get_close_matches(name.casefold(), by_folded, limit, cutoff)]


def unknown(kind: str, name: object, choices: Iterable[str]) -> AlsoLikedError:
    """An error that names what was not understood, and the nearest valid choices."""
    valid = list(choices)
    if near := closest(str(name), valid):
        return AlsoLikedError(f"unknown {kind} {name!r}; did you mean {' or '.join(near)}?")
    if not valid:
        return AlsoLikedError(f"unknown {kind} {name!r}; there are none to choose from")
    listed = ", ".join(valid[:20]) + (", ..." if len(valid) > 20 else "")
    return AlsoLikedError(f"unknown {kind} {name!r}; choose from {listed}")
