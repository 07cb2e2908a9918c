"""The second stage learns from what a server would have known, and its live features are as defined."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alsoliked as al
from alsoliked.algorithms.shared.popularity import Popularity
from alsoliked.data.events import Events
from alsoliked.data.live import timeline as timelines
from alsoliked.data.live.activity import HALF_LIVES
from alsoliked.data.live.impressions import judged
from alsoliked.data.live.timeline import Showings, Timeline
from alsoliked.data.rows import Rows
from alsoliked.data.splits.choosing import choose_split
from alsoliked.data.user_blocks import OneBlock
from alsoliked.model.engine import Engine
from alsoliked.model.file.saving import Contents
from alsoliked.model.live.state import LiveState
from alsoliked.model.recommender import Recommender
from alsoliked.ranking.two_stage.features import collect
from alsoliked.ranking.two_stage.network import Network
from alsoliked.ranking.two_stage.scorer import TwoStageScorer
from tests.reference.news import DAY, HOUR, START, events_of, newspaper
from tests.reference.sequences import shop


@pytest.fixture(scope="module")
def log():
    return newspaper(3, with_shown=True)


def replayed(data, algorithm, until):
    """For each case of the last period up to a time: its user and time, and each candidate's features."""
    held_out, showings = algorithm.training_split.slices(data, 10**6)[0], Showings(data)
    train, cases = data.with_events(held_out.in_training), held_out.cases
    stage = algorithm.fit_first_stage(OneBlock(train), showings)()
    cases = cases.take(~cases.is_newcomer & (cases.asked_at(0) <= until))
    found, activity = {}, stage.live.activity
    for places, histories in Timeline.of(data, held_out).replay(
        cases, train, [activity], activity.pace, showings
    ):
        batch = stage.batch(histories, seen=False)
        for row, item, values in zip(
            batch.rows, batch.candidates.table.indices, collect(batch)[1].T, strict=True
        ):
            found.setdefault((cases.users[places[row]], cases.asked_at(0)[places[row]]), {})[item] = (
                values.tolist()
            )
    return found, stage


def test_news_is_replayed_at_its_own_pace_and_a_steady_shop_is_not(log):
    fast, steady = (al.TwoStage().resolved(al.read(rows)) for rows in (log, shop().drop("event")))
    assert (fast.split, fast.pace, fast.fallback_half_life) == ("replay", "8h", "10min")
    assert steady.split == "time" and steady.pace == steady.period
    assert choose_split(al.read(shop())).kind == "replay"  # its views tell what is about to be bought
    assert al.TwoStage().resolved(al.read(log.drop("time"))).pace is None


def test_auto_measures_live_bestsellers_and_beats_them():
    board = al.fit(newspaper(), "auto:effort=0.2").notes["leaderboard"]
    assert board[0]["spec"].startswith("two-stage") and board[1]["spec"] in (
        "popular:half_life=10min",
        "popular:half_life=1h",
    )
    assert board[1]["ndcg"] > 3 * board[2]["ndcg"]


def test_changing_later_rows_changes_no_example(log):
    data, until = al.read(log), START + 2.6 * DAY
    algorithm, random = al.TwoStage(split="replay", period="1d").resolved(data), np.random.default_rng(1)

    def changed(table):
        is_later = table.rows.times > until
        items = np.where(is_later, random.integers(len(table.items), size=len(table)), table.rows.items)
        return replace(table, rows=replace(table.rows, items=items.astype(np.int32)))

    other = replace(data.with_rows(changed(data.event_table())), impressions=changed(data.impressions))
    examples = replayed(data, algorithm, until)[0]
    assert len(examples) > 300 and examples == replayed(other, algorithm, until)[0]
    assert replayed(data, algorithm, until + HOUR)[0] != replayed(other, algorithm, until + HOUR)[0]


def test_an_example_has_the_features_that_a_server_would_have_had(monkeypatch):
    monkeypatch.setattr(timelines, "_STEP", 1e-9)
    data = al.read(log := newspaper(3))
    algorithm = al.TwoStage(split="replay", period="1d").resolved(data)
    cut = algorithm.training_split.edges(data, 1)[0]
    examples, stage = replayed(data, algorithm, cut + 3 * HOUR)
    scorer = TwoStageScorer(stage, Network(np.zeros(0), np.zeros((0, 0)), np.zeros(0), np.zeros(0)), [])
    state = LiveState(Recommender(Engine(Contents(algorithm, {}, stage.data), scorer=scorer)))
    for (time,), rows in log.filter(pl.col("time") > cut).head(80).group_by("time", maintain_order=True):
        (user,) = state.users([str(rows["user"][0])])
        batch = stage.batch(state.model.engine.history_of(user.id, user.history), seen=False)
        expected = examples[user.position, time]
        assert batch.candidates.table.indices.tolist() == list(expected)
        assert pytest.approx(np.array(list(expected.values())), rel=1e-3, abs=1e-4) == collect(batch)[1].T
        state.add(events_of(rows))


def test_every_live_feature_equals_its_definition(log):
    model, user = al.fit(log, "two-stage:lists=200"), 5
    stage, data = model.engine.scorer._first_stage, model.data
    pace, now, tastes = stage.live.activity.pace, data.clock.newest, stage.live.activity.tastes.astype(float)
    rows = log.with_columns(age=(now - pl.col("time")) / pace)
    clicks, shown = rows.filter(event="click"), rows.filter(event="shown")
    people = clicks.group_by("item", "user").agg(pl.min("age"))
    reached = shown.group_by("item", "user").agg(pl.max("age"))
    born = {item: min(age, 18) for item, age in clicks.group_by("item").agg(pl.max("age")).rows()}
    own = clicks.filter(user=user)
    ages, ignored = own["age"].to_numpy(), shown.filter(user=user)

    def count(table, item, life):
        total = np.exp2(-table.filter(item=item)["age"].to_numpy() / life).sum()
        return total * (total >= 1e-4)

    def mean_taste(item):
        users = data.users.positions(people.filter(item=item)["user"])
        return tastes[users].sum(axis=0) / (len(users) + 3)

    history = [(item, None, time, "shown") for item, time in ignored.select("item", "time").rows()]
    batch = stage.batch(model.engine.history_of(user, history), seen=True)
    names, features = collect(batch)
    back, means = np.arange(len(own))[::-1], np.array([mean_taste(item) for item in own["item"]])
    for position, values in zip(batch.candidates.table.indices, features.T, strict=True):
        item = data.items[position]
        later, is_own = ages[ages < born[item]], (own["item"] == item).to_numpy()
        times = ignored.filter(pl.col("item") == item, pl.col("age") < ages[is_own].min(initial=np.inf))[
            "age"
        ]
        expected = {
            "item:people": len(people.filter(item=item)),
            "item:age": born[item],
            "trend:idle for": people.filter(item=item)["age"].min(),
            "habit:item age": np.log1p(100 * (np.array([born[each] for each in own["item"]]) - ages)).mean(),
            "habit:item people": np.log1p([len(people.filter(item=each)) for each in own["item"]]).mean(),
            "habit:events 4": np.exp2(-ages / 4).sum(),
            "chance:events since it appeared": len(later),
            "chance:events while it was fresh": np.exp2(6 * (later - born[item])).sum(),
            "chance:own events": is_own.sum(),
            "ignored:times": len(times),
            "ignored:times 4": np.exp2(-times.to_numpy() / 4).sum(),
        }
        for life in HALF_LIVES:
            expected[f"trend:people {life:.2g}"] = count(people, item, life)
        expected["shown:click rate 1"] = (count(people, item, 1) + 0.1) / (count(reached, item, 1) + 1)
        for view, weights in {"last": back == 0, "recent": np.exp(-back / 5), "all": back >= 0}.items():
            mean, of_item = weights @ means / weights.sum(), mean_taste(item)
            expected[f"taste:{view} cosine"] = mean @ of_item / np.linalg.norm(mean) / np.linalg.norm(of_item)
            expected[f"taste:{view} dot"] = pytest.approx(mean @ of_item, rel=0.01, abs=5)
        for name, value in expected.items():
            assert values[names.index(name)] == (
                value if "dot" in name else pytest.approx(value, rel=2e-3, abs=3e-3)
            ), name


moments = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 2), st.integers(0, 12).map(lambda n: n * 100.0)), max_size=14
)


@given(moments, moments)
def test_impressions_are_judged_as_described(shown, done):
    def as_rows(rows):
        users, items, times = np.array(sorted(rows, key=lambda row: (row[0], row[2]))).reshape(-1, 3).T
        return Rows(users.astype(np.int32), items.astype(np.int32), np.ones(len(times), np.float32), times)

    events = Events.of(as_rows(done), np.zeros(len(done), np.int32), 2)
    found = judged(as_rows(shown), events, np.full(2, 1200.0), 3)
    for user in range(2):
        acts, ignored, waiting = [(item, time) for each, item, time in done if each == user], [], set()
        for item in range(3):
            last = -np.inf
            for time in sorted(time for *pair, time in shown if pair == [user, item]):
                if time > 900 and not any(at >= time for _, at in acts):
                    waiting.add(item)
                elif not any(each == item and at >= time for each, at in acts):
                    if time - last >= 300 or any(last <= at < time for _, at in acts):
                        ignored.append((item, 1200 - time))
                    last = time
        assert list(zip(*found.ignored.row(user), strict=True)) == ignored
        assert set(found.undecided.row(user)[0]) == waiting


QUICK = "two-stage:split=replay,period=1d,lists=150,hidden=16"


def test_the_pace_is_no_finer_than_the_times():
    dated = newspaper(8).with_columns(pl.col("time") // DAY * DAY)
    algorithm = al.TwoStage().resolved(al.read(dated))
    assert algorithm.pace == algorithm.period == "1d"


def test_a_model_that_had_no_example_gives_reasons():
    rows = pl.DataFrame(
        {"user": range(40), "item": np.arange(40) % 5, "time": START + 3 * HOUR * np.arange(40)}
    )
    entries = al.fit(rows, QUICK).recommend(0, explain=True)
    assert len(entries) == 4
    for entry in entries:
        assert sum(reason.contribution for reason in entry.reasons) == pytest.approx(entry.score)


def test_bestsellers_among_the_candidates_are_as_live_in_training_as_in_serving(monkeypatch):
    moved, plus = [], Popularity.plus
    monkeypatch.setattr(Popularity, "plus", lambda *arguments: moved.append(1) or plus(*arguments))
    al.fit(newspaper(3), f"{QUICK},candidates=[popular;ease]")
    assert moved


def test_a_forgotten_user_leaves_the_live_counts():
    rows = pl.concat(
        [newspaper(3), pl.DataFrame({"user": 777, "item": 900, "time": START + 2.9 * DAY + 0.5})]
    )
    model = al.fit(rows, QUICK)
    item, activity = model.data.items.position(900), model.forget(777).engine.scorer.live_counts[-1]
    assert activity.people[item] == 0 and not activity.taste_sums[item].any()
    assert START + 2.9 * DAY + 0.5 not in activity.recent.latest.times


@pytest.fixture(scope="module")
def crawled():
    """A model whose fit left out user 999, who alone has had the items from 200 on."""
    crawl = pl.DataFrame(
        {"user": 999, "item": range(6000), "time": np.linspace(START, START + 3 * DAY, 6000)}
    )
    return al.fit(pl.concat([newspaper(3), crawl], how="vertical_relaxed"), QUICK)


def test_erasing_a_crawler_leaves_no_count_below_zero(crawled):
    state = LiveState(crawled)
    state.take_out(np.array([crawled.data.users.position(999)], np.int32))
    engine = state.model.engine
    batch = engine.scorer._first_stage.batch(engine.history_of(None, [140, 5000]), seen=False)
    assert np.isfinite(collect(batch)[1]).all()


def test_a_crawler_does_not_make_a_model_stale_at_its_first_update(crawled):
    assert crawled.update(pl.DataFrame({"user": [1], "item": [3], "time": [START + 3 * DAY]})).stale is None


@pytest.mark.parametrize("name", ["taste_sums", "people", "recent items", "recent half_lives"])
def test_live_counts_of_the_wrong_type_are_refused(crawled, name):
    state, key = crawled.contents.state, f"activity/{name}"
    wrong = state[key].astype(np.float16 if name == "recent items" else np.int8)
    with pytest.raises(al.AlsoLikedError, match="do not fit together"):
        crawled.algorithm.scorer(state | {key: wrong}, crawled.data)


def test_the_order_of_the_rows_changes_nothing(log):
    first, second = (
        al.fit(rows, QUICK).contents.state for rows in (log, log.sample(fraction=1, shuffle=True, seed=0))
    )
    assert [key for key in first if first[key].tobytes() != second[key].tobytes()] == []
