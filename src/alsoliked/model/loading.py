"""Opening a model file for use, without the users whom its server has erased since it was saved."""

import os
from collections.abc import Iterable
from pathlib import Path

from alsoliked.data.origin.ledger import EventLedger
from alsoliked.data.origin.provenance import Provenance
from alsoliked.errors import AlsoLikedError
from alsoliked.events.stores import Location, distinct, exists, open_for_reading, remembered
from alsoliked.files import default_events
from alsoliked.forks import needs_polars_threads
from alsoliked.model.forgetting import with_erasures
from alsoliked.model.model import Model, load_as_saved
from alsoliked.progress import log


def load(path: str | os.PathLike[str], *, mmap: bool = False, lenient: bool = False) -> Model:
    """Open a saved model, less any users whom its server has erased since. Nothing in it is run as code.

    It looks for those erasures in files only, and connects to no database server.

    Args:
        path: The model file.
        mmap: Map the file into memory. That is quicker, but the file must not be overwritten in place.
        lenient: For live traffic. In a history, a filter or a list of candidates, skip a name that looks
            like a mistyped or ambiguous title, where otherwise it is an error.
    """
    model = load_as_saved(path, mmap=mmap, lenient=lenient)
    databases = known_files(path, model.data.provenance)
    if not (erasures := model.data.provenance.ledger.unrecorded(erasures_in(databases))):
        return model
    return _without_users(model, erasures, lenient)


@needs_polars_threads
def _without_users(model: Model, erasures: dict[int, float], lenient: bool) -> Model:
    return Model(with_erasures(model.contents, erasures), lenient=lenient)


def known_databases(path: str | os.PathLike[str] | None, provenance: Provenance) -> list[Location]:
    """The usual event database of a model file, and those that it has learnt from. Any may be gone.

    A model that comes from a URL has no `path`, and so no usual database.
    """
    learnt_from = map(remembered, provenance.event_databases)
    if path is None:
        return distinct(learnt_from)
    served_as = str(Path(path).expanduser().resolve()).removesuffix(".previous")  # `path` may be a link
    return distinct([default_events(path), default_events(served_as), *learnt_from])


def known_files(path: str | os.PathLike[str] | None, provenance: Provenance) -> list[Path]:
    """The `known_databases` that are files. Opening a model must not reach a host that only it names."""
    return [database for database in known_databases(path, provenance) if isinstance(database, Path)]


def erasures_in(databases: Iterable[Location]) -> dict[int, float]:
    """The erasures that those of `databases` which exist have recorded, as in `EventLedger.erasures`."""
    found = EventLedger()
    for database in databases:
        try:
            if exists(database):
                with open_for_reading(database) as reader:
                    found = found.merged(EventLedger(erasures=reader.erasures()))
        except AlsoLikedError as error:
            log.warning(f"Users whom the server has erased lately may not be left out: {error.template}")
    return dict(found.erasures)
