"""Keeping frames on disk until all have been made."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl


@contextmanager
def spooled(frames: Iterable[pl.DataFrame], folder: Path | None = None) -> Iterator[list[pl.LazyFrame]]:
    """Write the frames to temporary files, and yield them as lazy frames that all have the same types.

    Args:
        frames: At least one, all with the same columns.
        folder: Where to make a temporary folder that only this user can read; by default, the system's.
    """
    with tempfile.TemporaryDirectory(prefix=".alsoliked-", dir=folder) as spool:
        try:
            parts = []
            for number, frame in enumerate(frames):
                frame.write_ipc(part := Path(spool, str(number)), compression="lz4")
                parts.append(pl.scan_ipc(part, glob=False))
            schema = pl.concat(parts, how="vertical_relaxed").collect_schema()
            yield [part.cast(schema) for part in parts]
        except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
            raise OSError(str(error).partition("\n")[0]) from error
