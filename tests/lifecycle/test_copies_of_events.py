"""Event databases that are copied, merged and restored in random orders: each event counts exactly once.

The reference knows nothing of keys or ledgers. Every purchase is a numbered record, and every file is the set
of records that it should hold.
"""

import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import alsoliked as al
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_log
from alsoliked.lifecycle.replacing import update_file
from alsoliked.server.models.loaded_model import LoadedModel
from alsoliked.server.models.model_source import MAIN, ModelSource, ModelVersion
from alsoliked.server.settings import Settings
from tests.reference.shop import history, live_history

USERS, ITEMS, DAYS = ["ann", "bob"], ["x", "y"], [1.7e9, 1.7e9 + 86_400]


class Purchase(NamedTuple):
    number: int
    event: Event
    is_row: bool = False


def totals(purchases, user):
    """A row of an export and an equal posted event are one purchase. Two rows, or two events, are two."""
    rows, events = (Counter(p.event[:4] for p in purchases if p.is_row == kind) for kind in (True, False))
    sums = Counter()
    for (owner, item, value, _), count in (rows | events).items():
        sums[item] += value * count * (owner == user)
    return {item: total for item, total in sums.items() if total > 0}


class Shop(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.export, self.model, self.database = (self.folder / n for n in ("o.csv", "m", "m.events.db"))
        self.everything = [Purchase(n, Event("cy", item, 1, 1.6e9), True) for n, item in enumerate(ITEMS)]
        self.exported, self.posted, self.learnt, self.previous = set(self.everything), set(), set(), None
        self.copies = {}
        self.write_export()
        self.learnt = set(self.exported)
        al.fit(self.export, "popular", feedback="implicit").save(self.model)
        self.start()

    def start(self):
        self.store = open_log(self.database, private_like=self.model)
        self.swap()

    def teardown(self):
        self.store.close()
        shutil.rmtree(self.folder)

    def write_export(self):
        lines = [f"{e.user},{e.item},{e.value},{e.time:.0f}\n" for _, e, _ in sorted(self.exported)]
        self.export.write_text("user,item,quantity,timestamp\n" + "".join(lines))

    def new_purchase(self, user, item, value, day, has_id):
        number = len(self.everything)
        self.everything.append(
            Purchase(number, Event(user, item, value, day, f"o{number}" if has_id else None))
        )
        return self.everything[-1]

    purchases = st.tuples(
        st.sampled_from(USERS),
        st.sampled_from(ITEMS),
        st.sampled_from([1, 1, -1]),
        st.sampled_from(DAYS),
        st.booleans(),
    )

    @rule(fields=st.lists(purchases, min_size=1, max_size=3))
    def post_purchases_and_returns(self, fields):
        batch = [self.new_purchase(*each) for each in fields]
        assert self.store.append([purchase.event for purchase in batch], "implicit") == len(batch)
        self.posted |= set(batch)

    @rule()
    def repeat_all_that_have_ids(self):
        batch = [purchase for purchase in self.everything if purchase.event.id]
        assert self.store.append([each.event for each in batch], "implicit") == len(set(batch) - self.posted)
        self.posted |= set(batch)

    @rule(day=st.sampled_from(DAYS))
    def export_what_was_posted(self, day):
        self.exported |= {each._replace(is_row=True) for each in self.everything if each.event.time == day}
        self.write_export()

    @rule(data=st.data(), with_export=st.booleans())
    def update(self, data, with_export):
        copies = data.draw(st.lists(st.sampled_from(sorted(self.copies)), unique=True)) if self.copies else []
        update_file(self.model, [self.export] * with_export + [*copies, self.database], self.model)
        self.learnt = self.learnt.union(
            self.posted, self.exported if with_export else (), *map(self.copies.get, copies)
        )

    @rule()
    def train(self):
        al.fit([self.export, *self.copies, self.database], "popular", feedback="implicit").save(self.model)
        self.learnt = self.exported.union(self.posted, *self.copies.values())

    @rule()
    def retrain(self):
        al.retrain(self.model, events=list(self.copies), force=True)
        self.previous, self.learnt = self.learnt, self.exported.union(self.posted, *self.copies.values())

    @precondition(lambda self: self.previous is not None)
    @rule()
    def roll_back(self):
        al.rollback(self.model)
        self.previous, self.learnt = self.learnt, self.previous

    @rule()
    def swap(self):
        version = ModelVersion(ModelSource(MAIN, self.model), al.load(self.model), "any")
        self.served = LoadedModel(version, Settings(self.model, self.database), self.store)
        self.in_served = self.learnt

    @rule(by_hand=st.booleans(), fields=st.lists(purchases, max_size=2))
    def copy_and_post_to_the_copy(self, by_hand, fields):
        path = self.folder / f"copy-{len(self.copies)}.db"
        if by_hand:
            self.store.close()
            shutil.copy(self.database, path)
            self.start()
        else:
            al.backup(self.database, path)
        batch = [self.new_purchase(*each) for each in fields]
        other = open_log(path)
        other.append([purchase.event for purchase in batch], "implicit")
        other.close()
        self.copies[path] = self.posted | set(batch)

    @precondition(lambda self: self.copies)
    @rule(data=st.data(), how=st.sampled_from(["keeping newer", "discarding newer", "by hand"]))
    def restore(self, data, how):
        path = data.draw(st.sampled_from(sorted(self.copies)))
        self.store.close()
        if how == "by hand":
            shutil.copy(path, self.database)
        else:
            al.restore(path, self.database, discard_newer=how == "discarding newer")
        self.posted = self.copies[path] | (self.posted if how == "keeping newer" else set())
        self.start()

    @invariant()
    def each_counts_once_live_and_in_the_file(self):
        saved = al.load(self.model).data
        for user in USERS:
            assert history(saved, user) == totals(self.learnt, user)
            assert live_history(self.served, user) == totals(self.in_served | self.posted, user)


TestShop = Shop.TestCase
TestShop.settings = settings(max_examples=25, stateful_step_count=20)


def test_a_return_that_came_first_still_cancels_a_live_purchase():
    shop = Shop()
    try:
        shop.post_purchases_and_returns([("ann", "x", -1, DAYS[0], False)])
        shop.train()
        shop.swap()
        assert shop.served.model.recommend("ann", history=[])[0].source == "popular"
        shop.post_purchases_and_returns([("ann", "x", 1, DAYS[0], False), ("ann", "y", 1, DAYS[0], False)])
        assert live_history(shop.served, "ann") == {"y": 1}
        assert [each.item for each in shop.served.model.recommend("ann", history=["x", "y"])] == ["x"]
    finally:
        shop.teardown()
