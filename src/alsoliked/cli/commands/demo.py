"""`demo`: the whole product in one command, on made-up data."""

import hashlib
import os
import shutil
import sys
import tempfile
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from alsoliked.cli.commands.recommend import show_list
from alsoliked.cli.commands.similar import show_similar_items
from alsoliked.cli.display.tables import show_paragraph
from alsoliked.cli.display.terminal import BOLD, quoted, say
from alsoliked.cli.output import Output
from alsoliked.errors import AlsoLikedError
from alsoliked.files import atomic_write

if TYPE_CHECKING:
    from alsoliked.model.model import Model

_FOLDER = "alsoliked-demo"
_FILES = ("ratings.csv", "movies.csv", "movies.model")
_RECORD = ".written-by-demo"  # checksums of what the demo wrote: the only files that it may replace

_USER, _LENGTH = "2", 5
_NEWCOMER = {"Space Llamas in Orbit": 5, "Sheriff Noodle Rides West": 4, "Night of the Haunted Toasters": 1}
_IN_TURN = ("Miss Teacosy Finds a Clue", "Quantum Dentists vs. the Comet")
_FILM = "Inspector Turnip Investigates"


def demo(
    folder: Annotated[
        str | None,
        typer.Argument(metavar="DIR", help=f"Where to put the sample and its model. Default: {_FOLDER}."),
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Then open the model in a browser, and serve a made-up shop.")
    ] = False,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port for --serve.")] = 8000,
) -> None:
    """See it work on a small, made-up sample of film ratings.

    It needs no network, and replaces no file but those that it wrote itself.

    Examples:
        alsoliked demo
        alsoliked demo --serve
    """
    place = _usual_folder() if folder is None else Path(folder).expanduser()
    if taken := _foreign_files(place):
        raise AlsoLikedError(
            f"the demo would replace {taken[0]}, which it did not write; name another folder"
        )
    show_paragraph(f"The films and viewers below are made up. Their files and the model are in {place}")
    model = _trained(place)
    _show_lists(model)
    _show_next_steps(place)
    if serve:
        from alsoliked.server.demo.running import serve_with_shop

        serve_with_shop(model, place / "movies.model", port)


def _usual_folder() -> Path:
    """The first of alsoliked-demo, alsoliked-demo-2 and so on that is free, or that the demo wrote."""
    if not os.access(".", os.W_OK):
        return Path(tempfile.mkdtemp(prefix=f"{_FOLDER}-"))
    candidates = (Path(_FOLDER if number == 1 else f"{_FOLDER}-{number}") for number in count(1))
    return next(
        place
        for place in candidates
        if not os.path.lexists(place) or ((place / _RECORD).is_file() and not _foreign_files(place))
    )


def _foreign_files(place: Path) -> list[Path]:
    """The files in `place` that the demo would replace, but did not write itself."""
    record = place / _RECORD
    ours = record.read_bytes().split() if record.is_file() else []
    files = [place / name for name in _FILES if os.path.lexists(place / name)]
    return [file for file in files if not file.is_file() or _checksum(file) not in ours]


def _checksum(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest().encode()


def _trained(place: Path) -> "Model":
    from alsoliked.api import fit
    from alsoliked.io.sample import write_sample

    try:
        ratings, movies = write_sample(place)
        model = fit(ratings, "auto", items=movies, split="next")
        model.save(place / "movies.model")
    finally:
        if written := [_checksum(place / name) for name in _FILES if (place / name).is_file()]:
            with atomic_write(place / _RECORD) as stream:
                stream.write(b"\n".join(written))
    return model


def _show_lists(model: "Model") -> None:
    if verdict := model.notes.get("verdict"):
        say()
        show_paragraph(verdict)
    say()
    show_paragraph(f"For user {_USER}, who last watched {_latest_films(model)}", BOLD)
    show_list(model, Output(), _USER, None, _LENGTH, explain=True)
    say()
    rated = "; ".join(f"{rating} to {title}" for title, rating in _NEWCOMER.items())
    show_paragraph(f"For somebody new, who gives {rated}", BOLD)
    show_list(model, Output(), None, _NEWCOMER, _LENGTH, explain=True)
    for first, then in (_IN_TURN, _IN_TURN[::-1]):
        say()
        show_paragraph(f"Next, for somebody who watches {first} and then {then}", BOLD)
        show_list(model, Output(), None, [first, then], 2, explain=True)
    say()
    show_similar_items(model, Output(), _FILM, _LENGTH)


def _latest_films(model: "Model") -> str:
    events, user = model.data.events, model.data.users.position(_USER)
    latest = events.items[events.indptr[user] : events.indptr[user + 1]][-2:]
    return " and ".join(str(model.names.titles[item]) for item in latest)


def _show_next_steps(place: Path) -> None:
    ratings, movies, model = (quoted(place / name) for name in _FILES)
    program = _program()
    say()
    say("Try next", BOLD)
    for arguments in (
        f"recommend {model} --user 3 --explain",
        f'recommend {model} --like "Shy Beekeepers in Love=5" --where genres=Comedy',
        f"predict {model} --user 1 --item 2",
        f"inspect {ratings} --items {movies}",
        f"evaluate {ratings}",
        f"serve {model}",
    ):
        say(f"  {program} {arguments}")
    say()
    say(f"On your own data: {program} train YOUR_FILE -o my.model")


def _program() -> str:
    """How to call this program, which is not on the PATH after `run.py demo`."""
    script, found = Path(sys.argv[0]), shutil.which("alsoliked")
    if script.match("alsoliked/__main__.py"):
        return f"{quoted(sys.executable)} -m alsoliked"
    is_elsewhere = script.stem == "alsoliked" and script.is_file() and not (found and script.samefile(found))
    return quoted(sys.argv[0]) if is_elsewhere else "alsoliked"
