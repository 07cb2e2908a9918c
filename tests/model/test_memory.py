"""Memory follows the interactions, and what cannot fit is refused before it starts."""

import subprocess
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest

import alsoliked as al

CAPPED = """
import resource; resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
import numpy as np, polars as pl, alsoliked as al
users = np.arange(300_000) // 2
items = np.random.default_rng(0).integers(50, size=len(users))
few = pl.DataFrame({"user": users, "item": items, "rating": 4})
assert len(al.fit(few, "user-knn").recommend(7)) == 10
turned = al.read(few.rename({"user": "item", "item": "user"}))
for spec in ("item-knn:k=all", "ease:max_items=all"):
    try:
        al.fit(turned, spec)
    except al.AlsoLikedError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")
def test_under_a_cap_of_4_gb():
    result = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    neighbours, ease = result.stdout.splitlines()
    assert "needs about" in neighbours and "set a smaller k" in neighbours
    assert "needs about 90.0 GB" in ease and "use rp3beta or ials" in ease


def test_lists_for_everyone_stream_to_a_file(tmp_path):
    peaks = []
    for users in (100, 40_000, 160_000):
        table = pl.DataFrame({"user": np.arange(users), "item": np.arange(users) % 500})
        model = al.fit(table, "popular")
        tracemalloc.start()
        model.recommend_all(output=tmp_path / "lists.parquet")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(pl.read_parquet(tmp_path / "lists.parquet")) == 10 * users
    assert peaks[2] - peaks[1] < 120_000 * 10 * 4  # less than the further lists' scores alone
