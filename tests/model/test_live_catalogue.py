"""Posts and files on one catalogue, in a made-up shop: the newest word wins, by every route."""

import os
import random
import time
from dataclasses import replace

import pytest

import alsoliked as al
from alsoliked.data.catalogue.listing import Listing
from alsoliked.data.updates.posted_items import marked_by_source
from alsoliked.errors import AlsoLikedError, NotReplacedError
from alsoliked.events.log import Change
from alsoliked.events.pending import Learner, PendingEvents
from alsoliked.events.sqlite import open_log
from alsoliked.io.attributes.patches import patches_of
from alsoliked.model.live.state import LiveState
from alsoliked.server.event_log.following import LogFollower


class Shop:
    """Its clock ticks with each write. Items from 20 up are cold."""

    def __init__(self, folder):
        self.rows, self.items, self.model = folder / "rows.csv", folder / "items.csv", folder / "shop.model"
        self.events, self.now = folder / "shop.model.events.db", time.time() - 10_000
        pairs = (f"{user},{(user + step) % 20}\n" for user in range(60) for step in range(3))
        self.rows.write_text("user,item\n" + "".join(pairs))
        self.export(range(24))
        al.fit(self.rows, "item-knn", items=self.items).save(self.model)
        self.log = open_log(self.events, private_like=self.model)

    def export(self, items, stock=5, path=None):
        path, self.now = path or self.items, self.now + 1
        path.write_text("item,title,stock\n" + "".join(f"{item},Thing {item},{stock}\n" for item in items))
        os.utime(path, (self.now, self.now))
        return path

    def patch(self, item, **cells):
        patches = marked_by_source(patches_of([(str(item), cells)], None), al.load(self.model).data)
        self._record(item, patches[str(item)])

    def withdraw(self, item):
        self._record(item, None)

    def _record(self, item, body):
        self.now += 1
        self.log.record([Change("item", str(item), body, self.now)])

    def update(self, source=None, **options):
        al.load(self.model).update(source, **options).save(self.model)
        return stock_in(al.load(self.model))

    def retrain(self):
        al.retrain(self.model)
        return stock_in(al.load(self.model))

    def served(self):
        state = LiveState(al.load(self.model))
        state.change_items(self.log.changes("item"))
        return stock_in(state.model)


def stock_in(model):
    """The stock of each item that may be listed."""
    stock, ids = model.names.column("stock").text, model.names.ids
    return {
        each.item: stock[ids.position(each.item)]
        for each in model.recommend(history=[], n=99, where="item>-1")
    }


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    yield shop
    shop.log.close()


def test_every_route_takes_the_posts_in_and_twice_changes_nothing(shop):
    shop.patch(1, stock=0)
    shop.patch(2, stock=None)
    shop.patch(50, title="New thing", stock=7)
    shop.withdraw(3)
    expected = {item: "5" for item in range(24) if item != 3} | {1: "0", 2: None, 50: "7"}
    assert shop.served() == expected
    assert stock_in(al.fit([shop.rows, shop.events], "popular", items=shop.items)) == expected
    assert shop.update(shop.events) == shop.update(shop.events) == shop.served() == expected
    assert shop.retrain() == shop.retrain() == shop.served() == expected
    assert stock_in(al.rollback(shop.model)) == expected


def test_the_newest_word_wins(shop, tmp_path):
    shop.patch(1, stock=1)
    shop.withdraw(2)
    between = shop.export([1, 2, 3, 4], stock=9, path=tmp_path / "more.csv")
    shop.patch(3, stock=3)
    shop.withdraw(4)
    shop.update(shop.events)
    for stock in (shop.update(items=between), shop.served(), shop.retrain()):
        assert [stock.get(item) for item in (1, 2, 3, 4)] == ["9", "9", "3", None]
    shop.export(range(24), stock=6)
    assert shop.retrain() == shop.served() == dict.fromkeys(range(24), "6")


@pytest.mark.parametrize("how", ["update", "retrain"])
def test_reading_the_own_source_withdraws_what_it_has_lost(shop, how):
    def read_again():
        return shop.retrain() if how == "retrain" else shop.update(shop.events, items=shop.items)

    shop.patch(50, stock=7)
    shop.patch(1, stock=1)
    shop.patch(23, stock=1)
    shop.export([0, *range(2, 23)])
    assert read_again().keys() == read_again().keys() == shop.served().keys() == {0, *range(2, 23), 50}
    shop.export(range(24))
    assert read_again().keys() == {*range(24), 50}


def test_a_cut_off_source_or_another_file_withdraws_nothing(shop, tmp_path, caplog):
    assert len(shop.update(items=shop.export(range(22), path=tmp_path / "more.csv"))) == 24
    shop.export(range(5))
    with pytest.raises(NotReplacedError, match="5 rows"):
        shop.retrain()
    assert len(shop.update(items=shop.items)) == 24
    assert "nothing is withdrawn" in caplog.text


@pytest.mark.parametrize("seed", range(2))
def test_any_mix_of_posts_and_exports_ends_with_the_newest_words(shop, seed):
    chance, stock, withdrawn = random.Random(seed), dict.fromkeys(range(24), "5"), set()
    in_source = set(stock)
    for step in range(10, 40):
        item, action = chance.choice([1, 2, 22, 50]), chance.random()
        if action < 0.5:
            shop.patch(item, stock=step)
            stock[item] = str(step)
            withdrawn.discard(item)
        elif action < 0.7:
            shop.withdraw(item)
            withdrawn.add(item)
        elif action < 0.8:
            shop.update(shop.events)
        else:
            exported = set(range(24)) - {item}
            shop.export(sorted(exported), stock=step)
            shop.retrain() if chance.random() < 0.5 else shop.update(items=shop.items)
            stock |= dict.fromkeys(exported, str(step))
            withdrawn, in_source = (withdrawn | in_source) - exported, exported
        assert shop.served() == {item: figure for item, figure in stock.items() if item not in withdrawn}


def test_a_stock_figure_rebuilds_no_other_column_and_no_content_model(shop):
    state = LiveState(al.load(shop.model))
    titles, scorer = state.model.names.column("title"), state.model.engine.content_scorer
    shop.patch(1, stock=0)
    state.change_items(shop.log.changes("item"))
    assert stock_in(state.model)[1] == "0"
    assert state.model.names.column("title") is titles and state.model.engine.content_scorer is scorer


def dated_model(shop, **filters):
    items = {
        "item": [*range(25)],
        "title": [*(f"Thing {item}" for item in range(20)), None, "Old", "Older", "Recent", "Newest"],
        "published": ["2020-01-01"] * 20
        + ["2024-03-05", "2011-01-01", "2010-01-01", "2024-02-20", "2024-03-01"],
    }
    return al.fit(shop.rows, "item-knn", items=items, **filters)


def test_explore_prefers_what_came_lately_and_has_a_name(shop):
    model = dated_model(shop)
    assert [each.item for each in model.recommend(history=[], explore=5) if each.source == "new"] == [
        24,
        23,
        21,
        22,
    ]
    assert {each.item for each in model.recommend(1, explore=2)[1:3]} == {23, 24}
    later = model.update(items={"item": [77], "title": ["Launch"]})
    assert later.recommend(1, explore=1)[1].item == 77


def test_now_is_never_frozen(shop, monkeypatch):
    march_2024 = 1_709_337_600  # the 2nd
    monkeypatch.setattr(time, "time", lambda: march_2024)
    model = dated_model(shop, where="published>now-2w", boost="published>now-2d:2")
    assert {each.item: each.boost for each in model.recommend(1)} == {20: 2, 23: None, 24: 2}
    monkeypatch.setattr(time, "time", lambda: march_2024 + 4 * 86_400)
    assert {each.item: each.boost for each in model.recommend(1)} == {20: 2, 24: None}
    with pytest.raises(AlsoLikedError, match="span of time"):
        model.recommend(1, where="published>now-2x")


@pytest.mark.parametrize("how", ["update", "retrain"])
def test_a_file_that_has_no_record_of_its_source_keeps_what_updates_brought(shop, tmp_path, how):
    model = al.load(shop.model).update(items=shop.export([50], path=tmp_path / "launch.csv"))
    as_in_format_2 = replace(model.data, catalogue=model.data.catalogue.dated(0.0), listing=Listing())
    al.Model(replace(model.contents, data=as_in_format_2)).save(shop.model)
    shop.patch(1, stock=1)
    shop.update(shop.events)
    for in_source in (range(24), range(23)):
        shop.export(in_source)
        shop.retrain() if how == "retrain" else shop.update(items=shop.items)
        assert set(al.load(shop.model).data.listing.withdrawn) == {str(n) for n in range(len(in_source), 24)}


def test_a_new_model_does_not_revive_a_patched_item_that_the_source_has_lost(shop):
    for item in (22, 23, 50):
        shop.patch(item, stock=1)
    shop.export(range(22))
    shop.patch(22, stock=2)
    expected = dict.fromkeys(range(22), "5") | {22: "2", 50: "1"}
    assert stock_in(al.fit([shop.rows, shop.events], "popular", items=shop.items)) == expected
    al.fit(shop.rows, "popular", items=shop.items).save(shop.model)
    assert shop.served() == shop.retrain() == expected
    shop.patch(23, stock=3)
    assert shop.served() == expected | {23: "3"}


def test_a_patch_that_is_replaced_while_the_log_is_read_is_not_missed(shop, monkeypatch):
    model = al.load(shop.model)
    worker = LogFollower(model, PendingEvents(shop.log, Learner.of(model.data)))
    shop.patch(1, stock=1)
    head = shop.log.head()
    shop.patch(1, stock=2)
    monkeypatch.setattr(shop.log, "head", lambda: head)
    worker.catch_up()
    assert stock_in(worker.state.model)[1] == "2"


@pytest.mark.parametrize("name", ["*", "^a.*$", " ", "Item"])
def test_a_column_name_that_cannot_be_kept_is_refused(name):
    with pytest.raises(AlsoLikedError, match="cannot be called"):
        patches_of([("1", {name: "x"})], None)
