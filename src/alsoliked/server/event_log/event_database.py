"""The server's event database, and how it is kept in step with the models."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from alsoliked.data.origin.ledger import EventLedger, user_digest
from alsoliked.data.origin.provenance import Provenance
from alsoliked.events.log import EventLog, StorageError
from alsoliked.events.stores import Location, exists, is_among, open_log
from alsoliked.files import default_events
from alsoliked.model.loading import erasures_in, known_files
from alsoliked.permissions import PRIVATE
from alsoliked.placements.results.attribution import keep_earnings_of
from alsoliked.server.models.model_source import ModelVersion
from alsoliked.server.settings import Settings


def open_events(settings: Settings, versions: Iterable[ModelVersion]) -> EventLog:
    """Open the database that `settings` name, or make it, to serve these `versions` of the models."""
    path = settings.events
    for source, model, _ in versions:
        provenance = model.data.provenance
        if len(provenance.ledger.keys) and is_among(path, provenance.event_databases) and not exists(path):
            raise _lost(str(source.location), path)
    # Events are as private as the model's histories. Its file may be away when a worker is restarted.
    file = settings.sources[0].path
    private_like = PRIVATE if file is None else file if file.exists() else None
    try:
        return open_log(path, private_like=private_like)
    except StorageError as error:
        raise StorageError(f"{error.template} (--events says where events are kept)") from error


def _lost(model: str, location: Location) -> StorageError:
    if isinstance(location, Path):
        fault, otherwise = "is no longer there; put it back", "put an empty file in its place"
    else:
        fault, otherwise = "no longer has them; put them back", "run `alsoliked retrain --force`"
    return StorageError(
        f"{model} has learnt events from {location}, which {fault} with `alsoliked restore`, say where the "
        f"events have moved to with --events or, to go on without those events, {otherwise}"
    )


def adopt_erasures(settings: Settings, events: EventLog, version: ModelVersion) -> None:
    """Record in `events` whom a model, or another database file that it knows, has erased.

    Every served model follows `events`, so those users are then strangers to all of them.
    """
    provenance = version.model.data.provenance
    known = known_files(version.source.path, provenance)
    elsewhere = erasures_in(path for path in known if not is_among(path, [settings.events]))
    for erasures in (provenance.ledger.erasures, elsewhere):
        if lacking := EventLedger(erasures=events.erasures()).unrecorded(erasures):
            keep_earnings_of(events.ids_of(events.served.ids_among(lacking)), events, version.model)
            events.adopt(lacking)


def tell_the_models_readers(
    settings: Settings, events: EventLog, model_path: Path | None, provenance: Provenance, ids: list[str]
) -> bool:
    """See that whoever opens a model's file learns that `events` has erased `ids`. False if that fails.

    They look in the database files that the model knows. If the server's database is none of those, the
    erasure is recorded in the model's usual one too. It keeps its time there, or it would pass for
    a second erasure.
    """
    if is_among(settings.events, known_files(model_path, provenance)):
        return True
    if model_path is None:  # a model at a URL has no usual database
        return False
    try:
        erased_at = max(events.erasures(list(map(user_digest, ids))).values())
        with closing(open_log(default_events(model_path), private_like=model_path)) as usual:
            usual.erase(ids, erased_at)
    except StorageError:
        return False
    return True


def left_in_unused_space(location: Location) -> list[str]:
    """In words, what an erasure that has not been scrubbed yet leaves in the event database."""
    if isinstance(location, Path):
        return ["The next update or retrain wipes their id from unused parts of the event database."]
    return [
        "PostgreSQL keeps their deleted rows until a vacuum, which the next update or retrain with this "
        "event database runs.",
        "Their id then stays in PostgreSQL's free space, write-ahead log, replicas and backups, until those "
        "are overwritten or deleted.",
    ]


def is_known_elsewhere(settings: Settings, provenance: Provenance) -> bool:
    """False if the events are shared between machines, and copies of a model do not know where they are."""
    return isinstance(settings.events, Path) or is_among(settings.events, provenance.event_databases)
