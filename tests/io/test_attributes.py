"""User attributes, and the columns of a catalogue."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.data.splits.by_last_step import ByNext

ROWS = [(1, "a"), (2, "a"), (2, "b")]
SHOP = """invoice,customer,sku,Country
1,ida,mug,Peru
1,ida,mat,Peru
2,ida,jug,Chile
3,ole,mug,
4,,mug,Chile
4,,jug,Chile
5,,mat,Peru
"""


@pytest.mark.parametrize(
    "content",
    ["user_id,country\n2,Peru\n1.0,Chile\n9,Peru\n", "country;ID\nPeru;2\nChile;1\nPeru;9\nPeru;9\n"],
)
def test_a_table_of_users_may_have_some_without_interactions(saved, content):
    data = al.read(ROWS, users=saved(content))
    assert data.user_attributes.table.rows() == [(1, "Chile"), (2, "Peru"), (9, "Peru")]
    assert data.user_attributes.aligned(data.users)["country"].to_list() == ["Chile", "Peru"]
    assert data.n_users == 2


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("user,age\n7,30\n", "none of the users"),
        ("user,age\n1,30\n1,31\n", "one row per user"),
        ("user\n1\n", "one column"),
    ],
)
def test_what_is_no_table_of_users(saved, content, words):
    with pytest.raises(al.AlsoLikedError, match=words):
        al.read(ROWS, users=saved(content))


def test_a_segment_column_gives_users_and_guests_their_most_frequent_value(saved):
    data = al.read(saved(SHOP), segment_col="country")
    assert data.user_attributes.table.to_dicts() == [{"user": "ida", "Country": "Peru"}]
    assert data.guest_attributes.table["Country"].sort().to_list() == ["Chile", "Peru"]
    assert data.guests.lengths.tolist() == [2, 1]


def test_the_segment_column_may_be_in_either_table(saved):
    users = saved("user,age\n1,30\n")
    assert al.read(ROWS, users=users, segment_col="age").user_attributes.columns == ["age"]
    with pytest.raises(al.AlsoLikedError, match="no column 'country'"):
        al.read(ROWS, users=users, segment_col="country")


def test_attributes_outlast_saving_updating_and_splitting(saved, tmp_path):
    model = al.fit(saved(SHOP), "popular", segment_col="Country", ordered=True, users={"ole": {"age": 30}})
    model.update([("pia", "mug")], users={"pia": {"Country": "Peru"}}).save(tmp_path / "m.model")
    data = al.load(tmp_path / "m.model").data
    assert data.user_attributes.table.rows() == [
        ("ida", "Peru", None),
        ("ole", None, "30"),
        ("pia", "Peru", None),
    ]
    assert data.guest_attributes.table.rows() == [(4, "Chile"), (5, "Peru")]
    assert next(ByNext().folds(data)).train.user_attributes is data.user_attributes


def test_update_with_nothing_but_a_catalogue(saved, tmp_path, capsys):
    model = al.fit(ROWS, "item-knn", items={"a": "Up", "b": "Heat"})
    model.save(path := tmp_path / "m.model")
    assert (
        run(["update", str(path), "--items", str(saved("item,title\nc,Jaws\nb,Ran\n")), "-o", str(path)]) == 0
    )
    data = al.load(path).data
    assert data.catalogue.table.rows() == [("a", "Up"), ("b", "Ran"), ("c", "Jaws")]
    assert data.to_frame().equals(model.data.to_frame())
    assert run(["update", str(path), "-o", str(path)]) == 1
    assert "nothing to add" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["polars", "array", "pandas", "parquet", "json", "csv"])
def test_vectors_of_any_length_can_be_parsed_back(form, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(2, 1536))
    frame = pl.DataFrame({"item": ["a", "b"], "vector": vectors.tolist(), "tags": [[1, 2], [3]]})
    path = tmp_path / f"items.{form}"
    if form == "csv":
        pd.DataFrame(frame.to_dicts()).to_csv(path, index=False)
    elif form in ("parquet", "json"):
        getattr(frame, f"write_{form}")(path)
    in_memory = {"polars": frame, "array": frame.with_columns(vector=vectors), "pandas": frame.to_pandas()}
    table = al.read(ROWS, items=in_memory.get(form, path)).catalogue.table
    assert table.columns == ["item", "vector", "tags"]
    written = [json.loads(cell) for cell in table["vector"]]
    np.testing.assert_array_equal(np.float32(written), np.float32(vectors))
    assert form == "csv" or table["tags"].to_list() == ["1|2", "3"]


def test_a_guessed_title_also_keeps_its_own_name(saved):
    table = al.read(ROWS, items=saved("id,Shelf,Label2\na,top,Up\nb,top,Heat\n")).catalogue.table
    assert table.row(0, named=True) == {"item": "a", "title": "Up", "Shelf": "top", "Label2": "Up"}


def test_a_rounded_id_in_a_catalogue_is_a_bad_row(saved):
    items = saved("item,title\na,Up\n9.78031E+12,Heat\n")
    with pytest.raises(al.AlsoLikedError, match=r"line 3: the id .* was rounded"):
        al.read(ROWS, items=items)
    assert al.read(ROWS, items=items, skip_bad_rows=True).catalogue.table.rows() == [("a", "Up")]


@pytest.mark.parametrize(
    ("file", "n_users", "first"),
    [
        ("ml-100k/u.user", 943, {"age": "24", "gender": "M", "occupation": "technician"}),
        ("ml-1m/users.dat", 6040, {"age": "1", "gender": "F"}),
        ("complete-journey/demographics.parquet", 801, {"age": "65+"}),
    ],
)
def test_public_tables_of_users(public_data, file, n_users, first):
    table = al.read(ROWS, users=public_data / file).user_attributes.table
    assert len(table) == n_users
    assert table.row(0, named=True).items() >= first.items()
