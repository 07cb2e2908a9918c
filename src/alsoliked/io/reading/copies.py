"""Skipping a file whose content has been read before, in this call or when the model was trained."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from alsoliked.data.interactions import Interactions
from alsoliked.files import beside_database
from alsoliked.io.options import ReadOptions
from alsoliked.io.sources.parts import Parts
from alsoliked.io.sources.paths import File
from alsoliked.progress import log


def without_copies(parts: Parts) -> Parts:
    """`parts`, with only the first of any files that have the same content, such as `orders (1).csv`."""
    sizes = {file: file.path.stat().st_size for file in parts.files if not (file.member or file.is_part)}
    n_of_size = Counter(sizes.values())
    suspects = [file for file, size in sizes.items() if n_of_size[size] > 1]
    first_of: dict[str, File] = {}
    copies = set()
    for file, checksum in zip(suspects, _checksums(suspects, parts.request.options), strict=True):
        if (first := first_of.setdefault(checksum, file)) is not file:
            log.info(f"Passed over {file.name}, which has the same content as {first.name}.")
            copies.add(file)
    return replace(parts, files=[file for file in parts.files if file not in copies])


def without_learnt_files(parts: Parts, like: Interactions) -> Parts:
    """Leave out the files that the model's data `like` already holds, going by their checksums.

    Only files of implicit rows without times are remembered so, since nothing else shows that such rows are
    repeats.
    """
    if not like.provenance.untimed_files:
        return parts
    files = []
    for file, checksum in zip(parts.files, _checksums(parts.files, parts.request.options), strict=True):
        if checksum in like.provenance.untimed_files:
            log.warning(
                f"Passed over {file.name}: the model has already learnt a file with the same content."
            )
        else:
            files.append(file)
    return replace(parts, files=files)


def untimed_files(parts: Parts, data: Interactions) -> tuple[str, ...]:
    """The checksums to remember for `without_learnt_files`. Empty unless `data` has untimed implicit rows."""
    times = data.times if data.log is None else data.log.rows.times
    has_untimed_rows = data.feedback == "implicit" and (times is None or bool(np.isnan(times.sum())))
    return tuple(_checksums(parts.files, parts.request.options)) if has_untimed_rows else ()


def _checksums(files: Sequence[File], options: ReadOptions) -> Iterator[str]:
    """A checksum for each file, which covers its bytes and the member, sheet, table or query that is read."""
    of_bytes = cache(_checksum_of_bytes)  # the members of a zip share a path
    for file in files:
        chosen = [file.member, options.sheet, options.table, options.query]
        if (log_file := beside_database(file.path, "-wal")).exists():  # it holds SQLite's newest rows
            chosen.append(of_bytes(log_file))
        yield f"{of_bytes(file.path)}-{zlib.crc32(''.join(str(part or '') for part in chosen).encode()):08x}"


def _checksum_of_bytes(path: Path) -> str:
    crc = 0
    with path.open("rb") as stream:
        for block in iter(partial(stream.read, 1 << 20), b""):
            crc = zlib.crc32(block, crc)
        return f"{stream.tell()}-{crc:08x}"
