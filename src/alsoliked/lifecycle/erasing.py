"""Erasing users from a model file, from the previous one, and from their event databases."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from alsoliked.data.origin.ledger import EventLedger
from alsoliked.events.erasing import erase_completely, with_merged_ids
from alsoliked.events.sqlite import open_for_reading, open_log
from alsoliked.locks import locked
from alsoliked.model.forgetting import user_ids, with_erasures
from alsoliked.model.loading import known_databases
from alsoliked.model.model import Model, load_as_saved
from alsoliked.model.signing_in import merges_in, with_merges
from alsoliked.placements.results.attribution import keep_earnings_of
from alsoliked.progress import task

PathLike = str | os.PathLike[str]


class Forgotten(NamedTuple):
    """What `forget` removed."""

    users: int
    """How many of the users the model held."""
    events: int
    """How many events were deleted."""
    databases: list[Path]
    """The event databases that were searched."""


def forget(
    model: PathLike, users: object, *, events: PathLike | Sequence[PathLike] | None = None
) -> Forgotten:
    """Erase users from a model file, from the one before it, and from its event databases.

    A server may be running. Old rows of these users are left out of every later `update` and `retrain`.

    Args:
        model: The model file, which is replaced.
        users: An id, or several.
        events: Event databases, besides those that the model has learnt from and `MODEL.events.db`.
    """
    path, ids = Path(model).expanduser(), user_ids(users)
    load_as_saved(path, mmap=True)  # a mistyped name gets its own error, and not a lock's
    with locked(path):
        old = load_as_saved(path)
        databases, now = event_databases(path, old, events), time.time()
        ids = with_merged_ids(ids, databases)
        for database in databases:  # first, since a running server erases them as soon as the file changes
            with closing(open_log(database)) as log:
                keep_earnings_of(ids, log, old)
        Model(with_erasures(old.contents, EventLedger.of_erasure(ids, now).erasures)).save(path)
        deleted = sum(erase_completely(database, ids, now) for database in databases)
    return Forgotten(sum(old.data.row_owner(user) >= 0 for user in ids), deleted, databases)


def event_databases(
    path: Path, model: Model, named: PathLike | Sequence[PathLike] | None = None
) -> list[Path]:
    """The `named` databases and, if they exist, those that the model has learnt from and the usual one."""
    listed = [named] if isinstance(named, str | os.PathLike) else named or []
    found = [Path(database).expanduser() for database in listed]
    for database in found:
        with open_for_reading(database):  # a mistake here must not wait until other files have changed
            pass
    found += filter(Path.exists, known_databases(path, model.data.provenance))
    return list({database.resolve(): database for database in found}.values())


def in_step_with(model: Model, databases: Iterable[Path]) -> Model:
    """Apply the databases' erasures and then their merges to `model`, and finish scrubbing those files."""
    contents, databases = model.contents, list(databases)
    for database in databases:
        with open_for_reading(database) as reader:
            erasures, needs_scrubbing = reader.erasures(), reader.needs_scrubbing()
        contents = with_erasures(contents, erasures)
        if needs_scrubbing and os.access(database, os.W_OK):
            with task("Erasing"), closing(open_log(database)) as store:
                store.scrub()  # if a reader is in the way, the next run tries again
    contents = with_merges(contents, merges_in(databases))
    return model if contents is model.contents else Model(contents)
