"""`forget`: erasing people."""

from pathlib import Path
from typing import Annotated

import typer

from alsoliked.cli.options import EventDatabases, ModelFile
from alsoliked.cli.output_checks import check_output
from alsoliked.progress import log


def forget(
    model_file: ModelFile,
    user: Annotated[list[str], typer.Option("--user", metavar="ID...", help="The users to erase.")],
    more_users: Annotated[list[str] | None, typer.Argument(metavar="ID...", hidden=True)] = None,
    events: EventDatabases = None,
) -> None:
    """Erase users from a model, the previous model and the event database.

    A server may be running. Old rows of these users that an export still holds are left out from now on.
    What the model has learnt about items from everyone's data stays until the next retrain.

    Examples:
        alsoliked forget movies.model --user 17 --user 18
    """
    check_output(model_file, is_model=True)
    from alsoliked.lifecycle import erasing

    users = list(dict.fromkeys([*user, *(more_users or [])]))
    done = erasing.forget(model_file, users, events=events)
    where = " and ".join(map(str, done.databases))
    deleted = f"{done.events:,} event{'s' * (done.events != 1)} from {where}" if where else ""
    log.info(
        f"Erased {done.users:,} user{'s' * (done.users != 1)} from {model_file}"
        + (f", and {deleted}." if where else ". It has no event database; name any with --events.")
    )
    if done.users < len(users):
        log.warning(
            f"The model did not have {len(users) - done.users:,} of the {len(users):,} ids; check their "
            "spelling. Their erasure is recorded all the same."
        )
    if not all(isinstance(database, Path) for database in done.databases):
        log.info("PostgreSQL keeps traces in its free space, write-ahead log, replicas and backups.")
    log.info("Your exports, backups and saved lists are not changed.")
