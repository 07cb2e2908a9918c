"""`predict`: the ratings that users would give."""

from typing import Annotated

import typer

from alsoliked.cli.declaring import misused
from alsoliked.cli.model_queries import Likes, User, history_of, integer_id_columns, open_model
from alsoliked.cli.options import ModelFile, PairOptions
from alsoliked.cli.output import Output
from alsoliked.progress import log


def predict(
    model_file: ModelFile,
    reading: PairOptions,
    output: Output,
    pairs: Annotated[
        str | None,
        typer.Argument(metavar="PAIRS_FILE", help="A user and an item on each row; - for standard input."),
    ] = None,
    user: User = None,
    like: Likes = None,
    item: Annotated[
        list[str] | None, typer.Option("--item", metavar="ITEM", help="An id or title. Repeatable.")
    ] = None,
) -> None:
    """Predict the rating that a user would give an item.

    Answers come in the order asked. For an unknown user or item, the source is "baseline".

    Examples:
        alsoliked predict movies.model --user 1 --item 2
        alsoliked predict movies.model --like "Space Llamas in Orbit=5" --item 2 --item 50
        alsoliked predict movies.model ratings.csv -o predictions.csv
    """
    has_asker = user is not None or bool(like)
    if pairs is not None and (has_asker or item):
        misused(f"give either a file of pairs ({pairs!r}) or --user and --item, not both")
    if pairs is None and not (has_asker and item):
        misused("give --user (or --like) and --item, or a file of pairs")
    output.check(model_file, pairs)
    model = open_model(model_file)
    if pairs is None:
        frame = model.predict_for(user, item or (), history=history_of(model, user, like))
    else:
        frame = model.predict_many(pairs, **reading.given())
        source = "standard input" if pairs == "-" else pairs
        log.info(f"Read {source}: {len(frame):,} {'pair' if len(frame) == 1 else 'pairs'}")
        if unknown := int((frame["source"] == "baseline").sum()):
            log.info(f"The baseline answers {unknown:,} of them, on which the model has no opinion.")
    output.emit(
        [model.predictions.labelled(frame, user)],
        hidden=["user"] if pairs is None and user is None else [],
        integer_ids=integer_id_columns(model),
    )
