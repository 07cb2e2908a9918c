"""A made-up newspaper, whose articles live for a few hours, and ways to post its log to a live state."""

import numpy as np
import polars as pl

from alsoliked.events.log import Event

START, HOUR, DAY = 1.7e9, 3600, 86_400
READERS = 120


def newspaper(days=6, *, with_shown=False, seed=0):
    """Even readers prefer even articles, and odd ones odd. An article appears every half hour.

    Each visit shows eight articles. A reader grows less likely to click on one each time that they see it.
    """
    random, rows, seen, read = np.random.default_rng(seed), [], {}, set()
    appeal = random.lognormal(0, 0.5, days * 48 + 1)
    for time in np.sort(random.uniform(4 * HOUR, days * DAY, days * 900)).round().tolist():
        user, articles = int(random.integers(READERS)), np.arange(int(time // 1800) + 1)[-14:]
        page = random.choice(articles, 8, replace=False).tolist()
        weights = np.array(
            [
                appeal[item]
                * 2 ** ((item * 1800 - time) / (2 * HOUR))
                * (1 if item % 2 == user % 2 else 0.1)
                * 0.3 ** seen.get((user, item), 0)
                * (1e-6 if (user, item) in read else 1)
                for item in page
            ]
        )
        clicked = int(random.choice(page, p=weights / weights.sum()))
        read.add((user, clicked))
        for item in page:
            seen[user, item] = seen.get((user, item), 0) + 1
            rows += [(user, item, START + time, "shown")] * with_shown
        rows.append((user, clicked, START + time + 1, "click"))
    frame = pl.DataFrame(rows, ["user", "item", "time", "event"], orient="row")
    return frame if with_shown else frame.drop("event")


def events_of(frame):
    """The rows of a frame, as `PendingEvents` would give them."""
    return [
        Event(str(row["user"]), str(row["item"]), row.get("value", 1.0), row["time"], kind=row.get("event"))
        for row in frame.iter_rows(named=True)
    ]


def live_list(state, user, n=10, **options):
    """A user's list, as a server asks for it."""
    (live,) = state.users([str(user)])
    return state.model.recommend(live.id, n, history=live.history, **options)


def items(records):
    return [record.item for record in records]
