"""A made-up shop over time, in random orders: the history is always that of one `train` on its true rows.

The shop posts some of its sales, a little late and without all their details, and exports them too. It
changes and cancels them afterwards. The reference knows nothing of matching: each sale has a number and a
version, and a model knows the newest version that any route has brought it.
"""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import alsoliked as al
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_log
from alsoliked.lifecycle.replacing import update_file
from tests.reference.shop import history, history_with, pending_events, written

USERS, ITEMS, START = ["ann", "bob"], ["x", "y"], 1.7e9


class Sale(NamedTuple):
    version: int
    user: str
    item: str
    quantity: int
    time: float
    is_cancelled: bool = False


def newer(sales, than):
    return {number: sale for number, sale in sales.items() if number not in than or sale > than[number]}


def totals(sales, user):
    own = [sale for sale in sales.values() if sale.user == user and not sale.is_cancelled]
    return {sale.item: sum(each.quantity for each in own if each.item == sale.item) for sale in own}


@dataclass(frozen=True)
class Known:
    """What a model has learnt."""

    exported: dict
    added: dict = field(default_factory=dict)
    """Those of the exported sales that only `update` has brought."""
    posted: dict = field(default_factory=dict)

    def with_additions(self, sales):
        added = newer(sales, self.exported)
        return replace(self, exported=self.exported | added, added=self.added | added)


class Shop(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.clock = Path(tempfile.mkdtemp()), count()
        self.model, self.database, self.store = self.folder / "m", self.folder / "m.events.db", None
        (self.folder / "exports").mkdir()

    @initialize(has_orders=st.booleans())
    def open(self, has_orders):
        self.has_orders, self.posted, self.previous = has_orders, {}, None
        self.sales = {number: Sale(0, "cy", item, 1, START) for number, item in enumerate(ITEMS)}
        self.in_daily_files = dict(self.sales)
        self.export_everything()
        self.known = Known(self.in_export)
        al.fit(self.folder / "exports", "popular", feedback="implicit").save(self.model)
        self.store = open_log(self.database, private_like=self.model)

    def teardown(self):
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder)
            if self.store:
                stack.callback(self.store.close)
                self.ends_as_one_train_on_the_true_rows()

    def write(self, name, sales):
        lines = ["user,item,quantity,timestamp,status" + ",order_id" * self.has_orders]
        for number, sale in sales.items():
            status = "cancelled" if sale.is_cancelled else "completed"
            cells = [sale.user, sale.item, sale.quantity, f"{sale.time:.0f}", status, f"o{number}"]
            lines.append(",".join(map(str, cells[: 5 + self.has_orders])))
        return written(self.folder / name, "\n".join(lines), at=next(self.clock))

    @rule(
        user=st.sampled_from(USERS),
        item=st.sampled_from(ITEMS),
        quantity=st.integers(1, 2),
        delay=st.sampled_from([None, 0, 0.004, -1, 45]),
        has_quantity=st.booleans(),
        has_order=st.booleans(),
    )
    def sell_and_perhaps_post(self, user, item, quantity, delay, has_quantity, has_order):
        number = len(self.sales)
        self.sales[number] = sale = Sale(0, user, item, quantity, START + 1000 * number)
        if delay is not None:
            delay += 90_000 * (has_order and self.has_orders)  # an order needs no time to be recognised
            value, order = quantity if has_quantity else None, f"o{number}" if has_order else None
            self.store.append([Event(user, item, value, sale.time + delay, basket=order)], "implicit")
            self.posted[number] = sale._replace(quantity=value or 1)

    @precondition(lambda self: len(self.sales) > len(ITEMS))
    @rule(data=st.data(), cancels=st.booleans())
    def change_or_cancel(self, data, cancels):
        number = data.draw(st.integers(len(ITEMS), len(self.sales) - 1))
        if not (sale := self.sales[number]).is_cancelled:
            self.sales[number] = Sale(sale.version + 1, *sale[1:3], sale.quantity + 1, sale.time, cancels)

    @rule()
    def export_everything(self):
        self.write("exports/orders.csv", self.sales)
        self.in_export = dict(self.sales)

    @rule()
    def leave_a_stray_copy(self):
        shutil.copy2(self.folder / "exports/orders.csv", self.folder / "exports/orders (1).csv")

    @precondition(lambda self: self.sales != self.in_daily_files)
    @rule()
    def update_with_the_days_changes(self):
        today, self.in_daily_files = newer(self.sales, self.in_daily_files), dict(self.sales)
        update_file(self.model, self.write("today.csv", today), self.model)
        self.known = self.known.with_additions(today)

    @rule(with_export=st.booleans())
    def update_with_the_events(self, with_export):
        update_file(self.model, [self.folder / "exports"] * with_export + [self.database], self.model)
        known = self.known.with_additions(self.in_export) if with_export else self.known
        self.known = replace(known, posted=dict(self.posted))

    @rule()
    def retrain(self):
        al.retrain(self.model, force=True)
        self.previous = self.known
        self.known = Known(self.in_export, posted=dict(self.posted)).with_additions(self.known.added)

    @precondition(lambda self: self.previous)
    @rule()
    def roll_back(self):
        al.rollback(self.model)
        self.previous, self.known = self.known, self.previous.with_additions(self.known.added)

    @invariant()
    def each_sale_counts_once_in_the_file_and_live(self):
        model = al.load(self.model)
        pending = pending_events(self.store, model.data)
        learnt = self.known.posted | self.known.exported
        assert len(model.data.events) == sum(not sale.is_cancelled for sale in learnt.values())
        for user in USERS:
            assert history(model.data, user) == totals(learnt, user)
            entries = [(e.item, e.value, e.time, e.kind, e.basket) for e in pending if e.user == user]
            live = history_with(model, model.data.row_owner(user), entries)
            assert live == totals(self.posted | self.known.exported, user)

    def ends_as_one_train_on_the_true_rows(self):
        self.export_everything()
        true, retrained = al.read(self.write("true.csv", self.sales)), al.retrain(self.model, force=True).data
        columns = true.to_event_frame().columns
        assert sorted(retrained.to_event_frame()[columns].rows()) == sorted(
            true.to_event_frame()[columns].rows()
        )


TestShop = Shop.TestCase
TestShop.settings = settings(max_examples=20, stateful_step_count=20)
