"""A small made-up shop, in a folder of its own."""

import shlex

import numpy as np
import polars as pl
import pytest

from alsoliked.cli import run


@pytest.fixture(scope="session")
def orders():
    """300 customers, each of whom buys mostly from one of ten ranges, a row a minute."""
    random = np.random.default_rng(0)
    customers = random.permutation(np.repeat(np.arange(300), 10))
    ranges = np.where(random.random(3000) < 0.9, customers % 10, random.integers(0, 10, 3000))
    return pl.DataFrame(
        {
            "customer": [f"customer-{number:03}" for number in customers],
            "product": ranges * 20 + random.integers(0, 20, 3000),
            "timestamp": 1_700_000_000 + 60 * np.arange(3000),
        }
    )


@pytest.fixture
def shop(orders, tmp_path, monkeypatch, capsys):
    """Runs a command beside orders.csv and live.model, and gives its exit code and standard error."""

    def command(line):
        capsys.readouterr()
        return run(shlex.split(line)), capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    orders.write_csv("orders.csv")
    assert command("train orders.csv -a item-knn -o live.model")[0] == 0
    return command
