"""Reading again what a model was made from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from alsoliked.data.building import rebuilt
from alsoliked.data.interactions import Interactions
from alsoliked.data.provenance import FILE_OPTIONS, Reading
from alsoliked.errors import AlsoLikedError
from alsoliked.io.databases.address import Address
from alsoliked.io.events.store import is_event_database
from alsoliked.io.reader import read_update, read_without_erased
from alsoliked.io.sources.paths import input_files
from alsoliked.model.updating import merged_data


def read_again(
    old: Interactions, files: Sequence[Any], databases: Sequence[Path], options: Mapping[str, Any]
) -> tuple[Interactions, list[str]]:
    """The present content of a model's sources, and a warning for each that could not be read.

    Args:
        old: The model's data.
        files: Sources to read in place of the remembered ones. Event databases among them are added.
        databases: The event databases.
        options: Input options that override the remembered ones.
    """
    training, updates = old.provenance.training, old.provenance.updates
    if all(isinstance(file, str | Path) and is_event_database(Path(file)) for file in files):
        if training.sources is None:
            raise AlsoLikedError(
                "the model does not know its sources, since it was made from a frame or a pipe, on Spark or "
                "by release 0.1.0; name its files, and it will remember them"
            )
        files = [*training.sources, *files]
    else:
        updates = ()
    # Whether the values are ratings was settled once. Data that now looks otherwise must not change it.
    settled = {} if options.keys() & {"scale", "event_weights"} else {"feedback": old.feedback}
    weights = {"event_weights": old.event_weights} if old.event_weights else {}
    options = {**settled, **weights, **training.options, **options}
    data = read_without_erased([*files, *databases], old.ledger.erasures, **options)
    warnings = [
        f"The event database {database} is no longer there, so its events are left out."
        for database in old.provenance.event_databases
        if not Path(database).exists()
    ]
    for update in updates:
        named = [
            *(update.sources or []),
            *(file for name in FILE_OPTIONS for file in update.options.get(name, [])),
        ]
        if update.sources is None or not all(map(_exists, named)):
            what = "a frame or a pipe" if update.sources is None else ", ".join(named)
            warnings.append(f"What `update` added from {what} cannot be read again, and is left out.")
        else:
            data = _with_update(data, update, training)
    if updates:
        data = rebuilt(data, data.event_table())
    # A catalogue or a table of users that was given as a frame cannot be read again, so the model's stays.
    kept = {name: getattr(data, name) or getattr(old, name) for name in ("catalogue", "user_attributes")}
    return replace(data, **kept), warnings


def _with_update(data: Interactions, update: Reading, training: Reading) -> Interactions:
    """`data` with an update applied again, except where a newer export may have overtaken it."""
    options = dict(update.options)
    for name in FILE_OPTIONS:
        if _written_at(options.get(name)) < _written_at(training.options.get(name)):
            options.pop(name, None)
    if not update.sources and options.keys().isdisjoint(FILE_OPTIONS):
        return data
    more = read_update(update.sources or None, data, **options)
    # Timed rows that the export now has too are recognised. Rows without a time would count twice.
    if len(more) and not more.is_timed and _written_at(update.sources) < _written_at(training.sources):
        return data
    return merged_data(data, more)


def _exists(source: str) -> bool:
    return Address.parse(source) is not None or bool(input_files(source))


def _written_at(sources: list[str] | None) -> int:
    return max((file.stat().st_mtime_ns for file in input_files(sources or [])), default=0)
