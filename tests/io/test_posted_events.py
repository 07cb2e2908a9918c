"""Reading an event database that a server is still writing to."""

from contextlib import closing, contextmanager

import alsoliked as al
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_for_reading, open_log
from alsoliked.io.reading import posted_events


def test_a_user_who_is_erased_before_the_events_are_read_loses_their_rows_in_files(tmp_path, monkeypatch):
    (orders := tmp_path / "orders.csv").write_text("user,item\nann,mug\nbob,mug\n")
    with closing(open_log(database := tmp_path / "events.db", private_like=orders)) as log:
        log.append([Event("ann", "cup", None, 1e9), Event("bob", "cup", None, 1e9)], "implicit")

        @contextmanager
        def reading_and_then_erasing(path):
            with open_for_reading(path) as snapshot:
                yield snapshot
            log.erase(["ann"])

        monkeypatch.setattr(posted_events, "open_for_reading", reading_and_then_erasing)
        assert al.read([orders, database]).users.listed == ["bob"]
