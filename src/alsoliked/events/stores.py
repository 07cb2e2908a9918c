"""Opening an event log wherever it is: in a SQLite file, or in a PostgreSQL database.

Every model that is loaded comes this way, so a store's code is imported only when it is needed.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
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

GLANCE_SECONDS = 3.0
"""How long a command waits for a database server that it can do without."""

_passwords: dict[str, str] = {}
"""Those in addresses that have worked. A model keeps its address without, and this process may reopen it."""


def location_of(given: Named) -> Location:
    """The location that a user has named, or that a model has remembered."""
    if (address := Address.parse(given)) is None:
        return Path(os.path.expanduser(str(given)))  # noqa: PTH111 - Path's own raises for an unknown ~name
    if address.system == "mysql":
        raise AlsoLikedError(f"events cannot be kept in {address.name}; use PostgreSQL, or a SQLite file")
    if address.path:
        return address.path
    # The address may come from a stranger's model, and this setting of libpq's would write to a file.
    settings = {name: value for name, value in address.settings.items() if name != "sslkeylogfile"}
    address = replace(address, table=None, settings=settings)
    return replace(address, own_password=address.own_password or _passwords.get(str(address)))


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
    _keep_password(location)
    return log


@contextmanager
def open_for_reading(location: Location) -> Iterator["SqlLog"]:
    """An event log as it is at this moment. Nothing is written, and no writer is held up."""
    with _store(location).open_for_reading(location) as log:
        _keep_password(location)
        yield log


def is_event_database(location: Location) -> bool:
    """Whether there is an event log at `location`, and not nothing or something else."""
    if isinstance(location, Path):
        return bool(_store(location).is_event_database(location))
    return bool(_store(location).has_log(location))


def exists(location: Location, *, at_a_glance: bool = False) -> bool:
    """Whether the file is there, or the database has a log. One that cannot be reached is an error.

    Args:
        location: Where to look.
        at_a_glance: Give up after `GLANCE_SECONDS`, even on a server that connects and then says nothing.
    """
    if isinstance(location, Path):
        return os.path.exists(location)  # noqa: PTH110 - Path's own raises in a folder that we may not enter
    store, answer = _store(location), Future[bool]()

    def ask() -> None:
        try:
            answer.set_result(store.has_log(location))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()  # an executor's thread would hold up the exit
    try:
        return answer.result(GLANCE_SECONDS if at_a_glance else None)
    except TimeoutError:
        raise AlsoLikedError(f"the event database {location.name} does not answer") from None


def _keep_password(location: Location) -> None:
    if isinstance(location, Address) and location.own_password:
        _passwords[str(location)] = location.own_password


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
