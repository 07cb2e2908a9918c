"""`similarity`: the whole matrix of similarities between users or between items."""

from typing import Annotated

import typer

from alsoliked.cli.options import Files, InputOptions
from alsoliked.cli.output import Output

_CELLS_AT_ONCE = 2_000_000


def similarity(
    files: Files,
    reading: InputOptions,
    output: Output,
    of: Annotated[str, typer.Option("--of", metavar="users|items", help="What to compare.")] = "items",
    measure: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="cosine, adjusted-cosine, jaccard, pearson, spearman, euclidean or pearson-baseline. "
            "Default: pearson for ratings, else jaccard.",
        ),
    ] = None,
    min_overlap: Annotated[
        int, typer.Option(metavar="N", min=0, help="Leave blank the pairs that share fewer ratings.")
    ] = 1,
) -> None:
    """Show the matrix of similarities between all users, or all items.

    Nothing is shrunk or pruned. A pair that has no similarity is blank.

    Examples:
        alsoliked similarity ratings.csv --of users --measure pearson -o users.csv
        alsoliked similarity ratings.csv --of items --measure jaccard --min-overlap 5 -o items.parquet
    """
    output.check(files, reading.items)
    from alsoliked import api

    matrix = api.similarity(files, of=of, measure=measure, min_overlap=min_overlap, **reading.given())
    output.emit(matrix.iter_slices(max(1, _CELLS_AT_ONCE // matrix.width)), decimals=4)
