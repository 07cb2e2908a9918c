"""Any table reads back the same from any form, and any bytes give data or our own error."""

import csv
import gzip
import io
import json
from contextlib import suppress

import polars as pl
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from alsoliked.data.ids import spell
from alsoliked.errors import AlsoLikedError
from alsoliked.io import read, read_ids, read_pairs

HEADER = ["user", "item", "rating", "timestamp"]
ids = st.one_of(
    st.integers(0, 2**64).map(str), st.text("07aé中 ,;|\"'.-", min_size=1, max_size=6).filter(str.strip)
)
cells = st.tuples(st.integers(1, 10).map(lambda n: n / 2), st.integers(10**9, 2 * 10**9))
tables = st.dictionaries(st.tuples(ids.map(spell), ids.map(spell)), cells, min_size=1, max_size=8).map(
    lambda table: [(*pair, *rest) for pair, rest in table.items()]
)


def delimited(sep, end, encoding, quoting):
    def write(rows):
        text = io.StringIO()
        csv.writer(text, delimiter=sep, lineterminator=end, quoting=quoting).writerows([HEADER, *rows])
        return text.getvalue().encode(encoding)

    return write


def parquet(rows):
    pl.DataFrame(rows, HEADER, orient="row").write_parquet(content := io.BytesIO())
    return content.getvalue()


def workbook(rows):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([HEADER, *rows]):
            sheet.write_row(at, 0, row)
    return content.getvalue()


def json_array(rows):
    return json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows]).encode()


def json_lines(rows):
    return "\n".join(
        json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) for row in rows
    ).encode()


texts = st.builds(
    delimited,
    st.sampled_from(",;\t| "),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
writers = st.one_of(texts, st.sampled_from([parquet, workbook, json_array, json_lines]))


@settings(max_examples=80)
@given(tables, writers, st.booleans())
def test_a_table_reads_back_the_same(saved, rows, write, packed):
    content = write(rows)
    found = read(saved(gzip.compress(content) if packed else content)).to_frame()
    assert sorted(found.cast({"user": pl.String, "item": pl.String}).rows()) == sorted(rows)


PIECES = 'user item rating date title event 1 007 4.5 -1 1e+400 1/2/2020 9:30 a é , , ; :: " { } [ ] : null *'
soup = st.lists(st.sampled_from([*PIECES.split(), "\n", "\n", "\r", "\t", " ", "\0"]), max_size=40)


@st.composite
def damaged(draw):
    content = bytearray(
        draw(st.one_of(texts, st.sampled_from([workbook, json_array, json_lines])))(draw(tables))
    )
    content[draw(st.integers(0, len(content) - 1))] = draw(st.integers(0, 255))
    return bytes(content[: draw(st.one_of(st.none(), st.integers(0, len(content))))])


@settings(max_examples=80)
@given(st.one_of(st.binary(max_size=60), soup.map(lambda parts: "".join(parts).encode()), damaged()))
def test_any_bytes_give_data_or_our_error(saved, content):
    path = saved(content)
    for options in ({}, {"layout": "wide", "skip_bad_rows": True}):
        with suppress(AlsoLikedError):
            assert len(read(path, **options)) > 0
    with suppress(AlsoLikedError):
        assert len(read([(1, 1)], items=path).catalogue.table) > 0
    with suppress(AlsoLikedError):
        assert read_pairs(path).null_count().row(0) == (0, 0)
    with suppress(AlsoLikedError):
        assert all(read_ids(path))
