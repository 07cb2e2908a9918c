"""The size of the served log, and the time that results take, on made-up traffic.

`python -m benchmarks.results [--lists 10000000]`. There are ten lists for each user, all in one experiment.
One list in twenty is clicked, and one in fifty is followed by a purchase.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from alsoliked.events.log import Change, Event
from alsoliked.events.served import DAY, ServedList, new_list_id
from alsoliked.events.sqlite import open_log
from alsoliked.placements.results.reading import results
from alsoliked.placements.stored import placements_after

DAYS, AT_ONCE, ITEMS = 60, 100_000, 5000
SETTINGS = {"experiment": {"metric": "revenue", "arms": {"a": {"shelf": "popular"}, "b": {}}}}


def fill(log, n_lists):
    """Store the traffic of the last `DAYS` days, as a server would have."""
    random, start = np.random.default_rng(0), time.time() - DAYS * DAY
    log.record([Change("placement", "home", SETTINGS, start)])
    experiment = placements_after({}, log.changes())["home"].running
    shelves = random.integers(ITEMS, size=(1000, 6)).astype(str).tolist()
    for first in range(0, n_lists, AT_ONCE):
        lists, events = [], []
        for at, number in enumerate(
            random.integers(n_lists // 10, size=min(AT_ONCE, n_lists - first)), first
        ):
            now, user, items = start + at * DAYS * DAY / n_lists, f"visitor-{number:032x}", shelves[at % 997]
            id, arm = new_list_id(now), experiment.arm_for(user)
            lists.append(ServedList(id, now, user, "home", items, 1, "default@0", experiment.id, arm))
            if at % 20 == 0:
                events.append(Event(user, items[0], None, now + 5, kind="click", list_id=id))
            if at % 50 == 0:
                events.append(Event(user, items[0], 1, now + 60, basket=id, revenue=random.lognormal(3)))
        log.served.add(lists)
        log.append(events, "implicit")
        while log.served.expire(now):
            pass


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=int, default=10_000_000)
    n_lists = parser.parse_args(arguments).lists
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.db")
        with closing(open_log(path, private_like=Path(__file__))) as log:
            fill(log, n_lists)
            started = time.perf_counter()
            found = results(log, None, ["home"])["home"]
            seconds = time.perf_counter() - started
        users = sum(arm["users"] for arm in found["experiment"]["arms"].values())
        print(f"{found['lists']:,} lists, {users:,} users, {found['clicks']:,} clicks")
        print(f"the database has {path.stat().st_size / 1e6:,.0f} MB, and the results took {seconds:.2f} s")


if __name__ == "__main__":
    main()
