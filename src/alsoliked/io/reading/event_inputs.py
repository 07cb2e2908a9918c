"""Telling event databases from other inputs. A PostgreSQL database may hold a shop's tables as well.

An address that names no table stands for the database's event log, if it has one. `?table=alsoliked_events`
stands for the log whatever the options say, and an empty `?table=` never does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from alsoliked.addresses import Address
from alsoliked.events.postgresql_tables import EVENTS_TABLE, TABLES
from alsoliked.events.stores import Location, is_event_database, location_of
from alsoliked.io.databases.connection import connected
from alsoliked.io.sources.parts import Parts


def without_event_databases(parts: Parts) -> tuple[Parts, list[Location]]:
    """Split `parts` into the ordinary inputs and the event databases."""
    options = parts.request.options.given()
    files = [file for file in parts.files if not file.member and is_event_database(file.path)]
    addresses = [address for address in parts.addresses if names_events(address, options)]
    parts = replace(
        parts,
        files=[file for file in parts.files if file not in files],
        addresses=[address for address in parts.addresses if address not in addresses],
    )
    if len(parts.databases) > 1:  # --table is not meant for one that holds nothing but events
        addresses += [each for each in parts.addresses if (names := _tables(each)) and names <= TABLES]
        parts = replace(parts, addresses=[each for each in parts.addresses if each not in addresses])
    return parts, [*(file.path for file in files), *addresses]


def names_events(source: object, options: Mapping[str, Any]) -> bool:
    """Whether one input stands for an event database, given these input options."""
    if (address := Address.parse(source)) is None or address.path:
        return isinstance(source, str | Path) and is_event_database(location_of(source))
    if address.table is not None:
        return address.system == "postgresql" and address.table == EVENTS_TABLE
    return not (options.get("table") or options.get("query")) and EVENTS_TABLE in _tables(address)


def as_events(database: Location) -> Location:
    """The input that stands for the events of `database`, whatever table the options name."""
    return replace(database, table=EVENTS_TABLE) if isinstance(database, Address) else database


def as_tables(sources: Sequence[str] | None) -> list[str | Address]:
    """Remembered sources, as inputs that stay a shop's tables though their database has since got a log."""
    return [
        replace(address, table=address.table or "")
        if (address := Address.parse(source)) and not address.path
        else source
        for source in sources or ()
    ]


def _tables(address: Address) -> set[str]:
    """The tables at an address that may stand for a log. There are none at any other."""
    if address.system != "postgresql" or address.table is not None:
        return set()
    with connected(address) as database:
        return set(database.tables(None))
