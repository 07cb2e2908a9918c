"""Checks on a file that a command will write, made before the work that leads to it."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from alsoliked.errors import AlsoLikedError
from alsoliked.files import require_replaceable

Inputs = str | Sequence[str] | None


def check_output(path: str, *inputs: Inputs, is_model: bool = False) -> None:
    """Refuse a path that cannot be written, or that is a file among `inputs` (paths, globs or folders)."""
    from alsoliked.io import input_files

    target = Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for an unknown ~name
    if not path or path == "-" or target.is_dir() or path.endswith(("/", os.sep)):
        what = "a folder" if path not in ("", "-") else "not the name of a file"
        raise AlsoLikedError(f"cannot write {path!r}: it is {what}; name a file")
    if target.exists() and not target.is_file():
        return  # a device or a pipe
    folder = Path(os.path.realpath(target)).parent
    if not folder.is_dir():
        raise AlsoLikedError(f"cannot write {path}: there is no folder {target.parent}; make it first")
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise AlsoLikedError(f"cannot write {path}: permission denied; choose another place")
    sources = listed_inputs(*inputs)
    if target.exists() and (
        any(map(target.samefile, input_files(sources))) or ("-" in sources and _is_piped_in(target))
    ):
        raise AlsoLikedError(f"{path} is an input of this command, and would be lost; write to another file")
    require_replaceable(path, by_model=is_model)


def listed_inputs(*inputs: Inputs) -> list[str]:
    """A command's inputs, each of which may be absent, one or several, as one list."""
    return [one for each in inputs if each for one in ([each] if isinstance(each, str) else each)]


def _is_piped_in(file: Path) -> bool:
    with suppress(OSError, AttributeError):
        return os.path.samestat(file.stat(), os.fstat(sys.stdin.fileno()))
    return False
