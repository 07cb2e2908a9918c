"""Reading Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from alsoliked.errors import AlsoLikedError
from alsoliked.io.limits import check_columns
from alsoliked.io.sources.paths import File
from alsoliked.io.table import BATCH_CELLS, SAMPLE_ROWS, Batch, Request, Table, Types, labels
from alsoliked.machine import memory_limit

_BYTES_PER_CELL = 16  # of overhead, on top of the cell's content
_BATCH_SHARE = 0.05  # of memory, since converting a batch makes several copies of it


def open_parquet(file: File, _request: Request) -> Table:
    """The table of a Parquet file, of which only the columns asked for are ever loaded."""
    with file.open() as stream:
        source = file.content() if stream.packed else file.path.resolve()

    @contextmanager
    def readable() -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise AlsoLikedError(f"{file.name} is damaged Parquet ({reason}); get a fresh copy") from error

    with readable():
        scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        names = scan.collect_schema().names()
        check_columns(len(names), file.name)
        scan = scan.rename(dict(zip(names, labels(names), strict=True)))
        height, sample = scan.select(pl.len()).collect().item(), scan.head(SAMPLE_ROWS).collect()

    def batches(columns: Sequence[str], _types: Types) -> Iterator[Batch]:
        step = _rows_at_once(sample.select(columns))
        for start in range(0, height, step):
            with readable():
                frame = scan.select(columns).slice(start, step).collect()
            yield Batch(frame, start + 1, min(1, (start + step) / height))

    return Table(file.name, sample, batches, how={"format": "Parquet"})


def _rows_at_once(sample: pl.DataFrame) -> int:
    """How many rows like those of `sample` make a batch."""
    bytes_per_row = _BYTES_PER_CELL * sample.width + sample.estimated_size() / max(1, len(sample))
    return max(1, min(BATCH_CELLS // sample.width, int(_BATCH_SHARE * memory_limit() / bytes_per_row)))
