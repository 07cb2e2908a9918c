"""Formats, files, and users' text on a terminal."""

import csv
import io
import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import alsoliked as al
from alsoliked.cli.display.tables import table_text

ASK = "recommend movies.model --user 1"
TITLES = ["[bold red]Loud[/] :smile:", "\x1b[2J\x9b2J\u202eWiped\nout", "=HYPERLINK(1)", "Long " * 60 + "end"]


@pytest.fixture
def odd(cli):
    items = pl.DataFrame({"item": [1, 2, 3, 4], "title": TITLES})
    al.fit("ratings.csv", "popular", items=items).save("odd.model")
    return "recommend odd.model --like 9 --only 1 --only 2 --only 3 --only 4"


def test_every_format_holds_the_same_rows(cli):
    rows = cli(f"{ASK} --format JSON").json
    assert pl.read_csv(cli(f"{ASK} --format csv -o -").out.encode()).to_dicts() == rows
    assert list(map(json.loads, cli(f"{ASK} --format jsonl").out.splitlines())) == rows
    for name, read in (("a.csv", pl.read_csv), ("a.JSON", pl.read_json), ("a.parquet", pl.read_parquet)):
        assert cli(f"{ASK} -o {name}") == (0, "", f"Wrote 10 rows to {name}\n")
        assert read(name).to_dicts() == rows


def test_format_serves_an_unknown_extension_and_may_not_contradict_a_known_one(cli):
    assert "cannot tell the format" in cli(f"{ASK} -o a.txt").error
    for kind in ("table", "csv"):
        cli(f"{ASK} --format {kind} -o a.txt")
        assert Path("a.txt").read_text() == cli(f"{ASK} --format {kind}").out
    assert "does not match" in cli(f"{ASK} --format json -o a.csv").error
    assert not Path("a.csv").exists()
    cli(f"{ASK} --format json -o a.jsonl")
    assert len(pl.read_ndjson("a.jsonl")) == 10


def test_an_empty_list_is_still_valid(cli):
    empty = "recommend movies.model --like 1 --only 1 --explain"
    assert cli(f"{empty} --format json").json == []
    assert cli(f"{empty} --format csv").out == "user,rank,item,score,source,title,popularity,because\n"
    assert cli(empty) == (0, "", "There is nothing to list.\n")
    assert cli(f"{empty} -o a.parquet").code == 0
    assert pl.read_parquet("a.parquet").shape == (0, 9)
    assert cli("similar movies.model --item 1 --only 1 --format json").json == []


def test_titles_stay_text_and_whole(cli, odd):
    table = cli(odd).out
    assert len(table.splitlines()) == 5
    assert TITLES[0] in table
    assert TITLES[3] in table
    for text in (table, cli(f"{odd} --format csv").out, cli("inspect", "\x1b[2J\x9b.model").err):
        assert not set(text) & set("\x1b\x9b\u202e")
    assert {row["title"] for row in cli(f"{odd} --format json").json} == set(TITLES)


def test_csv_is_inert_unless_asked_to_be_exact(cli, odd):
    def titles(result):
        return {row["title"] for row in csv.DictReader(io.StringIO(result.out))}

    inert, exact = cli(f"{odd} --format csv"), cli(f"{odd} --format csv --exact-csv")
    assert "'=HYPERLINK(1)" in titles(inert)
    assert "--exact-csv" in inert.err
    assert (titles(exact), exact.err) == (set(TITLES), "")


def test_a_table_is_written_before_the_next_batch_is_made():
    batches = iter([{"n": [1], "score": [0.5]}, {"n": [20], "score": [0.25]}])
    pieces = table_text(batches, None)
    assert next(pieces) == "n  score\n1  0.500\n"
    assert len(list(batches)) == 1


def test_tiny_scores_keep_their_digits():
    assert "".join(table_text([{"s": [0.0000123, None]}], None)).split() == ["s", "0.0000123"]


@given(
    titles=st.lists(st.text("ab 牛奶é", max_size=90), min_size=1, max_size=4),
    because=st.text("xy ", max_size=90),
    width=st.integers(40, 120),
)
def test_a_terminal_gets_every_letter_within_its_width(titles, because, width):
    columns = {"#": list(range(len(titles))), "T": titles, "R": [because] * len(titles)}
    text = "".join(table_text([columns], width, below="R"))
    assert max(map(cell_len, text.splitlines())) <= width
    assert [each for each in text if each in "ab牛奶é"] == list("".join(titles).replace(" ", ""))
    assert [each for each in text if each in "xy"] == list(because.replace(" ", "") * len(titles))
