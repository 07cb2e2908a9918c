"""The live state moves with each event, and equals what an update gives."""

from contextlib import closing

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.data.live import tally
from alsoliked.data.live.tally import Entries, Tally
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_log
from alsoliked.model.live import recent
from alsoliked.model.live import state as live_state
from alsoliked.model.live.state import LiveState
from tests.reference.news import DAY, HOUR, READERS, START, events_of, items, live_list, newspaper
from tests.reference.sequences import shop

CUT = START + 5 * DAY


@pytest.fixture(scope="module")
def log():
    return newspaper()


@pytest.fixture(scope="module")
def paper(log):
    return al.fit(log.filter(pl.col("time") < CUT), "two-stage:lists=2500")


@pytest.fixture(scope="module")
def today(log):
    return log.filter(pl.col("time").is_between(CUT, CUT + 12 * HOUR))


def after(model, events, batch=10**9):
    state = LiveState(model)
    for start in range(0, len(events), batch):
        state.add(events[start : start + batch])
    return state


def figures(model):
    """Each item's count, popularity and latest time, by id."""
    stats = model.stats
    rows = zip(model.names.ids.spellings(), stats.counts, stats.popularity, stats.last_seen, strict=True)
    return {item: rest for item, *rest in rows if rest[0]}


@given(
    st.lists(st.tuples(st.integers(0, 5), st.floats(0, 50), st.booleans()), max_size=60), st.integers(1, 9)
)
def test_a_tally_equals_the_plain_sum_in_any_batches(entries, batch):
    rows = [(item, time, 1.0) for item, time, _ in entries]
    rows += [(item, time, -1.0) for item, time, is_taken_back in entries if is_taken_back]
    half_lives, first = np.array([4.0, np.inf]), np.arange(6.0).reshape(3, 2)

    def ages(times):
        return 50 - times

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tally, "LATEST", 3)
        found = Tally.of(half_lives, first, 20.0)
        for start in range(0, len(rows), batch):
            found = found.plus(Entries(*map(np.array, zip(*rows[start : start + batch], strict=True))), ages)
    expected = np.zeros((6, 2))
    expected[:3] = first * 2 ** (-30 / half_lives)
    for item, time, weight in rows:
        expected[item] += weight * 2 ** ((time - 50) / half_lives)
    assert found.totals(ages, 6) == pytest.approx(expected, abs=1e-9)
    assert len(found.latest.items) <= 6


@pytest.fixture(scope="module")
def small_shops():
    rows = shop().filter(pl.col("user") < 12)
    weights = {"view": 1, "buy": 4}
    return [
        al.fit(rows, "popular:half_life=7d"),
        al.fit(rows, "item-knn", event_weights=weights),
        al.fit(rows.drop("event").with_columns(rating=pl.col("item") % 5 + 1), "popular:half_life=7d"),
    ]


@settings(max_examples=25)
@given(st.data())
def test_the_counts_equal_those_of_an_update_with_the_same_events(small_shops, tmp_path_factory, drawn):
    model = drawn.draw(st.sampled_from(small_shops))
    kinds = [None] if model.data.scale else ["buy", "buy", "view", "return", "dislike"]
    values = [1.0, 4.0, 5.0] if model.data.scale else [1.0, 2.0]
    known = model.data.items.spellings()[:3]
    one = st.tuples(*map(st.sampled_from, (["0", "1", "new"], [*known, "x", "y"], values, kinds)))
    rows, end = drawn.draw(st.lists(one, min_size=1, max_size=25)), model.data.clock.newest
    events = [
        Event(user, item, value, end + 2 * DAY + 700 * place, kind=kind)
        for place, (user, item, value, kind) in enumerate(rows)
    ]
    path = tmp_path_factory.mktemp("live") / "events.db"
    with closing(open_log(path, private_like=path.parent)) as store:
        store.append(events, model.data.feedback, model.data.scale)
    live, updated = (
        figures(after(model, events, drawn.draw(st.integers(1, 25))).model),
        figures(model.update(path)),
    )
    assert live.keys() == updated.keys()
    takes_back = any(event.kind in ("return", "dislike") for event in events)
    for item, (count, popularity, last_seen) in updated.items():
        assert live[item][0] == count
        if not takes_back:  # which can turn an update's clock back, while the live one stays where it was
            assert live[item][1:] == [pytest.approx(popularity, rel=1e-4), last_seen]


def test_lists_equal_those_of_an_update_and_do_not_depend_on_the_batches(paper, today):
    events, updated = events_of(today), paper.update(today)
    whole, singly = after(paper, events), after(paper, events, 1)
    for user in range(0, READERS, 7):
        live, expected = live_list(whole, user, 5), updated.recommend(user, 5)
        assert live == live_list(singly, user, 5)
        assert items(live) == items(expected) and {record.source for record in live} == {"model"}
        assert [record.score for record in live] == pytest.approx([each.score for each in expected], rel=1e-3)
    assert items(live_list(whole, "stranger")) == items(updated.recommend(history=[]))


def test_a_saved_model_keeps_its_live_state(paper, today, tmp_path):
    paper.save(tmp_path / "model")
    events = events_of(today)
    for loaded in (al.load(tmp_path / "model"), al.load(tmp_path / "model", mmap=True)):
        assert live_list(after(loaded, events), 3) == live_list(after(paper, events), 3)


def test_a_new_article_goes_to_the_readers_who_are_like_its_first_ones(paper, today):
    state, now = after(paper, events_of(today)), today["time"].max()
    assert "scoop" not in state.model.names.ids.listed
    state.add([Event(str(user), "scoop", 1.0, now + user) for user in range(0, 24, 2)])

    def rank(user):
        return [*items(live_list(state, user, 30)), "scoop"].index("scoop")

    like, unlike = (np.mean([rank(user) for user in range(first, READERS, 2)]) for first in (24, 25))
    assert like < 1.5 and like + 1 < unlike
    (best,) = live_list(state, 24, 1, only=["scoop"], explain=True)
    assert best.source == "model" and sum(each.contribution for each in best.reasons) == pytest.approx(
        best.score
    )
    assert "scoop" not in items(live_list(state, 0, 30))


def test_a_shop_lists_a_new_product_that_sells():
    rows = shop().drop("event")
    state, end = LiveState(al.fit(rows, "two-stage:split=time,period=7d,lists=2000")), rows["time"].max()
    state.add([Event(str(user), "new", 1.0, end + 600 * user) for user in range(25)])
    assert np.mean(["new" in items(live_list(state, user)) for user in range(25, 45)]) > 0.8


def test_one_person_counts_once_however_busy(paper, today, monkeypatch):
    monkeypatch.setattr(recent, "MOST_PENDING", 5)
    state, now = after(paper, events_of(today)), today["time"].max()
    for place in range(60):
        state.add([Event("robot", f"spam {place % 20}", 1.0, now + place)])
    assert figures(state.model)["spam 0"][:2] == [1, pytest.approx(1, rel=0.05)]
    assert not any(str(item).startswith("spam") for item in items(live_list(state, "stranger", 2)))


def test_an_event_from_a_fast_clock_does_not_make_the_others_old(paper, today):
    state = after(paper, events_of(today))
    before = [items(live_list(state, user, 5)) for user in range(20)]
    state.add([Event("wrong clock", "0", 1.0, today["time"].max() + 20 * HOUR)])
    now = [items(live_list(state, user, 5)) for user in range(20)]
    assert np.mean([len({*first} & {*second}) for first, second in zip(before, now, strict=True)]) > 3.5


def test_the_filters_go_by_the_live_counts(small_shops):
    state, end = LiveState(small_shops[1]), small_shops[1].data.clock.newest
    state.add([Event(user, "new", 1.0, end + 2 * HOUR) for user in "ab"])
    assert items(live_list(state, "c", active_within="1h")) == ["new"]
    assert "new" not in items(live_list(state, "c", 999, min_ratings=3))
    state.add([Event("c", "new", 1.0, end + 2 * HOUR), Event("d", "only shown", None, end, kind="shown")])
    assert "new" in items(live_list(state, "d", 999, min_ratings=3))
    for filters in ({}, {"explore": 3}, {"variety": 0.5}, {"where": "item!=3"}):
        assert "only shown" not in items(live_list(state, "e", 999, **filters))
    assert state.model.similar_items("new") == [] and state.model.similar_items(3)


def test_memory_is_bounded_and_what_is_dropped_is_read_again(paper, today, monkeypatch):
    monkeypatch.setattr(recent, "MOST_IN_MEMORY", 30)
    monkeypatch.setattr(live_state, "MOST_NEW_ITEMS", 9)
    events, added = events_of(today), []
    bounded = LiveState(paper, lambda users: [event for event in added if event.user in users])
    for start in range(0, len(events), 20):
        bounded.add(events[start : start + 20])
        added += events[start : start + 20]
        bounded.trim()
    assert sum(each.size for each in bounded._recent._of_user.values()) <= 30
    assert len(bounded.model.names.ids) == len(paper.names.ids) + 9
    whole = after(paper, events)
    assert all(live_list(bounded, user) == live_list(whole, user) for user in range(0, READERS, 9))


class TestFatigue:
    @pytest.fixture(params=["ials", "popular", "two-stage:lists=500"])
    def state(self, request):
        return LiveState(al.fit(shop().drop("event"), request.param))

    def show(self, state, user, listed, *times):
        end = state.model.data.clock.newest
        state.add(
            [Event(str(user), str(item), None, end + at, kind="shown") for at in times for item in listed]
        )

    @pytest.mark.parametrize("user", [3, "stranger"])
    def test_an_ignored_item_sinks_and_recovers(self, state, user):
        before, others = live_list(state, user), live_list(state, 4)
        self.show(state, user, [before[0].item], *range(HOUR, 13 * HOUR, HOUR))
        tired = live_list(state, user, 99, explain=True)
        assert tired[0].item != before[0].item and items(live_list(state, user, 3)) == items(tired)[:3]
        (sunk,) = [record for record in tired if record.item == before[0].item]
        assert sum(reason.contribution for reason in sunk.reasons) == pytest.approx(sunk.score, rel=1e-4)
        assert [r.contribution < 0 for r in sunk.reasons if r.text == "shown before, and ignored"] == [True]
        assert live_list(state, 4) == others
        self.show(state, "somebody else", [1], 30 * DAY)
        assert live_list(state, user) == before

    def test_reloading_changes_nothing(self, state):
        before = live_list(state, 3)
        self.show(state, 3, items(before), *range(0, 200, 10))
        assert live_list(state, 3) == before

    def test_a_history_may_hold_impressions(self, state):
        model, end = state.model, state.model.data.clock.newest
        best = model.recommend(3)[0].item
        shown = [(best, None, end + hours * HOUR, "shown") for hours in range(12)]
        assert model.recommend(3, history=shown)[0].item != best


@pytest.fixture(scope="module")
def model():
    return al.fit(newspaper(with_shown=True).filter(pl.col("time") < CUT), "two-stage:lists=2500")


class TestLearntFatigue:
    def test_what_was_ignored_sinks_and_a_reload_changes_nothing(self, model):
        assert model.engine.scorer.learnt_fatigue
        end, ratios = model.data.clock.newest, []
        for user in range(20):
            state = LiveState(model)
            before = live_list(state, user)
            state.add(
                [
                    Event(str(user), str(item), None, end + at, kind="shown")
                    for item in items(before)
                    for at in (5, 9)
                ]
            )
            assert items(live_list(state, user)) == items(before)
            state = after(
                model,
                [Event(str(user), str(before[0].item), None, end + at, kind="shown") for at in (0, 400, 800)],
            )
            ratios.append(live_list(state, user, only=[before[0].item])[0].score / before[0].score)
        assert np.median(ratios) < 0.7

    def test_impressions_stay_out_of_the_file(self, model, tmp_path):
        clicks = newspaper(with_shown=True).filter(pl.col("time") < CUT, event="click")
        model.save(tmp_path / "shown")
        al.fit(clicks, "two-stage:lists=100").save(tmp_path / "plain")
        assert (tmp_path / "shown").stat().st_size < 1.15 * (tmp_path / "plain").stat().st_size

    def test_a_page_is_ranked_whole(self, model):
        page = [*model.data.items.listed[::9], "unknown"]
        ranked = model.rank(page, 3)
        assert sorted(map(str, items(ranked))) == sorted(map(str, page)) and ranked[-1].item == "unknown"
        assert ranked[0].item > np.median(page[:-1])
