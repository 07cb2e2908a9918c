"""`backup` and `restore`: keeping a server's event database safe."""

from typing import Annotated

import typer

from alsoliked.progress import log


def backup(
    database: Annotated[str, typer.Argument(metavar="DB", help="An event database: a file or an address.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The backup to write.")],
) -> None:
    """Copy a server's event database safely, while it runs too.

    The backup is one SQLite file, checked for damage, even if the events are in PostgreSQL. It replaces an
    earlier backup, unless events would be lost.

    Examples:
        alsoliked backup movies.model.events.db -o monday.db
    """
    from alsoliked.events import backups

    count = backups.backup(database, output)
    log.info(f"Saved {output}, with {count:,} event{'s' * (count != 1)}. Guard it as you guard the data.")


def restore(
    backup_file: Annotated[str, typer.Argument(metavar="BACKUP", help="A backup of an event database.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DB", help="The event database: a file or an address.")
    ],
    discard_newer: Annotated[
        bool, typer.Option("--discard-newer", help="Drop the events that came after the backup.")
    ] = False,
) -> None:
    """Put a backup of an event database back. Stop every server that uses it first.

    If the database can still be read, it keeps the events that came after the backup. Users who were erased
    from it, or from a model in its folder, stay erased. Restoring to a postgresql:// address moves the
    events there.

    Examples:
        alsoliked restore monday.db -o movies.model.events.db
    """
    from alsoliked.events.stores import location_of
    from alsoliked.lifecycle import restoring

    count = restoring.restore(backup_file, output, discard_newer=discard_newer)
    log.info(f"Restored {location_of(output)}, which now has {count:,} event{'s' * (count != 1)}.")
