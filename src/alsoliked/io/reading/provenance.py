"""Recording the sources of a reading, so that they can be read again, and who may read them."""

import glob
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from alsoliked.addresses import Address
from alsoliked.data.origin.provenance import FILE_OPTIONS, Provenance, Reading
from alsoliked.events.stores import Location, distinct, location_of
from alsoliked.io.options import ReadOptions
from alsoliked.io.sources.paths import entries_of, input_files, is_file_source, written_at
from alsoliked.permissions import PRIVATE, UNRESTRICTED, Permissions


def provenance_of(source: object, options: ReadOptions, event_databases: Sequence[Location]) -> Provenance:
    """Record the files, options and permissions of a reading, so that `retrain` can repeat it.

    `event_databases` are those of the source's parts that are event databases, which are recorded apart.
    """
    set_apart = set(map(_name, event_databases))
    databases = tuple(map(_name, distinct(map(location_of, event_databases))))
    names = [] if isinstance(source, list) and not source else _rereadable_names(source)
    given = options.given()
    permissions = permissions_of(source) & permissions_of(given.get("users"))
    for name in FILE_OPTIONS:
        if files := _rereadable_names(given.pop(name, None)):
            given[name] = files
    given = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
    sources = None if names is None else _as_pattern([name for name in names if name not in set_apart])
    reading = Reading(sources, given)
    return Provenance(replace(reading, written_at=written_at(reading.files)), (), databases, permissions)


def permissions_of(source: object) -> Permissions:
    """The permissions that a file made from `source` may have: no more than any of its files has.

    Data in memory sets no limit. Data from a pipe or a database server is private.
    """
    allowed = UNRESTRICTED
    for part in _parts(source):
        if address := Address.parse(part):
            allowed &= Permissions.of(address.path) if address.path else PRIVATE
        elif isinstance(part, str | os.PathLike) and part != "-":
            allowed &= Permissions.of(*input_files(part))
        else:
            with suppress(AttributeError, OSError, ValueError):
                allowed &= Permissions.of_status(os.fstat((sys.stdin if part == "-" else part).fileno()))
    return allowed


def _parts(source: object) -> Sequence[Any]:
    """The paths, addresses and open files that `source` lists. Empty for data in memory."""
    return entries_of(source) if is_file_source(source) else []


def _rereadable_names(source: object) -> list[str] | None:
    """Absolute paths or addresses by which to read `source` again. None for a pipe or data in memory."""
    names = []
    for part in _parts(source):
        if address := Address.parse(part):
            names.append(str(address if address.path is None else _with_absolute_path(address)))
        elif (
            isinstance(part, str | os.PathLike)
            and part != "-"
            and all(map(_is_rereadable, input_files(part)))
        ):
            names.append(_absolute(part))
        else:
            return None
    return names or None


def _as_pattern(names: list[str]) -> list[str]:
    """Replace a whole series of files, whose names differ only in digits such as dates, by one pattern.

    A shell expands `*.csv` before it reaches us, and tomorrow's file must be found all the same.
    """
    files = [Path(name) for name in names]
    patterns = {
        str(Path(glob.escape(str(file.parent)), re.sub("[0-9]", "[0-9]", glob.escape(file.name))))
        for file in files
    }
    is_series = len(files) > 1 and len(patterns) == 1 and input_files(*patterns) == files
    return [*patterns] if is_series else names


def _name(database: Location) -> str:
    return _absolute(database) if isinstance(database, Path) else str(database)


def _with_absolute_path(address: Address) -> Address:
    return Address("sqlite", _absolute(address.database), table=address.table)


def _is_rereadable(file: Path) -> bool:
    """Whether `file` is a regular file that will still be there later, unlike a pipe or standard input."""
    return file.is_file() and not file.is_relative_to("/dev/fd") and file != Path("/dev/stdin")


def _absolute(path: str | os.PathLike[str]) -> str:
    """Make `path` absolute without following links, since `latest.csv` may lead elsewhere each night."""
    return str(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111 - Path's raises for an unknown ~name
