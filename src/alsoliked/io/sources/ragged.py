"""Text whose lines have any number of cells, as baskets do."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from alsoliked.io.sources.splitting import STAND_IN, records
from alsoliked.io.sources.text import Text
from alsoliked.io.table import Batch, Table, Types, shown


def open_ragged(text: Text, first_lines: list[str], sep: str | None) -> Table | None:
    """Open the text as a table with one column, which holds each line's cells as a list.

    Args:
        text: The file.
        first_lines: Its first lines.
        sep: What separates the cells, if that is known.
    """
    if not any(map(str.strip, first_lines)):
        return None
    sep = sep or _separator(first_lines)

    def batch(lines: list[str], first: int, done: float) -> Batch:
        lines = ["" if line.lstrip('"').startswith("sep=") else line for line in lines[:1]] + lines[1:]
        tidy = pl.Series("cells", lines, pl.String).str.strip_chars(" \r")
        tidy = tidy.str.strip_chars().str.replace_all(r"\s+", " ") if sep == " " else tidy
        if not tidy.str.contains('"', literal=True).any():
            return Batch(tidy.str.split(sep).to_frame(), first, done)
        mark = sep if len(sep) == 1 else STAND_IN
        rows = [next(records([line.replace(sep, mark) + "\n"], mark)).cells for line in tidy]
        faults = [
            (first + at, f"a quote in {shown(tidy[at])} is never closed; close it")
            for at, cells in enumerate(rows)
            if cells is None
        ]
        return Batch(pl.Series("cells", rows, pl.List(pl.String)).to_frame(), first, done, faults)

    def batches(_columns: Sequence[str], _types: Types) -> Iterator[Batch]:
        for block in text.blocks():
            yield batch(block.data.decode().split("\n")[:-1], block.line, block.done)

    how = {"format": f"text separated by {shown(sep)}"} | (
        {"encoding": text.encoding} if text.encoding else {}
    )
    return Table(text.file.name, batch(first_lines, 1, 0).frame, batches, False, "line", sep, how)


def _separator(lines: list[str]) -> str:
    """Guess the separator as the one that most lines have. Spaced numbers are split on any whitespace."""
    bare = [re.sub(r'"[^"]*"', "x", line) for line in lines[len(lines) // 5 :]]
    counts = {mark: sum(mark in line for line in bare) for mark in ("\t", ";", ",", "|", "::")}
    best = max(counts, key=lambda mark: counts[mark])
    is_spaced = re.fullmatch(r"[0-9\s]*", text := "".join(bare)) and " " in text
    return best if counts[best] and not is_spaced else " "
