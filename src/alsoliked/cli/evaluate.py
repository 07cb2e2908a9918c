"""`evaluate`: which algorithm works on this data, and by how much."""

from typing import Annotated, Any

import typer

from alsoliked.cli import terminal
from alsoliked.cli.guards import check_output
from alsoliked.cli.options import Count, Files, FilterOptions, InputOptions, Seed
from alsoliked.cli.output import Output
from alsoliked.progress import log


def _held_out(metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="What is held out", **more)


def evaluate(
    files: Files,
    reading: InputOptions,
    filters: FilterOptions,
    results: Output,
    algorithms: Annotated[
        list[str] | None,
        typer.Option(
            "--algorithm", "-a", metavar="SPEC", help="Repeatable. By default, a set that suits the data."
        ),
    ] = None,
    report: Annotated[
        str | None, typer.Option(metavar="OUT.html", help="Also write a page with plots and example lists.")
    ] = None,
    split: Annotated[
        str | None, _held_out("KIND", "time, last, random or kfold. By default, what suits the data.")
    ] = None,
    test: Annotated[
        list[str] | None, _held_out("FILE", "Test on this file, and fit on all of FILE. Repeatable.")
    ] = None,
    test_period: Annotated[str | None, _held_out("SPAN", "By time: each test period, such as 14d.")] = None,
    folds: Annotated[int | None, _held_out("N", "The number of periods, or of random folds.", min=1)] = None,
    liked_at: Annotated[
        float | None, _held_out("VALUE", "The lowest relevant value. By default 4 of 5, or its like.")
    ] = None,
    max_users: Annotated[
        int | None, _held_out("N", "Score a random sample of this many users. Default: 50,000.", min=1)
    ] = None,
    n: Count = 10,
    seed: Seed = None,
) -> None:
    """Compare algorithms, and the bestsellers, on held-out data.

    Each one is fitted without the held-out interactions, and then scored on how many of them its lists
    find and, where it predicts ratings, on how near it comes.

    Examples:
        alsoliked evaluate ratings.csv --items movies.csv --report report.html
        alsoliked evaluate ratings.csv -a ease -a item-knn:k=20 --split kfold
        alsoliked evaluate ratings.csv -a als --format json
    """
    inputs = files, test, reading.items, filters.files
    results.check(*inputs)
    if report is not None:
        check_output(report, *inputs)
    from alsoliked import api

    found = api.evaluate(
        files,
        algorithms or None,
        split=split,
        test=test or None,
        test_period=test_period,
        folds=folds,
        liked_at=liked_at,
        n=n,
        max_users=max_users or api.MAX_USERS,
        seed=seed,
        report=report,
        **reading.given(),
        **filters.given(),
    )
    if results.is_for_reading:
        for line in repr(found).splitlines():
            terminal.say(line)
    else:
        for sentence in (*found.notes, found.verdict):
            log.info(sentence)
        results.emit([found.to_frame()])
