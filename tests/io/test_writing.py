"""Frames written a piece at a time read back as one table, or leave the old file whole."""

import csv
import json
import re
import weakref
import zipfile

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alsoliked as al
from alsoliked import AlsoLikedError
from alsoliked.cli import run
from alsoliked.io.sinks import FORMATS, encoded, write_frames

SCHEMA = {"id": pl.Int64, "text": pl.String, "score": pl.Float64}
ROWS = st.tuples(
    st.integers(-(2**63), 2**63 - 1),
    st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(['a,"b"\n', "=1", "\x9b", "\t"]),
    st.floats(allow_nan=False, allow_infinity=False),
)


def read_back(path):
    """Without Polars' own readers, wherever the standard library has one."""
    if path.suffix == ".parquet":
        return pl.read_parquet(path).rows()
    with path.open(encoding="utf-8", newline="") as stream:
        if path.suffix == ".json":
            return [tuple(row.values()) for row in json.load(stream)]
        if path.suffix == ".jsonl":
            return [tuple(json.loads(line).values()) for line in stream]
        header, *rows = csv.reader(stream, delimiter="," if path.suffix == ".csv" else "\t")
    assert header == list(SCHEMA)
    return [(int(number), text, float(score)) for number, text, score in rows]


def frame_of(rows):
    return pl.DataFrame(rows, SCHEMA, orient="row")


def test_a_workbook_keeps_text_as_text_and_long_ids_whole(tmp_path):
    texts = ["=1+1", "{=A1}", "007", "霸王别姬", "https://example.test", "<r>a<b</r>", "a\x01b", " x "]
    pieces = [
        frame_of([(2**60 + at, text, 0.3)]).cast({"score": pl.Float32}) for at, text in enumerate(texts)
    ]
    write_frames([piece.with_columns(because=pl.lit([1])) for piece in pieces], path := tmp_path / "out.xlsx")
    assert pl.read_excel(path).rows() == [(str(2**60 + at), text, 0.3) for at, text in enumerate(texts)]
    sheet = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    assert not re.search(rb"<f[ >]", sheet)
    assert b"hyperlink" not in sheet


def test_more_rows_than_a_sheet_holds_are_refused(tmp_path):
    with pytest.raises(AlsoLikedError, match="a sheet holds 1,048,575 rows"):
        write_frames([pl.DataFrame({"id": range(2**20)})], tmp_path / "out.xlsx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kind", sorted(set(FORMATS) - {"xlsx"}))
@given(pieces=st.lists(st.lists(ROWS, max_size=3), min_size=1, max_size=4))
def test_pieces_read_back_exactly(kind, pieces, tmp_path):
    path, rows = tmp_path / f"out.{kind}", [row for piece in pieces for row in piece]
    assert write_frames(map(frame_of, pieces), path, exact_csv=True, allow_empty=True) == len(rows)
    assert read_back(path) == rows
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kind", FORMATS)
def test_earlier_frames_are_let_go(kind, tmp_path):
    made = []

    def frames():
        for number in range(12):
            assert sum(each() is not None for each in made) <= 3
            made.append(weakref.ref(frame := frame_of([(number, "a", 0.5)])))
            yield frame

    assert write_frames(frames(), tmp_path / f"out.{kind}") == 12


@pytest.mark.parametrize("kind", FORMATS)
def test_a_failure_leaves_the_old_file_and_nothing_else(kind, tmp_path):
    def frames():
        yield frame_of([(1, "a", 0.5)])
        raise KeyboardInterrupt

    (path := tmp_path / f"out.{kind}").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_frames(frames(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("kind", FORMATS)
def test_no_rows_replace_rows_only_if_asked(kind, tmp_path):
    path, nothing = tmp_path / f"out.{kind}", frame_of([])
    assert [write_frames([nothing], path) for _ in range(2)] == [0, 0]
    assert write_frames([nothing, frame_of([(1, "a", 0.5)]), nothing], path) == 1
    full = path.read_bytes()
    with pytest.raises(al.NotReplacedError, match="allow_empty=True"):
        write_frames([nothing, nothing], path)
    assert path.read_bytes() == full
    assert write_frames([nothing], path, allow_empty=True) == 0
    assert path.read_bytes() != full


def test_nor_from_python_or_as_a_table_for_reading(tmp_path):
    model = al.fit([(1, "mug"), (2, "mug"), (2, "tea")], "popular")
    model.save(saved := tmp_path / "m.model")
    (path := tmp_path / "out.jsonl").write_text("{}")
    for write in (model.recommend_all, model.similar_all):
        with pytest.raises(al.NotReplacedError):
            write(output=path, exclude=["mug", "tea"])
    model.recommend_all(output=path, exclude="tea", allow_empty=True)
    assert path.read_text() == ""
    line = ["recommend", str(saved), "--all", "--format", "table", "-o", str(tmp_path / "out.txt")]
    nothing = [*line, "--exclude", "tea"]
    assert [run(each) for each in (line, nothing, [*nothing, "--allow-empty"], nothing)] == [0, 3, 0, 0]


def test_an_unknown_extension_fails_before_any_work(tmp_path):
    frames = iter([frame_of([])])
    with pytest.raises(AlsoLikedError, match=r"out\.docx.*\.csv.*\.parquet"):
        write_frames(frames, tmp_path / "out.docx")
    assert len(list(frames)) == 1


def test_formulas_are_made_inert_and_numbers_are_not(tmp_path, caplog):
    formulas = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "-A1"]
    others = ["-5", "+44", "-1.5e3", "a=b", "", "'=1"]
    write_frames([frame_of([(-5, text, -0.5) for text in formulas + others])], path := tmp_path / "OUT.csv")
    assert read_back(path) == [(-5, text, -0.5) for text in [f"'{each}" for each in formulas] + others]
    (notice,) = caplog.messages
    assert "8 cells" in notice
    assert "exact_csv=True" in notice


def test_json_holds_no_raw_control_character():
    text = b"".join(encoded([pl.DataFrame({"title": ["\x1b[2J\x9b2J"]})], "jsonl")).decode()
    assert text == '{"title":"\\u001b[2J\\u009b2J"}\n'
