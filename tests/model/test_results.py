"""A result's records, frames, JSON rows and schema all follow from one declaration."""

from typing import Annotated, NamedTuple

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter

import alsoliked as al
from alsoliked.data.ids import Id, Ids
from alsoliked.model.public.model import PublicModel
from alsoliked.model.results.declaring import Result, Shown
from alsoliked.model.results.table import Lookup, Table
from alsoliked.server.schemas.responses import row_of, rows_of
from tests.reference.tables import catalogue, tastes


class Offer(NamedTuple):
    item: Id
    price: float | None
    label: Annotated[str | None, Shown.IF_AVAILABLE] = None
    stock: Annotated[int | None, Shown.IF_FILLED] = None


OFFERS = Result("Offer", Offer, "rank item stock")


def offers(size=2, **more):
    items = Lookup(Ids(pl.Series([7, 8, 9])), np.array([2, 0])[:size])
    columns = {"price": np.array([1.5, np.nan])[:size], "item": items, "rank": range(1, size + 1)}
    return Table(OFFERS, size, columns | more)


def test_a_field_of_the_record_is_a_column_in_every_form():
    table = offers(stock=[None, 3], label=["new", None])
    assert table.records() == [Offer(9, 1.5, "new", None), Offer(7, None, None, 3)]
    assert [list(row.items()) for row in table.rows()] == [
        [("rank", 1), ("item", 9), ("price", 1.5), ("label", "new")],
        [("rank", 2), ("item", 7), ("stock", 3), ("price", None), ("label", None)],
    ]
    assert table.frame().rows() == [(1, 9, None, 1.5, "new"), (2, 7, 3, None, None)]
    schema = TypeAdapter(row_of(OFFERS)).json_schema()
    assert list(schema["properties"]) == table.frame().columns == ["rank", "item", "stock", "price", "label"]
    assert schema["required"] == ["rank", "item", "price"]


def test_an_optional_column_may_be_absent_and_an_empty_frame_keeps_its_types():
    assert offers().records()[0] == Offer(9, 1.5)
    assert offers().rows(item="x")[0] == {"rank": 1, "item": "x", "price": 1.5}
    assert offers(0).frame().schema == {"rank": pl.Int64, "item": pl.Int64, "price": pl.Float64}
    assert Table.stacked([offers(1), offers(0), offers()]).rows() == offers(1).rows() + offers().rows()


@pytest.mark.parametrize("spec", ["item-knn:k=3", "user-knn", "ials:factors=8"])
@pytest.mark.parametrize("filters", [{}, {"explore": 1}, {"boost": "item=3:2"}], ids=str)
def test_a_models_rows_keep_to_their_schema_and_agree_with_its_records(spec, filters):
    model = al.fit(tastes(), spec, items=catalogue())
    user, item = model.data.users[0], model.data.items[0]
    listed = model.lists.table(user, 200, None, None, filters)
    assert listed.records() == model.recommend(user, 200, **filters)
    assert listed.frame().equals(model.recommend_all(200, users=[user], **filters))
    for table in (
        listed,
        model.lists.table("nobody", 3, None, None, filters, explain=True),
        model.lists.explanation(user, item, None, hide_users=True),
        model.neighbours.of_item(item, 5, filters),
        model.neighbours.of_user(user, 5),
        model.shelves.audience(item, 5),
    ):
        rows = table.rows()
        assert rows and TypeAdapter(rows_of(table.result)).validate_python(rows, strict=True) == rows


def test_the_public_model_answers_but_cannot_be_saved_or_changed():
    model = al.fit(tastes(), "item-knn", items=catalogue())
    public = PublicModel(model)
    assert len(public.recommend(history=[model.data.items[0]], n=3)) == 3
    assert not any(hasattr(public, name) for name in ("save", "update", "forget", "contents"))
