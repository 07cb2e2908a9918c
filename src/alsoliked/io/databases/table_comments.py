"""The comment by which a table of results is known as one that alsoliked made."""

from hashlib import sha256

_START = "Written by alsoliked as "


def mark(name: str) -> str:
    """The comment to put on the table `name`. It depends on the name, so a renamed copy is never replaced."""
    return _START + sha256(name.encode()).hexdigest()[:12]


def holds_results(comment: str) -> bool:
    """Whether the table with this comment was made by alsoliked, under whatever name."""
    return _START in comment
