"""A made-up shop of any size, as frames, files, models and servers. Each is made when it is first needed."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
import polars as pl

import alsoliked as al
from benchmarks import synthetic
from benchmarks.serving import SERVE, started

_DAY = 86_400


@dataclass(frozen=True)
class Sizes:
    users: int = 2_000
    items: int = 2_000
    history: int = 50
    """Items of the average user."""
    basket: int = 4
    """Rows of an order."""
    catalogue: int = 4_000
    """Items that only the catalogue has."""
    segments: int = 50
    """Values of the users' attribute."""
    files: int = 30


class Shop:
    """`algorithm` is that of the model of orders. Files go to `folder`, and `stack` stops the servers."""

    def __init__(self, sizes: Sizes, algorithm, folder, stack: ExitStack):
        self.sizes, self.algorithm, self.folder, self._stack = sizes, algorithm, folder, stack
        self._turns = count()
        folder.mkdir()

    @cached_property
    def ratings(self):
        sizes = self.sizes
        return synthetic.table(synthetic.Shape(sizes.users * sizes.history, sizes.users, sizes.items))

    @cached_property
    def orders(self):
        """The same pairs as order lines, a fifth of which are bought again within two months."""
        again = self.ratings.sample(fraction=0.2, seed=0)
        later = np.random.default_rng(0).integers(_DAY, 60 * _DAY, len(again), np.int32)
        rows = self.ratings.vstack(again.with_columns(pl.col("timestamp") + later)).sort("user", "timestamp")
        place = pl.int_range(pl.len()).over("user") // self.sizes.basket
        rows = rows.with_columns(order_id=pl.struct("user", place).rle_id())
        return rows.select("user", "item", "order_id", pl.col("timestamp").first().over("order_id"))

    @cached_property
    def catalogue(self):
        size, random = self.sizes.items + self.sizes.catalogue, np.random.default_rng(0)
        return pl.DataFrame(
            {
                "item": np.arange(1, size + 1),
                "title": made_up_titles(size),
                "category": [f"c{each}" for each in random.integers(20, size=size)],
                "stock": random.integers(10, size=size),
            }
        )

    @cached_property
    def attributes(self):
        users = range(1, self.sizes.users + 1)
        return pl.DataFrame({"user": users, "town": [f"t{user % self.sizes.segments}" for user in users]})

    @cached_property
    def data(self):
        return al.read(self.orders, items=self.catalogue, users=self.attributes)

    @cached_property
    def rated(self):
        return al.read(self.ratings)

    @cached_property
    def model(self):
        return al.load(self.model_file)

    @cached_property
    def rating_model(self):
        return al.load(self.rating_model_file)

    @cached_property
    def sources(self):
        """The files of the orders, as a command names them."""
        return [self.csv("orders"), "--items", self.csv("catalogue"), "--users", self.csv("attributes")]

    @cached_property
    def model_file(self):
        model = al.fit(
            self.csv("orders"), self.algorithm, items=self.csv("catalogue"), users=self.csv("attributes")
        )
        model.save(self.folder / "orders.model")
        return self.folder / "orders.model"

    @cached_property
    def rating_model_file(self):
        al.fit(self.rated, "als:iterations=2").save(self.folder / "ratings.model")
        return self.folder / "ratings.model"

    @cached_property
    def daily_files(self):
        (folder := self.folder / "daily").mkdir()
        for day, rows in enumerate(self.orders.iter_slices(1 + len(self.orders) // self.sizes.files)):
            rows.write_csv(folder / f"{day:05}.csv")
        return folder

    @cached_property
    def server(self):
        return self.serve(self.model_file, "orders.db")

    @cached_property
    def rating_server(self):
        return self.serve(self.rating_model_file, "ratings.db")

    def serve(self, model, events):
        """A new server, whose event database has the name `events`."""
        return self._stack.enter_context(served(model, self.folder / events))

    def csv(self, name):
        """The file of the frame with this name."""
        if not (path := self.folder / f"{name}.csv").exists():
            getattr(self, name).write_csv(path)
        return path

    def user(self):
        """Another user at each call, so that no answer comes from a cache."""
        return 1 + next(self._turns) % self.sizes.users

    def item(self):
        """Another of the popular items at each call."""
        return self.items(50)[next(self._turns) % 50]

    def items(self, count):
        """The most popular items. Past the last, they begin again."""
        return np.resize(self._by_popularity, count).tolist()

    @cached_property
    def _by_popularity(self):
        return self.rated.items.values.to_numpy()


def served(model, events):
    return started(SERVE, "serve", str(model), "--port=0", f"--events={events}")


def made_up_titles(count):
    """A few of their words are common and most are rare, as in English."""
    random = np.random.default_rng(0)
    letters = random.choice(list("eeeetttaaaooiinnsshhrrdlcumwfgypbvk"), (count, 9))
    lengths = random.integers(3, 10, count)
    words = ["".join(row[:length]) for row, length in zip(letters, lengths, strict=True)]
    chosen = (count ** random.random((count, 5))).astype(int) - 1
    return [f"{' '.join(words[at] for at in row)} ({1950 + row[0] % 70})".title() for row in chosen]
