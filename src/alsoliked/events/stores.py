"""Opening an event log wherever it is: in a SQLite file, or in a PostgreSQL database.

Every model that is loaded comes this way, so a store's code is imported only when it is needed.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alsoliked.addresses import Address
from alsoliked.errors import AlsoLikedError
from alsoliked.permissions import Permissions

if TYPE_CHECKING:
    from alsoliked.events.sql_log import SqlLog

Location = Path | Address
"""A SQLite file, or a PostgreSQL database. As text, it shows no password."""
Named = str | os.PathLike[str] | Address
"""A location as a user may give it."""

_REMEMBERED_SETTINGS = {
    *("host", "hostaddr", "port", "dbname", "user", "service", "options", "application_name"),
    *("connect_timeout", "target_session_attrs", "load_balance_hosts", "krbsrvname", "gssencmode"),
    *("sslmode", "sslnegotiation", "sslsni", "ssl_min_protocol_version"),
    *("channel_binding", "require_auth", "requirepeer"),
}
"""The settings of libpq's that are taken from a model's file. None of them names a file."""

_opened: dict[str, Address] = {}
"""The addresses that this process has opened, with their passwords, by the text that a model keeps."""


def location_of(given: Named) -> Location:
    """The location that a user has named."""
    if (address := Address.parse(given)) is None:
        return Path(os.path.expanduser(str(given)))  # noqa: PTH111 - Path's own raises for an unknown ~name
    if address.system == "mysql":
        raise AlsoLikedError(f"events cannot be kept in {address.name}; use PostgreSQL, or a SQLite file")
    return address.path or replace(address, table=None)


def remembered(text: str) -> Location:
    """The location that a model has remembered. It may be a stranger's.

    So its settings name no local file, and its server must not ask for the password itself.
    An address that this process has opened already is used as it was then, password and all.
    """
    if isinstance(location := location_of(text), Path):
        return location
    settings = {name: value for name, value in location.settings.items() if name in _REMEMBERED_SETTINGS}
    if "sslrootcert" in location.settings and settings.get("sslmode") != "verify-full":
        # The server's certificate must still be checked, now against the authority that libpq finds.
        settings["sslmode"] = "verify-ca" if "sslmode" in settings else "verify-full"
    if settings.get("require_auth") != "scram-sha-256":
        settings["require_auth"] = "!password"
    return _opened.get(str(location)) or replace(location, settings=settings)


def distinct(locations: Iterable[Location]) -> list[Location]:
    """Each of `locations` once, as it was first spelt."""
    found: dict[object, Location] = {}
    for location in locations:
        found.setdefault(_place(location), location)
    return list(found.values())


def is_among(location: Location, others: Iterable[Named]) -> bool:
    """Whether one of `others` names the same place. Two names of one host pass for two places."""
    return any(_place(location) == _place(location_of(other)) for other in others)


def open_log(location: Location, *, private_like: Path | Permissions | None = None) -> "SqlLog":
    """Open an event log for reading and writing. The caller closes it.

    Args:
        location: Where it is.
        private_like: Makes the log if there is none. A file is then no more readable than this file,
            or than these permissions allow.
    """
    if isinstance(location, Path):
        return _store(location).open_log(location, private_like=private_like)  # type: ignore[no-any-return]
    log: SqlLog = _store(location).open_log(location, may_create=private_like is not None)
    _note_opened(location)
    return log


@contextmanager
def open_for_reading(location: Location) -> Iterator["SqlLog"]:
    """An event log as it is at this moment. Nothing is written, and no writer is held up."""
    with _store(location).open_for_reading(location) as log:
        _note_opened(location)
        yield log


def is_event_database(location: Location) -> bool:
    """Whether there is an event log at `location`, and not nothing or something else."""
    return bool(_store(location).is_event_database(location))


def exists(location: Location) -> bool:
    """Whether the file is there, or the database has a log. One that cannot be reached is an error."""
    if isinstance(location, Path):
        return os.path.exists(location)  # noqa: PTH110 - Path's own raises in a folder that we may not enter
    return is_event_database(location)


def _note_opened(location: Location) -> None:
    if isinstance(location, Address):
        _opened[str(location)] = location


def _place(location: Location) -> object:
    """What tells one location from another. Of an address's settings, `options` may choose a schema."""
    if isinstance(location, Path):
        return location.resolve()
    settings = {"port": "5432"} | {name: str(value) for name, value in location.for_libpq().items()}
    return tuple(settings.get(name) for name in ("service", "host", "hostaddr", "port", "dbname", "options"))


def _store(location: Location) -> Any:
    """The module that keeps logs in this kind of location."""
    if isinstance(location, Path):
        return import_module("alsoliked.events.sqlite")
    try:
        return import_module("alsoliked.events.postgresql")
    except ImportError:
        raise location.missing_driver() from None
