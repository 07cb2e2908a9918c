"""With `product_col`, the sizes and colours of a made-up shop count as one product."""

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.data.summary import summarise
from alsoliked.events.log import Event
from alsoliked.model.live.state import LiveState
from alsoliked.model.public.model import PublicModel

CATALOGUE = pl.DataFrame(
    [
        ("shirt-red", "Red shirt", "shirt", "red", 0),
        ("shirt-blue", "Blue shirt", "shirt", "blue", 4),
        ("hat-red", "Red hat", "hat", "red", 2),
        ("hat-green", "Green hat", "hat", "green", 0),
        ("sock-blue", "Blue sock", "sock", "blue", 1),
        ("cap-red", "Red cap", "cap", "red", 0),
        ("mug", "Mug", None, "white", 9),
    ],
    ["sku", "title", "parent", "colour", "stock"],
    orient="row",
)
BASKETS = [
    *[["shirt-red", "shirt-blue", "hat-red"]] * 4,
    *[["shirt-red", "sock-blue"]] * 3,
    ["hat-green", "mug"],
    ["shirt", "mug"],
]
START = 1_700_000_000


def orders(*lines):
    return pl.DataFrame(lines, ["user", "sku", "order_id", "time"], orient="row")


ORDERS = orders(*((f"u{n}", sku, f"o{n}", START + 9000 * n) for n, own in enumerate(BASKETS) for sku in own))


@pytest.fixture(scope="module")
def model():
    return al.fit(ORDERS, "item-knn", items=CATALOGUE, product_col="parent")


def listed(model, user="new", **options):
    return {row.item for row in model.recommend(user, **options)}


def amount(data, user, item):
    return data.to_frame().filter(user=user, item=item)["value"].sum()


def test_the_data_is_that_of_the_products(model):
    by_hand = al.read(ORDERS.with_columns(pl.col("sku").str.replace("-.*", "")))
    assert model.data.to_frame().equals(by_hand.to_frame())
    assert amount(model.data, "u0", "shirt") == 2
    assert [summarise(model.data)[key] for key in ("variants", "products")] == [7, 5]


def test_a_product_has_the_title_of_its_best_seller(model):
    assert {row.item: row.title for row in model.recommend("u7")} == {
        "shirt": "Red shirt",
        "sock": "Blue sock",
    }


def test_a_product_has_the_title_of_a_variant_that_passes(model):
    in_stock = al.fit(ORDERS, "ials", items=CATALOGUE, product_col="parent", where="stock>0")
    for rows in (
        model.recommend("u7", where="stock>0"),
        model.recommend("new", where="stock>0"),
        model.similar_items("hat", where="stock>0"),
        model.together("hat", where="stock>0"),
        in_stock.recommend("u7"),
    ):
        assert {row.title for row in rows if "shirt" in row.title} == {"Blue shirt"}


def test_any_variant_names_its_product(model):
    assert (
        model.similar_items("shirt-blue") == model.similar_items("shirt") == model.similar_items("Blue shirt")
    )
    assert model.together("shirt-blue") == model.together("shirt")
    assert model.recommend(history=["hat-green"]) == model.recommend(history=["hat"])
    assert "hat" not in listed(model, None, history=["hat-green"])
    assert listed(model, exclude="hat-green") == {"shirt", "sock", "mug"}
    assert listed(model, only=["hat-green", "shirt"]) == {"shirt", "hat"}
    frame = model.recommend_all(histories=pl.DataFrame({"user": ["x"], "item": ["hat-green"]}))
    assert frame["item"].to_list() == [row.item for row in model.recommend(history=["hat"])]


def test_one_variant_must_pass_all_conditions(model):
    assert listed(model, where="colour=red") == {"shirt", "hat", "cap"}
    assert listed(model, where="stock>0") == {"shirt", "hat", "sock", "mug"}
    assert listed(model, where=["colour=red", "stock>0"]) == {"hat"}


def test_boosts_and_caps_go_by_any_variant(model):
    assert {row.item for row in model.recommend("new", boost="colour=blue:3") if row.boost} == {
        "shirt",
        "sock",
    }
    assert listed(model, max_per="colour=1") == {"shirt", "mug"}


def test_every_ranked_id_comes_back_as_asked(model):
    asked = ["mug", "shirt-blue", "nothing", "shirt", "shirt-red"]
    rows = model.rank(asked, history=["sock-blue"])
    assert [row.item for row in rows] == ["shirt-blue", "shirt", "shirt-red", "mug", "nothing"]
    assert rows[0].score == rows[2].score > rows[3].score
    assert model.score("u7", asked)["item"].to_list() == asked


def test_predictions_echo_the_variant():
    ratings = ORDERS.select("user", "sku", rating=pl.int_range(pl.len()) % 5 + 1)
    model = al.fit(ratings, "bias", items=CATALOGUE, product_col="parent")
    answers = model.predict_many(pl.DataFrame({"user": ["u7"] * 2, "item": ["shirt-red", "shirt"]}))
    assert answers["item"].to_list() == ["shirt-red", "shirt"]
    assert answers["prediction"][0] == answers["prediction"][1] == model.predict("u7", "shirt-blue")


def test_the_column_may_be_among_the_interactions(model):
    rows = ORDERS.join(CATALOGUE.select("sku", product_id="parent"), on="sku", how="left")
    inline = al.fit(rows, "item-knn", product_col="product_id")
    assert inline.data.to_frame().equals(model.data.to_frame())
    more = orders(("u7", "shirt-xl", "o20", START)).with_columns(product_id=pl.lit("shirt"))
    assert amount(inline.update(more).data, "u7", "shirt") == 1


def test_the_interactions_may_name_only_products(model):
    rows = ORDERS.with_columns(pl.col("sku").str.replace("-.*", "")).rename({"sku": "product_id"})
    data = al.read(rows, items=CATALOGUE.rename({"parent": "product_id"}), product_col="product_id")
    assert data.to_frame().equals(model.data.to_frame())
    assert data.all_items.position("hat-green") == data.items.position("hat")


def test_impressions_are_those_of_the_products():
    rows = ORDERS.with_columns(event=pl.when(pl.col("user") == "u0").then(pl.lit("shown")))
    shown = al.read(rows, items=CATALOGUE, product_col="parent").impressions
    assert sorted(shown.to_frame()["item"]) == sorted(shown.items.listed) == ["hat", "shirt"]


def test_data_that_has_been_read_can_be_grouped(model):
    again = al.fit(al.read(ORDERS, items=CATALOGUE), "item-knn", product_col="parent")
    assert again.recommend("u7") == model.recommend("u7")


@pytest.mark.parametrize(
    ("line", "total"),
    [
        (("u4", "shirt-red", "o4"), 1),
        (("u4", "shirt", "o4"), 1),
        (("u4", "shirt-blue", "o4"), 2),
        (("u0", "shirt-blue", "o0"), 2),
    ],
)
def test_a_sale_counts_once_and_another_size_is_another_sale(model, line, total):
    user, item, order = line
    time = START + 9000 * int(user[1:])
    assert amount(model.update(orders((*line, time))).data, user, "shirt") == total
    live = LiveState(model)
    live.add([Event(user, item, 1.0, time, None, None, order)])
    history = live.model.engine.history_of(user, live.users([user])[0].history)
    assert history.table.values[history.table.indices == model.names.find("shirt")] == [total]


def test_a_customer_of_two_sizes_counts_once_in_the_live_state(model):
    live, shirt = LiveState(model), model.names.find("shirt")
    for item in ("shirt-red", "shirt-blue", "shirt"):
        live.add([Event("new", item, 1.0, START, None, None, None)])
    assert live.model.stats.counts[shirt] == model.stats.counts[shirt] + 1
    assert len(live.model.names.ids) == len(model.names.ids)


def test_rows_follow_a_variant_to_its_new_product(model):
    moved = model.update(items=pl.DataFrame({"sku": ["mug", "shirt-blue"], "Parent": ["hat", "sock"]}))
    assert [amount(moved.data, "u0", item) for item in ("shirt", "sock")] == [1, 1]
    assert amount(moved.data, "u8", "hat") == 1
    assert listed(moved, where="colour=white") == {"hat"}
    assert "mug" not in listed(moved)


def test_the_option_outlives_the_file_update_and_retrain(tmp_path, model):
    ORDERS.write_csv(tmp_path / "orders.csv")
    CATALOGUE.write_csv(tmp_path / "items.csv")
    for items in (tmp_path / "items.csv", CATALOGUE):
        path = tmp_path / "model.bin"
        al.fit(tmp_path / "orders.csv", "item-knn", items=items, product_col="parent").save(path)
        assert al.load(path).recommend("u7") == model.recommend("u7")
        stock = pl.DataFrame({"sku": ["shirt-red"], "stock": [5]})
        al.load(path).update(orders(("u4", "shirt-blue", "o4", START + 36_000)), items=stock).save(path)
        al.retrain(path, force=True)
        assert amount(al.load(path).data, "u4", "shirt") == 2
        assert listed(al.load(path), where=["colour=red", "stock>0"]) == {"shirt", "hat"}


def test_the_public_gets_products_without_the_column(model):
    public = PublicModel(model)
    assert public.similar_items("shirt-blue") == public.similar_items("shirt")
    assert {row.item for row in public.similar_items("shirt")} <= {"hat", "sock", "cap", "mug"}
    assert "parent" not in public.data.catalogue.columns


def test_a_fork_can_filter_by_variants(in_a_fork):
    model = al.fit(ORDERS, "popular", items=CATALOGUE, product_col="parent")
    assert in_a_fork(lambda: sorted(listed(model, where="colour=blue"))) == ["shirt", "sock"]


@pytest.mark.parametrize("seed", range(3))
def test_numbered_variants_agree_with_products_given_by_hand(seed):
    random = np.random.default_rng(seed)
    items = pl.DataFrame({"item": range(100, 130), "style": random.integers(1, 9, 30)})
    rows = pl.DataFrame({"user": random.integers(0, 20, 200), "item": random.integers(100, 135, 200)})
    by_hand = rows.with_columns(pl.col("item").replace(items["item"], items["style"]))
    assert al.read(rows, items=items, product_col="style").to_frame().equals(al.read(by_hand).to_frame())


def test_mistakes_get_a_clear_error():
    with pytest.raises(al.AlsoLikedError, match="did you mean 'parent'"):
        al.read(ORDERS, items=CATALOGUE, product_col="parnet")
    with pytest.raises(al.AlsoLikedError, match="no column 'parent'"):
        al.read(ORDERS, product_col="parent")
    with pytest.raises(al.AlsoLikedError, match="retrain with it"):
        al.fit(ORDERS, "popular", items=CATALOGUE).update(ORDERS, product_col="parent")
    clashing = CATALOGUE.with_columns(pl.col("parent").fill_null("hat-red"))
    with pytest.raises(al.AlsoLikedError, match="'hat-red' is both a product"):
        al.read(ORDERS, items=clashing, product_col="parent")


def test_a_product_cell_of_zero_names_no_product_unless_an_item_has_that_id():
    items = {"item": [1, 2, 3, 4, 5], "parent_id": [0, 1, 1, 0, 0]}
    rows = {"user": ["ann"] * 4, "item": [2, 3, 4, 5]}
    assert al.read(rows, items=items, product_col="parent_id").items.listed == [1, 4, 5]
    items = {"item": [0, 2, 3, 4, 5], "parent_id": [0, 0, 0, 4, 4]}
    assert al.read(rows, items=items, product_col="parent_id").items.listed == [0, 4]


def test_rollback_keeps_the_numbers_of_the_items_when_a_variant_has_moved(tmp_path):
    ORDERS.write_csv(tmp_path / "orders.csv")
    CATALOGUE.write_csv(tmp_path / "items.csv")
    path, move = tmp_path / "model.bin", pl.DataFrame({"sku": ["mug"], "parent": ["beaker"]})
    first = al.fit(tmp_path / "orders.csv", "item-knn", items=tmp_path / "items.csv", product_col="parent")
    first.save(path)
    al.retrain(path)
    al.load(path).update(items=move).save(path)
    restored, expected = al.rollback(path), first.update(items=move)
    assert restored.data.items.listed == expected.data.items.listed
    assert restored.recommend("u4") == expected.recommend("u4")


def test_rollback_undoes_a_retraining_that_grouped_the_items(tmp_path):
    ORDERS.with_columns(parent=pl.col("sku").str.replace("-.*", "")).write_csv(tmp_path / "orders.csv")
    first = al.fit(tmp_path / "orders.csv", "item-knn", item_col="sku")
    first.save(path := tmp_path / "model.bin")
    al.retrain(path, force=True, product_col="parent")
    assert listed(al.rollback(path), "u4") == listed(first, "u4")
