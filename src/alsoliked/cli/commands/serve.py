"""`serve`: a model over HTTP."""

from typing import Annotated

import typer


def serve(
    model_file: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model file, or its s3://, gs://, az:// or https:// URL.")
    ],
    host: Annotated[
        str,
        typer.Option("--host", metavar="HOST", help="Any address but loopback needs ALSOLIKED_API_KEY set."),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    events: Annotated[
        str | None,
        typer.Option(
            metavar="DB",
            help="Where posted events are kept: a file, or postgresql://USER@HOST/DATABASE, which several "
            "hosts may share. Default: MODEL.events.db.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PATH", help="A further model, for placements and arms to name. May be repeated."
        ),
    ] = None,
    workers: Annotated[
        int, typer.Option(metavar="N", help="Processes that answer, sharing the model and the database.")
    ] = 1,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="A site whose pages may call the public routes. May be repeated."),
    ] = None,
    public_rate: Annotated[
        float, typer.Option(metavar="N", help="Requests a second that the public may make from one address.")
    ] = 20,
    public_column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="A catalogue column that the public may see and use. May be repeated."
        ),
    ] = None,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the explorer in a browser.")] = False,
) -> None:
    """Answer over HTTP, learn from posted events, and explore the model in a browser.

    When the model file is replaced, the server swaps to the new one. The event database is an input to
    train and update, like any file. ALSOLIKED_API_KEY sets the secret key, and ALSOLIKED_PUBLIC_KEY the one
    that your pages may hold.

    Examples:
        alsoliked serve movies.model --open
        alsoliked serve movies.model --allow-origin https://shop.example --public-column genres
        alsoliked serve movies.model --model new=new.model
        alsoliked serve s3://models/movies.model --events events.db
        alsoliked update movies.model movies.model.events.db -o movies.model
    """
    from alsoliked import server

    server.serve(
        model_file,
        host=host,
        port=port,
        events=events,
        open_browser=open_browser,
        model=model or (),
        workers=workers,
        allow_origin=allow_origin or (),
        public_rate=public_rate,
        public_column=public_column or (),
    )
