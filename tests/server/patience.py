"""Deadlines so long that no test depends on how fast the machine is."""

import time

PATIENCE = 600
"""Seconds after which a wait fails, so that a hang ends. No test that passes comes near it."""

PATIENT_SERVER = f"""
from alsoliked.cli.display import progress_bars
from alsoliked.server.transport import dispatcher
from alsoliked.server import limits
dispatcher.QUEUE_SECONDS = limits.REQUEST_SECONDS = limits.STOP_SECONDS = limits.HUNG_SECONDS = {PATIENCE}
progress_bars._LOGGED_EVERY = {PATIENCE}  # or a slow start would add lines to the log
"""
"""Python that gives a server the same patience, to run before it starts."""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
