"""`results`: what each placement earns, and how its experiments stand."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from alsoliked.cli.display.terminal import say
from alsoliked.cli.output import Output
from alsoliked.progress import log

if TYPE_CHECKING:
    import polars as pl

    from alsoliked.placements.results.records import Results


def results(
    events: Annotated[
        str, typer.Argument(metavar="EVENTS", help="A server's event database: a file or an address.")
    ],
    output: Output,
    placement: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Show only this placement, with its earlier experiments in full."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="The model whose exported purchases count too. Default: the one last served with EVENTS.",
        ),
    ] = None,
) -> None:
    """Show the clicks, orders and revenue of each placement, and how its experiments stand.

    The server may be running. JSON has everything, and the other formats have a row for each day.

    Examples:
        alsoliked results movies.model.events.db
        alsoliked results movies.model.events.db --placement home --format json
    """
    output.check(events, model)
    from alsoliked.cli.display.results import show_results
    from alsoliked.events.stores import location_of
    from alsoliked.placements.results.reading import read_results

    found = read_results(events, placement, model)
    if output.kind in ("json", "jsonl"):
        output.emit_object(found if placement is None else found[placement])
    elif not output.is_for_reading:
        output.emit([_days(found.values())])
    elif not found:
        log.warning(
            f"{location_of(events)} has no placements yet. Create one under Placements in the explorer."
        )
    else:
        for number, each in enumerate(found.values()):
            if number:
                say()
                say()
            show_results(each, in_full=len(found) == 1)


def _days(found: Iterable["Results"]) -> "pl.DataFrame":
    import polars as pl

    rows = [
        {"placement": each["placement"], "is_made_up": each["is_made_up"], **day}
        for each in found
        for day in each["days"]
    ]
    totals = {"lists": int, "clicks": int, "orders": int, "revenue": float}
    return pl.DataFrame(rows, {"placement": str, "day": str, **totals, "is_made_up": bool})
