"""`restore`: putting a backup of an event database back."""

import os
from contextlib import suppress
from pathlib import Path

from alsoliked.data.origin.ledger import EventLedger
from alsoliked.errors import AlsoLikedError
from alsoliked.events.backups import put_back
from alsoliked.events.stores import is_among, location_of
from alsoliked.files import is_model_file
from alsoliked.model.loading import known_databases
from alsoliked.model.model import load_as_saved

PathLike = str | os.PathLike[str]


def restore(backup: PathLike, output: PathLike, *, discard_newer: bool = False) -> int:
    """Put a backup back, or move events between a file and PostgreSQL. Every server must be stopped.

    Users stay erased if the database, or a model in its folder that uses it, knows of their erasure. For
    PostgreSQL, that is the current folder.

    Args:
        backup: A file that `backup` wrote, or any other copy of an event database.
        output: The event database, by its path or its `postgresql://` address. It is made if there is none.
            A damaged file is renamed to end in `.damaged`.
        discard_newer: Also drop the events that the database has and the backup lacks.

    Returns:
        The number of events that the database now has.
    """
    source, target = location_of(backup), location_of(output)
    known, folder = EventLedger(), target.absolute().parent if isinstance(target, Path) else Path.cwd()
    for path in filter(is_model_file, folder.glob("*")):
        with suppress(AlsoLikedError):  # a damaged model has nothing to tell
            data = load_as_saved(path, mmap=True).data
            if is_among(target, known_databases(path, data.provenance)):
                known = known.merged(EventLedger(erasures=data.provenance.ledger.erasures))
    return put_back(source, target, known.erasures, discard_newer=discard_newer)
