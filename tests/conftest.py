"""Settings and fixtures that every test shares."""

import math
import multiprocessing
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from alsoliked.cli.display import progress_bars as bars
from tests.hangs import HANG_SECONDS

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_lines_of_progress(monkeypatch):
    """A command that takes a while logs its progress, so a slow machine would print other lines."""
    monkeypatch.setattr(bars, "_LOGGED_EVERY", math.inf)


@pytest.fixture
def few_slices(monkeypatch):
    """`two-stage` learns from 3 held-out slices, for tests that do not judge its accuracy.

    On small data it would take 16, each of which costs a fit of the whole first stage.
    """
    monkeypatch.setattr("alsoliked.data.splits.split.MOST_SLICES", 3)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which the project may not redistribute."""
    folder = Path(os.environ.get("ALSOLIKED_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set ALSOLIKED_DATA")
    return folder


@pytest.fixture
def in_a_fork():
    """Call a function in a forked child, and give its result. A hang is a failure."""
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")

    def call(function):
        context = multiprocessing.get_context("fork")
        results, sender = context.Pipe(duplex=False)
        child = context.Process(target=lambda: sender.send(function()), daemon=True)
        child.start()
        sender.close()
        try:
            assert results.poll(HANG_SECONDS), "the child hangs"
            return results.recv()
        finally:
            child.kill()

    return call
