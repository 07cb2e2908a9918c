"""Every feature of the second stage against a slow reference, one history and one candidate at a time."""

import numpy as np
import polars as pl
import pytest

import alsoliked as al
from alsoliked.data.catalogue.item_features import item_features
from alsoliked.data.user_blocks import OneBlock
from alsoliked.ranking.segments import Segments
from alsoliked.ranking.two_stage.features import collect
from tests.reference.sequences import chains, shop
from tests.reference.tables import catalogue, tastes

WEIGHTS = {"view": 1, "buy": 4}
AGES = pl.DataFrame({"user": range(90), "group": [f"g{user % 3}" for user in range(90)]})
CASES = {
    "next": lambda: (al.read(chains(60, 30), ordered=True, items=catalogue(60)), "repeats=true"),
    "time": lambda: (al.read(shop(30), event_weights=WEIGHTS), "repeats=true,period=7d"),
    "last": lambda: (al.read(tastes()), "candidates=[ease;user-knn;popular],signals=[spectral]"),
    "random": lambda: (al.read(tastes().drop("time"), users=AGES), "attributes=true"),
}


class Plain:
    """One user's events, and the definitions that go with them."""

    def __init__(self, data, user, strategy):
        events = data.events.part(user, user + 1)
        self.items, self.steps, self.kinds = events.items.astype(int), events.steps, events.kinds
        self.back = self.steps.max() - self.steps
        is_timed = strategy.period is not None
        self.age = (data.times.max() - events.times) / strategy.period_seconds if is_timed else 0 * self.back
        self.likes = np.log2(1 + events.values) if data.event_weights else np.ones(len(events))
        if data.scale:
            self.likes = np.maximum((events.values - 2) / 2, 0)
        self.amounts = self.likes if data.scale else np.log1p(events.values)
        popularity = (data.item_counts / data.item_counts.mean())[self.items] + 0.05
        factors = {
            "last": self.back == 0,
            "previous": self.back == 1,
            "recent": np.exp(-self.back / 2.5) * (self.back < 12),
            "earlier": np.exp(-self.back / 12) * (self.back < 40),
            "period": 0.5 ** (self.age / 2),
            "season": 0.5 ** (self.age / 10),
            "all": 1,
            "favourites": (self.amounts / self.amounts.mean()) ** 2,
            "rare": popularity**-0.5,
            "common": popularity**0.5,
        }
        self.views = {name: factor * self.likes for name, factor in factors.items()}

    def activity(self):
        first_of_step = np.unique(self.steps, return_index=True)[1]
        return {
            "events": len(self.items),
            "distinct share": len(set(self.items)) / len(self.items),
            "mean amount": self.amounts.mean(),
            "steps": len(first_of_step),
            "idle for": self.age.min(),
            "age": self.age.max(),
        } | {f"steps {life}": np.sum(0.5 ** (self.age[first_of_step] / life)) for life in (2, 10)}

    def repeats(self, item):
        own = self.items == item
        back, age, times = self.back[own], self.age[own], own.sum()
        gap = np.ptp(age) / (times - 1) if times > 1 else 0
        found = {"times": times, "amount": self.amounts[own].sum(), "first": back.max(initial=0)}
        found |= {"share of steps": times / (found["first"] + 2), "opened": np.sum(self.steps[own] == 0)}
        found |= {"nearness": (1 / (1 + back)).max(initial=0), "recency": (1 / (1 + age)).max(initial=0)}
        found |= {
            "age": age.max(initial=0),
            "gap": gap,
            "due": (age.min() + 0.1) / (gap + 0.1) if times > 1 else 0,
        }
        found |= {f"{steps} steps back": np.sum(back == steps) for steps in range(3)}
        found |= {f"steps {memory}": np.exp(-back / memory).sum() for memory in (2.5, 10, 40)}
        return found | {f"periods {life}": np.sum(0.5 ** (age / life)) for life in (0.5, 2, 6, 20)}


def plain_traits(data, strategy):
    people = [Plain(data, user, strategy) for user in range(data.n_users)]
    items, users = np.concatenate([p.items for p in people]), data.item_counts

    def total(per_person):
        return np.bincount(items, np.concatenate([per_person(p) + 0.0 * p.back for p in people]))

    events = total(lambda p: 1)

    def mean(per_person, damping=2):
        return (total(per_person) - events * total(per_person).sum() / events.sum()) / (events + damping)

    values = data.events.values if data.scale else np.log1p(data.events.values)
    for person, own in zip(people, np.split(values, data.events.indptr[1:-1]), strict=True):
        person.surplus = own - own.mean()
    age, slower = np.concatenate([p.age for p in people]), events / events.mean()
    found = {
        "popular:users": users / users.mean(),
        "item:activity of its users": mean(lambda p: np.log1p(len(p.items))),
        "item:repeat rate": (events - users) / (users + 2),
        "item:repeated at once": total(lambda p: np.append(False, np.diff(p.items) == 0)) / (users + 2),
        "rating:mean" if data.scale else "item:amount": mean(lambda p: p.surplus, 5),
        "item:lateness": mean(lambda p: (p.steps + 0.5) / (p.steps.max() + 1)),
        "item:ends a history": mean(lambda p: p.back < 3),
        "item:age": np.array([age[items == item].max() for item in range(data.n_items)])
        / max(age.max(), 1e-9),
        "trend:idle for": np.array([age[items == item].min() for item in range(data.n_items)]),
    }
    for life in (8, 3, 1, 0.35, 0.12):
        recent = np.bincount(items, 0.5 ** (age / life))
        found[f"trend:popularity {life}"] = recent = recent / recent.mean()
        found[f"trend:growth {life}"], slower = np.log((recent + 0.3) / (slower + 0.3)), recent
    return found


def plain_child(scorer, detail, person, history, item, viewed):
    if detail == "score":
        return scorer.scores(history)[0, item]
    if detail == "cosine":
        vector = scorer.fold_in(history)[0]
        return vector @ scorer.items[item] / np.linalg.norm(vector) / np.linalg.norm(scorer.items[item])
    if detail.startswith("smoothest"):
        width = scorer.items.shape[1] // int(detail.partition("/")[2])
        return scorer.fold_in(history)[0, :width] @ scorer.items[item, :width]
    if "near" in detail:
        units = scorer.items / np.linalg.norm(scorer.items, axis=1, keepdims=True)
        cosines = units[person.items] @ units[item]
        if detail == "nearest":
            return cosines[viewed].max(initial=0)
        weights = person.views[detail.split()[-1]]
        terms = np.maximum(cosines, 0) ** 4 if detail.startswith("very") else cosines
        return weights @ terms / max(weights.sum(), 1e-20)
    table = scorer.weights if isinstance(scorer.weights, np.ndarray) else scorer.weights.to_dense()
    entries = table[person.items, item]
    return entries[viewed].max(initial=0) if detail == "strongest" else person.views[detail] @ entries


@pytest.mark.parametrize("split", CASES)
def test_every_feature_equals_its_definition(split):
    data, settings = CASES[split]()
    algorithm = al.fit(data, f"two-stage:split={split},size=12,lists=30,{settings}").algorithm
    stage, strategy, users = (
        algorithm.fit_first_stage(OneBlock(data))(),
        algorithm.training_split,
        np.array([3, 4, 11]),
    )
    batch = stage.batch(al.Histories.of(data, users), seen=strategy.repeats)
    (names, features), traits = collect(batch), plain_traits(data, strategy)
    columns = [each.table.to_dense() for each in item_features(data).by_column] if data.catalogue else []
    assert len(set(names)) == len(names) and features.shape[1] > 30
    names = names[: len(batch.sources.layout[0])]  # test_live_training.py has the others
    for row, item, values in zip(batch.rows, batch.candidates.table.indices, features.T, strict=True):
        person, history = Plain(data, users[row], strategy), batch.views.histories.part(row, row + 1)
        viewed = sum(person.views[name] for name in batch.sources.viewer.names) > 0
        for name, value in zip(names, values, strict=False):
            group, _, detail = name.partition(":")
            word, _, rest = detail.partition(" ")
            if detail == "vote":
                continue  # see the next test
            if group.isdigit():
                expected = plain_child(stage.scorers[int(group)], detail, person, history, item, viewed)
            elif group == "catalogue":
                weights, table = person.views[rest], columns[int(word)]
                expected = weights @ table[person.items] @ table[item] / weights.sum()
            elif word == "kind":
                is_kind = person.kinds == data.kind_names.index(rest)
                expected = is_kind @ (
                    (person.items == item) * 1.0 if group == "repeat" else person.views["last"]
                )
            elif group == "user" and rest in traits:
                weights = person.views[word]
                expected = weights @ traits[rest][person.items] / max(weights.sum(), 1e-20)
            elif group == "segment":
                expected = np.log(Segments(data).lifts(((detail, f"g{users[row] % 3}"),))[item])
            elif group in ("user", "repeat"):
                expected = (person.activity() if group == "user" else person.repeats(item))[detail]
            else:
                expected = traits[name][item]
            assert value == pytest.approx(expected, rel=2e-3, abs=2e-4), name


def test_candidates_are_the_union_of_the_algorithms_lists_and_votes_follow_their_places():
    data = al.read(tastes().drop("time"))
    algorithm = al.fit(data, "two-stage:candidates=[ease;rp3beta],size=10,lists=30").algorithm
    table, votes = (
        algorithm.fit_first_stage(OneBlock(data))().batch(al.Histories.of(data), seen=False).candidates
    )
    singles = [(al.fit(data, spec), n) for spec, n in (("ease", 10), ("rp3beta", 4))]
    for user in (0, 7, 89):
        entries = slice(*table.indptr[user : user + 2])
        items = data.items.take(table.indices[entries]).to_list()
        lists = [[record.item for record in model.recommend(user, n)] for model, n in singles]
        assert sorted(items) == sorted({*lists[0], *lists[1]})
        expected = [[1 / (each.index(item) + 3) if item in each else 0 for item in items] for each in lists]
        assert votes[:, entries] == pytest.approx(np.array(expected))
        assert table.values[entries] == pytest.approx(np.sum(expected, axis=0))
