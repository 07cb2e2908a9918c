"""`download`: real data to try."""

from typing import Annotated

import typer

from alsoliked.cli.display.tables import show_table
from alsoliked.cli.display.terminal import quoted, say


def download(
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="Such as ml-latest-small. Without it, the list of sets."),
    ] = None,
    folder: Annotated[str, typer.Argument(metavar="DIR", help="Where to make the set's own folder.")] = ".",
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Fetch NAME.zip from here, and not from GroupLens.")
    ] = None,
) -> None:
    """Fetch a MovieLens data set from GroupLens.

    Their terms of use apply, and are shown: the data is for research, and not for commercial use without
    their permission.

    Examples:
        alsoliked download
        alsoliked download ml-latest-small data
    """
    from alsoliked.io import download as sets

    if name is None:
        descriptions = [each.description for each in sets.DATA_SETS.values()]
        show_table({"name": list(sets.DATA_SETS), "what it is": descriptions})
        return
    place = sets.download(name, folder, mirror=sets.GROUPLENS if mirror is None else mirror)
    say(f"The data is in {place}. Next:")
    say(f"  alsoliked train {quoted(str(place))} -o {place.name}.model")
