"""What `evaluate` returns."""

import os
import textwrap
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from alsoliked.evaluation.report import document, tables
from alsoliked.evaluation.report.summary import Summary
from alsoliked.evaluation.results import SCHEMA, Row
from alsoliked.files import atomic_write
from alsoliked.io.sinks import write_frames

PAGE_SUFFIXES = (".html", ".htm")


class Report:
    """Shows as a table at a prompt, and as a page in a notebook."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    @property
    def verdict(self) -> str:
        """The result in one sentence."""
        return self._summary.verdict.sentence

    @property
    def notes(self) -> list[str]:
        """What was measured, and who was left out."""
        return list(self._summary.notes)

    @property
    def rows(self) -> list[Row]:
        """A dict for each algorithm, the best first."""
        return [dict(row) for row in self._summary.results.rows]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self._summary.results.rows)

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.rows, schema=SCHEMA)

    def to_html(self) -> str:
        """One page that needs no other file. It shows a few users' histories, without their ids."""
        return document.page(self._summary)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page (.html), or the rows (.csv, .json, .jsonl, .parquet)."""
        if Path(path).suffix.lower() not in PAGE_SUFFIXES:
            write_frames([self.to_frame()], path)
            return
        with atomic_write(path) as stream:
            stream.write(self.to_html().encode())

    def _repr_html_(self) -> str:
        return document.fragment(self._summary)

    def __repr__(self) -> str:
        summary = self._summary
        results, title = summary.results, f"Top {summary.cross_validation.rules.n}"
        blocks = [_wrapped([self.verdict, *summary.findings])]
        if results.users:
            blocks += [tables.as_text(title, results.rows, each) for each in (tables.ACCURACY, tables.DETAIL)]
        if results.predictors:
            blocks.append(tables.as_text("Ratings", results.predictors, tables.RATINGS))
        return "\n\n".join([*blocks, _wrapped(summary.notes)])


def _wrapped(sentences: list[str]) -> str:
    wrapper = textwrap.TextWrapper(80, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return "\n".join(wrapper.fill(tables.printable(sentence)) for sentence in sentences)
