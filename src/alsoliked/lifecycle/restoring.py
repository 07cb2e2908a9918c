"""`restore`: putting a backup of an event database back."""

import os
from contextlib import suppress
from pathlib import Path

from alsoliked.data.origin.ledger import EventLedger
from alsoliked.errors import AlsoLikedError
from alsoliked.events.backups import put_back
from alsoliked.files import is_model_file
from alsoliked.model.loading import known_databases
from alsoliked.model.model import load_as_saved

PathLike = str | os.PathLike[str]


def restore(backup: PathLike, output: PathLike, *, discard_newer: bool = False) -> int:
    """Put a backup back. The server must be stopped.

    Users stay erased if the database, or a model in its folder that uses it, knows of their erasure.

    Args:
        backup: A file that `backup` wrote, or any other copy of an event database.
        output: The event database, which may be missing. A damaged one is renamed to end in `.damaged`.
        discard_newer: Also drop the events that the database has and the backup lacks.

    Returns:
        The number of events that the database now has.
    """
    source, target = Path(backup).expanduser(), Path(output).expanduser()
    known = EventLedger()
    for path in filter(is_model_file, target.absolute().parent.glob("*")):
        with suppress(AlsoLikedError):  # a damaged model has nothing to tell
            data = load_as_saved(path, mmap=True).data
            if target.resolve() in (
                database.resolve() for database in known_databases(path, data.provenance)
            ):
                known = known.merged(EventLedger(erasures=data.provenance.ledger.erasures))
    return put_back(source, target, known.erasures, discard_newer=discard_newer)
