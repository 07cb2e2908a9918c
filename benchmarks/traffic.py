"""Made-up experiments whose true lifts are known, as they stand at each of many looks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alsoliked.placements.statistics.estimates import Sums

LOOKS = 200
ORDER_VALUES = {
    "orders": lambda rng, n: np.ones(n),
    "lognormal": lambda rng, n: rng.lognormal(3.5, 1.5, n),
    "pareto": lambda rng, n: 20 * (1 + rng.pareto(1.5, n)),  # its variance is infinite
}


@dataclass(frozen=True)
class Shop:
    """How users come and buy. Each has a rate of ordering of their own, which earlier spend reflects."""

    rate: float = 0.05
    """The mean number of orders on a user's first visit."""
    values: str = "orders"
    whales: float = 0
    """How much users differ in the size of all their orders, earlier ones too: the sigma of a lognormal."""
    repeats: float = 0
    """The later orders of a user who is there from the start, as a multiple of those on the first visit."""
    shares: tuple[float, ...] = (0.5, 0.5)
    lift: float = 0
    """That of the last arm. The others equal the control."""
    lifts_values: bool = False
    """Whether the lift makes orders larger. Otherwise there are more of them."""
    users: int = 20_000
    arriving_for: int = LOOKS
    """The number of looks by which all users have come."""

    @cached_property
    def arms(self):
        return dict(zip("ABCDEFGHIJ", self.shares, strict=False))


class Traffic:
    """One run of an experiment in `shop`. Each user's orders are next to each other, the earliest first."""

    def __init__(self, shop, rng):
        self.shop, draw_values = shop, ORDER_VALUES[shop.values]
        self.arm = np.searchsorted(np.cumsum(shop.shares)[:-1], rng.random(shop.users))
        self.entry = np.arange(shop.users) * shop.arriving_for // shop.users
        rate = shop.rate * rng.chisquare(1, shop.users)
        order_size = rng.lognormal(0, shop.whales, shop.users) if shop.whales else np.ones(shop.users)
        self.earlier = rng.poisson(20 * rate) * order_size
        factor = np.where(self.arm == len(shop.shares) - 1, 1 + shop.lift, 1)
        later = shop.repeats * (LOOKS - self.entry) / LOOKS
        orders = rng.poisson(rate * (1 + later) * (1 if shop.lifts_values else factor))
        self.buyer = np.repeat(np.arange(shop.users), orders)
        entry = self.entry[self.buyer]
        is_repeat = rng.random(len(entry)) * (1 + later[self.buyer]) > 1
        look = np.where(is_repeat, rng.integers(entry, LOOKS), entry)
        self.look = look[np.lexsort((look, self.buyer))]
        self.value = (
            draw_values(rng, len(look)) * (order_size * (factor if shop.lifts_values else 1))[self.buyer]
        )

    def looks(self, cuped=True):
        """Each arm's sums at each look. They are kept as running totals, which is far quicker."""
        arms, earlier = self.shop.arms, self.earlier * cuped

        def running(look, arm, terms=None):
            cells = np.bincount(look * len(arms) + arm, terms, LOOKS * len(arms))
            return cells.reshape(LOOKS, len(arms)).cumsum(axis=0)

        first_order = np.searchsorted(self.buyer, self.buyer)
        before = self.value.cumsum() - self.value
        before -= before[first_order]
        users, orders = (self.entry, self.arm), (self.look, self.arm[self.buyer])
        columns = Sums(
            size=running(*users),
            active=running(*orders, first_order == np.arange(len(first_order))),
            x=running(*users, earlier),
            y=running(*orders, self.value),
            xx=running(*users, earlier**2),
            xy=running(*orders, earlier[self.buyer] * self.value),
            yy=running(*orders, (before + self.value) ** 2 - before**2),
        )
        for look in np.stack(columns, axis=-1).tolist():
            yield dict(zip(arms, map(Sums._make, look), strict=True))
