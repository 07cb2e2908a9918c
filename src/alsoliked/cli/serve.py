"""`serve`: a model over HTTP."""

from typing import Annotated

import typer

from alsoliked.cli.options import ModelFile


def serve(
    model_file: ModelFile,
    host: Annotated[
        str,
        typer.Option("--host", metavar="HOST", help="Any address but loopback needs ALSOLIKED_API_KEY set."),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    events: Annotated[
        str | None,
        typer.Option(metavar="DB", help="The database of posted events. Default: MODEL.events.db."),
    ] = None,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the explorer in a browser.")] = False,
) -> None:
    """Answer over HTTP, learn from posted events, and explore the model in a browser.

    When the model file is replaced, the server swaps to the new one. The event database is an input to
    train and update, like any file.

    Examples:
        alsoliked serve movies.model --open
        alsoliked update movies.model movies.model.events.db -o movies.model
    """
    from alsoliked import server

    server.serve(model_file, host=host, port=port, events=events, open_browser=open_browser)
