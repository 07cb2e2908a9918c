"""Opening an event log wherever it is: in a SQLite file, or in a PostgreSQL database."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from alsoliked.addresses import Address
from alsoliked.errors import AlsoLikedError
from alsoliked.events import sqlite
from alsoliked.events.log import EventLog
from alsoliked.permissions import Permissions

Location = Path | Address
"""A SQLite file, or a PostgreSQL database. As text, it shows no password."""


def location_of(given: str | os.PathLike[str] | Address) -> Location:
    """The location that a user has named, by a path or by an address."""
    address = given if isinstance(given, Address) else Address.parse(given)
    if address is None:
        return Path(str(given)).expanduser()
    if address.system == "mysql":
        raise AlsoLikedError(f"events cannot be kept in {address.name}; use PostgreSQL, or a SQLite file")
    return address.path or address


def open_log(location: Location, *, private_like: Path | Permissions | None = None) -> EventLog:
    """Open an event log for reading and writing. The caller closes it.

    Args:
        location: Where it is.
        private_like: Makes the log if there is none. A file is then no more readable than this file,
            or than these permissions allow.
    """
    if isinstance(location, Path):
        return sqlite.open_log(location, private_like=private_like)
    return _postgresql(location).open_log(location, may_create=private_like is not None)  # type: ignore[no-any-return]


def open_for_reading(location: Location) -> AbstractContextManager[EventLog]:
    """An event log as it is at this moment. Nothing is written, and no writer is held up."""
    if isinstance(location, Path):
        return sqlite.open_for_reading(location)
    return _postgresql(location).open_for_reading(location)  # type: ignore[no-any-return]


def is_event_database(location: Location) -> bool:
    """Whether there is an event log at `location`, and not nothing or something else."""
    if isinstance(location, Path):
        return sqlite.is_event_database(location)
    return bool(_postgresql(location).has_log(location))


def _postgresql(address: Address) -> Any:
    try:
        from alsoliked.events import postgresql
    except ImportError:
        raise address.missing_driver() from None
    return postgresql
