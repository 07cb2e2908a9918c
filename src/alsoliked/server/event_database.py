"""The server's event database, and how it is kept in step with the model."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from alsoliked.data.interactions import Interactions
from alsoliked.events.log import EventLog, StorageError
from alsoliked.events.sqlite import open_log
from alsoliked.files import default_events
from alsoliked.model.loading import known_databases
from alsoliked.server.settings import Settings


def open_events(settings: Settings, data: Interactions) -> EventLog:
    """Open the database that `settings` name, or make it. `data` is that of the model to be served."""
    path = settings.events_path
    if (
        not path.exists()
        and len(data.provenance.ledger.keys)
        and _is_among(path, data.provenance.event_databases)
    ):
        raise StorageError(
            f"the model has learnt events from {path}, which is no longer there; put it back with "
            "`alsoliked restore` or, to go on without those events, put an empty file in its place"
        )
    # Events are as private as the model's histories. Its file may be away when a worker is restarted.
    private_like = settings.model_path if settings.model_path.exists() else None
    try:
        store = open_log(path, private_like=private_like)
    except StorageError as error:
        raise StorageError(f"{error.template} (--events says where events are kept)") from error
    try:
        store.adopt(data.provenance.ledger.erasures)
    except BaseException:
        store.close()
        raise
    return store


def tell_the_models_readers(settings: Settings, data: Interactions, ids: list[str]) -> bool:
    """See that whoever opens the model's file learns of an erasure. False if that cannot be done.

    They look in the databases that the model knows. If the server's is none of those, the erasure is
    recorded in the usual one too.
    """
    if _is_among(settings.events_path, known_databases(settings.model_path, data.provenance)):
        return True
    try:
        with closing(
            open_log(default_events(settings.model_path), private_like=settings.model_path)
        ) as usual:
            usual.erase(ids)
    except StorageError:
        return False
    return True


def _is_among(path: Path, others: Iterable[str | Path]) -> bool:
    return path.resolve() in (Path(other).resolve() for other in others)
