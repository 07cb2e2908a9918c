"""Splitting lines of delimited text into cells, one record at a time."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from alsoliked.io.sources.header import SEARCHED_ROWS, roles_named
from alsoliked.io.table import Request

# Stands in for a separator that is not one ASCII character, such as "::".
STAND_IN = "\x1f"
_SEPARATORS = [STAND_IN, "\t", ";", ",", "|"]


class Record(NamedTuple):
    """One row of delimited text, which may span several lines."""

    at: int
    """The index of its first line."""
    cells: list[str] | None
    """Its cells, or None if a quote opens and never closes."""
    n_lines: int = 1


def find_separator(lines: Sequence[str], request: Request) -> str:
    """The separator of a table that starts with these lines."""
    # Titles above the table and quoted text would mislead the sniffer, so it gets the header if there is
    # one, and otherwise the later lines.
    bare = []
    for line in filter(str.strip, lines[:SEARCHED_ROWS]):
        bare.append(re.sub(r'"[^"]*"', "x", line[:2000]).strip().replace("::", STAND_IN))
        if _names_roles(bare[-1], request):
            sample = bare[-1:]
            break
    else:
        sample = bare[len(bare) // 3 :]
    return _sniffed(tuple(sample), request.options.sep if request.describes else None)


@lru_cache(1)  # hundreds of files may have one header
def _sniffed(sample: tuple[str, ...], hint: str | None) -> str:
    """Choose the separator of the `sample` lines from the usual ones and `hint`, with `csv.Sniffer`."""
    sniffer = csv.Sniffer()
    sniffer.preferred = [
        mark
        for mark in filter(None, [*_SEPARATORS, hint])
        if 2 * sum(mark in line for line in sample) > len(sample)
    ] or [" "]
    marks = "".join(sniffer.preferred)
    try:
        found = sniffer.sniff("\n".join(re.sub("[\"']", "", line) for line in sample), marks).delimiter
    except csv.Error:  # ragged rows, which are reported with their lines once they are split
        found = sniffer.preferred[0]
    return "::" if found == STAND_IN else found


def _names_roles(line: str, request: Request) -> bool:
    """Whether `line`, split at any usual separator, is a header that names at least two roles."""
    cells = [cell.strip() for cell in re.split(f"[{''.join(_SEPARATORS)}]", line)]
    return len(roles_named(cells, request)) >= 2 and not any(cell[:1].isdigit() for cell in cells)


def records(lines: Sequence[str], sep: str, *, is_last: bool = True) -> Iterator[Record]:
    """Split `lines`, which end in LF, into records.

    If more lines are to come (`is_last` is False), a last record whose quote is still open is not yielded.
    """
    at = 0
    while at < len(lines):
        start = at
        rest = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=sep, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                n_lines = start + reader.line_num - at
                if n_lines > 1 and _are_rows(lines[at : at + n_lines], sep, len(cells)):
                    break
                yield Record(at, cells, n_lines)
                at += n_lines
            else:
                return
        except csv.Error as error:
            if not is_last and "unexpected end of data" in str(error):
                return
        yield Record(at, _with_stray_quotes(lines[at].rstrip("\n"), sep))
        at += 1


def _are_rows(lines: Sequence[str], sep: str, width: int) -> bool:
    """Whether what looks like a quoted cell of several lines is whole rows between two stray quotes."""
    return width > 1 and all(line.count(sep) == width - 1 for line in lines)


def _with_stray_quotes(line: str, sep: str) -> list[str] | None:
    """The cells of a line in which quotes are part of the text, or are escaped with backslashes."""
    mark = re.escape(sep)
    cell = re.compile(rf' *+"((?>(?:[^"\\]|""|\\.)*))" *(?:{mark}|$)|([^{mark}]*+)(?:{mark}|$)')
    cells, at = [], 0
    while at < len(line) and (match := cell.match(line, at)):
        quoted, plain = match.groups()
        # Whatever writes commas or semicolons also quotes; files with other separators often do not.
        if plain and sep in ",;" and plain.lstrip().startswith('"') and plain.count('"') == 1:
            return None
        cells.append(plain if quoted is None else re.sub(r'["\\]"', '"', quoted))
        at = match.end()
    return cells
