"""The program: every command, in the order of its help page."""

from functools import cache
from typing import Annotated, Any

import typer

from alsoliked import __version__
from alsoliked.cli.commands.algorithms import algorithms
from alsoliked.cli.commands.backup import backup, restore
from alsoliked.cli.commands.demo import demo
from alsoliked.cli.commands.download import download
from alsoliked.cli.commands.evaluate import evaluate
from alsoliked.cli.commands.forget import forget
from alsoliked.cli.commands.inspect import inspect
from alsoliked.cli.commands.predict import predict
from alsoliked.cli.commands.recommend import recommend
from alsoliked.cli.commands.results import results
from alsoliked.cli.commands.retrain import retrain, rollback
from alsoliked.cli.commands.serve import serve
from alsoliked.cli.commands.shelves import audience, due, together, trending
from alsoliked.cli.commands.similar import similar
from alsoliked.cli.commands.similarity import similarity
from alsoliked.cli.commands.spark import app as spark
from alsoliked.cli.commands.train import train, update
from alsoliked.cli.declaring import add_command, new_app
from alsoliked.cli.display import terminal

app = new_app(
    """People who liked this also liked: recommendations from a file of ratings, plays or purchases.

    Examples:
        alsoliked demo
        alsoliked train ratings.csv --items movies.csv -o movies.model
        alsoliked recommend movies.model --user 1 --explain
        alsoliked recommend --help
    """
)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"alsoliked {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


add_command(app, demo)
add_command(app, download, threads=False)
add_command(app, inspect)
add_command(app, train)
add_command(app, recommend)
add_command(app, similar)
add_command(app, together)
add_command(app, audience)
add_command(app, trending)
add_command(app, due)
add_command(app, similarity)
add_command(app, predict)
add_command(app, update)
add_command(app, evaluate)
add_command(app, serve)
add_command(app, results)
add_command(app, retrain)
add_command(app, rollback)
add_command(app, forget)
add_command(app, backup, threads=False)
add_command(app, restore, threads=False)
add_command(app, algorithms, threads=False)
app.add_typer(spark, name="spark")


@cache
def program() -> Any:
    """The command that parses and runs a whole command line."""
    return typer.main.get_command(app)
