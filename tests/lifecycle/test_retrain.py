"""`retrain`, `rollback`, and what else keeps a model in use from being lost."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import alsoliked as al
from alsoliked.data.scale import Scale
from alsoliked.lifecycle.replacing import update_file
from alsoliked.locks import locked
from alsoliked.model.fitting import Choice
from tests.reference.shop import history, opened, post

LATER = 1_700_200_000


def live():
    return al.load("live.model").data


def append(*rows):
    with Path("orders.csv").open("a") as stream:
        stream.writelines(f"{user},{item},{LATER}\n" for user, item in rows)


def test_it_reads_the_sources_and_the_events_again_from_any_folder_and_says_nothing(
    shop, tmp_path, monkeypatch
):
    append(("ann", 1))
    post("live.model.events.db", ("ann", "2", 1, LATER), ("ann", "1", 1, LATER))
    monkeypatch.chdir(tmp_path.parent)
    for _ in range(2):
        assert shop(f"retrain {tmp_path.name}/live.model") == (0, "")
        assert history(al.load(tmp_path / "live.model").data, "ann") == {1: 1, 2: 1}


def test_it_keeps_the_options_the_catalogue_the_filters_and_the_pattern(shop, orders):
    orders.rename({"customer": "a", "product": "b"}).write_csv("day-1.txt")
    Path("products.csv").write_text("item,title\n" + "".join(f"{n},Product {n}\n" for n in range(200)))
    options = "--user-col a --item-col b --items products.csv --exclude 7 -a ease:regularization=9"
    assert shop(f"train day-*.txt {options} -o live.model")[0] == 0
    before = al.load("live.model")
    Path("day-2.txt").write_text(f"a,b,timestamp\nann,1,{LATER}\n")
    Path("products.csv").write_text(Path("products.csv").read_text().replace("Product", "Article"))
    after = al.retrain("live.model")
    assert (after.spec, after.filters, history(after.data, "ann")) == (before.spec, before.filters, {1: 1})
    assert after.recommend("ann")[0].title.startswith("Article")


def test_files_that_are_named_replace_the_remembered_ones(shop, orders):
    al.fit(orders, "item-knn").save("live.model")
    code, said = shop("retrain live.model")
    assert (code, "name its files" in said) == (1, True)
    assert shop("retrain live.model orders.csv") == shop("retrain live.model") == (0, "")


def shuffled(column):
    return lambda orders: orders.with_columns(pl.col(column).shuffle(seed=0))


def drowned_in_noise(orders):
    noise = pl.concat([orders] * 4).with_columns(
        pl.col("product").shuffle(seed=0), pl.col("timestamp") + 200_000
    )
    return pl.concat([orders, noise])


def with_prices_as_new_quantities(orders):
    later = orders.head(50).with_columns(timestamp=LATER, quantity=19.0)
    return pl.concat([orders.with_columns(quantity=1.0), later], how="vertical_relaxed")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda orders: orders.head(150), "interactions, and the model"),
        (lambda orders: orders.head(2600), "of the model's latest interactions"),
        (shuffled("product"), "of the model's latest interactions"),
        (drowned_in_noise, "NDCG"),
        (lambda orders: orders.head(2900), "the new data ends at 2023-11-16 22:32:20"),
        (lambda orders: orders.with_columns(pl.col("timestamp") - 365 * 86_400), "ends at 2022-11-17"),
        (lambda orders: orders.with_columns(quantity=pl.col("product") + 4.99), "another value now"),
        (with_prices_as_new_quantities, "have amounts such as"),
    ],
)
def test_a_spoilt_export_leaves_the_model(shop, orders, spoil, reason):
    spoil(orders).write_csv("orders.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, said = shop("retrain live.model")
    assert (code, said.count("\n"), reason in said) == (3, 1, True), said
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert shop("retrain live.model --force") == (0, "")
    assert len(live()) == len(al.read("orders.csv"))


@pytest.mark.parametrize("spec", ["item-knn", "rp3beta:half_life=6h", "popular:half_life=1h"])
@pytest.mark.parametrize(
    ("old", "new"), [((0, 1500), (0, 3000)), ((0, 2000), (1000, 2000))], ids=["grown", "moved"]
)
def test_a_sound_export_that_has_changed_much_is_taken(shop, orders, spec, old, new):
    orders.slice(*old).write_csv("orders.csv")
    assert shop(f"train orders.csv -a {spec} -o live.model")[0] == 0
    orders.slice(*new).write_csv("orders.csv")
    assert shop("retrain live.model") == (0, "")


def test_auto_searches_again_only_when_asked_or_when_the_data_has_grown(shop, orders, monkeypatch):
    choices = [al.ItemKNN(k=50), al.ItemKNN(k=51), al.Popular()]
    efforts = []

    def choose(tuner, *_, **__):
        efforts.append(tuner.effort)
        return Choice(choices[len(efforts) - 1], {"verdict": "Made up."})

    monkeypatch.setattr(al.Auto, "choose", choose)
    for rows, command, k in [
        (1500, "train orders.csv -a auto:effort=0.5 -o live.model", 50),
        (2000, "retrain live.model", 50),
        (2600, "retrain live.model", 51),
    ]:
        orders.head(rows).write_csv("orders.csv")
        assert shop(command)[0] == 0
        assert (al.load("live.model").algorithm.k, al.load("live.model").notes["verdict"]) == (k, "Made up.")
    code, said = shop("retrain live.model --search")
    assert (code, "NDCG" in said, efforts) == (3, True, [0.5] * 3)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda items: items.head(2), "the new catalogue has 2 rows, and the model's 200"),
        (lambda items: items.with_columns(stock=0), "'stock' of the new catalogue is 0, blank or missing"),
        (lambda items: items.with_columns(stock=None), "'stock' of the new catalogue is 0, blank or missing"),
        (lambda items: items.with_columns(title=None), "the new catalogue has no titles"),
        (lambda items: items.with_columns(stock=pl.col("item") // 198), "lists have 2 of 10 items"),
    ],
)
def test_a_spoilt_catalogue_leaves_the_model(shop, spoil, reason):
    items = pl.DataFrame({"item": n, "title": f"Product {n}", "stock": n % 7, "day": 1} for n in range(200))
    items.write_csv("products.csv")
    assert shop("train orders.csv --items products.csv --where stock>0 -a item-knn -o live.model")[0] == 0
    spoil(items).write_csv("products.csv")
    before = Path("live.model").read_bytes()
    code, said = shop("retrain live.model")
    assert (code, reason in said, Path("live.model").read_bytes() == before) == (3, True, True), said
    items.with_columns(stock=1, day=2).write_csv("products.csv")
    assert shop("retrain live.model") == (0, "")


def test_rows_that_were_doubled_may_go(shop, orders):
    pl.concat([orders, orders]).write_csv("orders.csv")
    shop("train orders.csv -a item-knn -o live.model")
    orders.write_csv("orders.csv")
    assert shop("retrain live.model") == (0, "")


def test_a_last_order_that_is_gone_is_no_step_back(shop, orders):
    append(("ann", 1), ("ann", 2), ("ann", 3))
    assert shop("retrain live.model") == (0, "")
    orders.write_csv("orders.csv")
    assert shop("retrain live.model") == (0, "")


@pytest.mark.parametrize("feedback", ["implicit", "ratings"])
@pytest.mark.parametrize("loss", ["deleted", "made anew", "an old copy"])
def test_events_that_are_lost_are_noticed(shop, orders, feedback, loss):
    events, scale = Path("live.model.events.db"), Scale(1, 5) if feedback == "ratings" else None
    if scale:
        orders.with_columns(rating=pl.col("product") % 5 + 1).write_csv("orders.csv")
        shop("train orders.csv -a item-knn -o live.model")
    shutil.copy(post(events, ("ann", "1", 1, LATER), scale=scale), "old.db")
    post(events, ("ann", "2", 1, LATER), scale=scale)
    assert shop("retrain live.model") == (0, "")
    al.backup(events, "backup.db")
    events.unlink()
    if loss != "deleted":
        post(events) if loss == "made anew" else shutil.copy("old.db", events)
        code, said = shop(f"backup {events} -o backup.db")
        assert (code, "would be lost" in said) == (1, True)
    code, said = shop("retrain live.model")
    assert (code, "alsoliked restore" in said, history(live(), "ann")) == (3, True, {1: 1, 2: 1})
    assert shop(f"restore backup.db -o {events}")[0] == shop(f"backup {events} -o backup.db")[0] == 0
    assert (shop("retrain live.model"), history(live(), "ann")) == ((0, ""), {1: 1, 2: 1})


@pytest.mark.parametrize("how", ["exported", "erased", "discarded"])
def test_events_that_are_deleted_on_purpose_are_no_loss(shop, how):
    events = post("live.model.events.db", ("ann", "1", 1, LATER), ("bob", "1", 1, LATER))
    al.backup(events, "monday.db")
    post(events, ("cy", "1", 1, LATER))
    al.backup(events, "backup.db")
    assert shop("retrain live.model") == (0, "")
    with opened(events) as store:
        if how == "exported":
            append(("ann", 1))
            store.rows("DELETE FROM events WHERE user = 'ann'")
        elif how == "erased":
            store.erase(["cy"])
    if how == "discarded":
        al.restore("monday.db", events, discard_newer=True)
    assert (shop("retrain live.model"), shop(f"backup {events} -o backup.db")[0]) == ((0, ""), 0)
    assert [history(live(), user) for user in ("ann", "cy")] == [{1: 1}, {1: 1} if how == "exported" else {}]


def test_a_second_run_stops_at_once(shop):
    with locked("live.model.retraining"):
        code, said = shop("retrain live.model")
    assert (code, "being retrained already" in said) == (1, True)


def test_rollback_changes_places_with_the_previous_model(shop):
    assert "only `retrain` keeps one" in shop("rollback live.model")[1]
    post("live.model.events.db", ("ann", "2", 1, LATER))
    shop("retrain live.model")
    for expected in ({}, {2: 1}, {}):
        assert (shop("rollback live.model")[0], history(live(), "ann")) == (0, expected)
    assert history(al.load("live.model").update("live.model.events.db").data, "ann") == {2: 1}
    Path("live.model").write_bytes(b"damaged")
    assert (shop("rollback live.model")[0], history(live(), "ann")) == (0, {2: 1})


def test_train_does_not_replace_a_much_larger_model_unless_told_to(shop, orders):
    orders.head(400).write_csv("cut.csv")
    shutil.copy("live.model", "before.model")
    code, said = shop("train cut.csv -a item-knn -o live.model")
    assert (code, "--force" in said) == (3, True)
    assert Path("live.model").read_bytes() == Path("before.model").read_bytes()
    assert (shop("train cut.csv -a item-knn -o live.model --force")[0], len(live()) <= 400) == (0, True)


def test_updates_at_the_same_time_all_count(shop):
    def update(user):
        Path(f"{user}.csv").write_text(f"customer,product,timestamp\n{user},1,{LATER}\n")
        update_file("live.model", f"{user}.csv", "live.model")

    users = ["ann", "bob", "cy"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(update, users))
    assert [history(live(), user) for user in users] == [{1: 1}] * 3


@pytest.mark.parametrize(("days", "found"), [("123", {1: 1}), ("12", {})], ids=["whole", "chosen"])
def test_a_series_of_files_that_the_shell_listed_goes_on(shop, orders, days, found):
    for day, rows in enumerate(orders.iter_slices(1000), 1):
        rows.write_csv(f"day [a]-{day}.csv")
    al.fit([f"day [a]-{day}.csv" for day in days], "popular").save("live.model")
    Path("day [a]-4.csv").write_text(f"customer,product,timestamp\nann,1,{LATER}\n")
    assert history(al.retrain("live.model").data, "ann") == found


def test_a_model_of_the_first_release_is_retrained_once_its_files_are_named(shop):
    formats = Path(__file__).parents[1] / "events" / "formats"
    shutil.copy(formats / "events-1-model.bin", "old.model")
    shutil.copy(formats / "events-1.db", "old.model.events.db")
    Path("plays.csv").write_text("listener;song;plays\na;x;3\na;y;1\nb;x;2\nb;z;7\n")
    assert shop("retrain old.model plays.csv") == shop("retrain old.model --search") == (0, "")
    assert history(al.load("old.model").data, "c") == {"x": 3, "y": 2, "z": 1}
    assert shop("forget old.model --user c")[0] == 0
    assert history(al.read(["plays.csv", "old.model.events.db"]), "c") == {}
