"""`retrain` and `rollback`: keeping a model fresh from cron."""

import sys
from contextlib import nullcontext
from typing import Annotated

import typer

from alsoliked.cli.display import terminal
from alsoliked.cli.options import EventDatabases, Force, InputOptions, ModelFile
from alsoliked.cli.output_checks import check_output
from alsoliked.progress import log


def retrain(
    model_file: ModelFile,
    reading: InputOptions,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="Files to read in place of those that the model remembers."),
    ] = None,
    events: EventDatabases = None,
    search: Annotated[
        bool, typer.Option("--search", help="Let auto choose again, and not only when the data has grown.")
    ] = False,
    force: Force = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Show progress and notices where there is no terminal too.")
    ] = False,
) -> None:
    """Fit a model again on its sources and events, and replace it only if that is safe.

    It is made for cron: without a terminal it says nothing unless something is wrong. If the data has
    collapsed or the new fit is clearly worse, it says why, leaves the model and exits with 3.

    Examples:
        alsoliked retrain movies.model
        alsoliked retrain movies.model ratings.csv --search
    """
    check_output(model_file, is_model=True)
    from alsoliked.lifecycle import retraining

    is_watched = verbose or terminal.is_terminal(sys.stderr)
    with nullcontext() if is_watched else terminal.quietly():
        model = retraining.retrain(
            model_file,
            files or [],
            events=events,
            search=search,
            force=force,
            verbose=is_watched,
            **reading.given(),
        )
        log.info(f"Replaced {model_file}: {len(model.data):,} interactions of {model.data.n_users:,} users.")
        log.info(f"To put the previous model back: alsoliked rollback {terminal.quoted(model_file)}")


def rollback(model_file: ModelFile) -> None:
    """Put back the model that retrain last replaced.

    The two change places, so a second rollback undoes the first. No posted event is lost.

    Examples:
        alsoliked rollback movies.model
    """
    from alsoliked.lifecycle import replacing

    data = replacing.rollback(model_file).data
    log.info(
        f"{model_file} is the previous model again: {len(data):,} interactions of {data.n_users:,} users."
    )
