"""The made-up sample is reproducible, and has tastes to find."""

import polars as pl

import alsoliked as al
from alsoliked.io.sample import write_sample


def test_the_seed_decides_the_sample(tmp_path):
    first, again, other = (
        write_sample(tmp_path / name, seed)[0].read_bytes() for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert first == again != other


def test_it_reads_without_options_or_losses(tmp_path):
    ratings, movies = write_sample(tmp_path)
    data = al.read(ratings, items=movies)
    assert pl.read_csv(ratings).columns == ["user", "item", "rating", "timestamp"]
    assert data.users.values.to_list() == list(range(1, 401))
    assert sorted(data.items.values) == list(range(1, 127))
    assert set(data.values.tolist()) == {1, 2, 3, 4, 5}
    assert data.latest is not None
    assert not data.report.dropped
    assert data.catalogue.table.columns == ["item", "title", "genres"]
    assert data.catalogue.table["title"].n_unique() == 126


def test_personal_lists_clearly_beat_the_bestsellers(tmp_path):
    rows = pl.read_csv(write_sample(tmp_path)[0])
    is_latest = pl.col("timestamp").rank(descending=True).over("user") <= 4
    train, liked = rows.filter(~is_latest), rows.filter(is_latest, pl.col("rating") >= 4)
    hits = {
        spec: len(al.fit(train, spec).recommend_all(10).join(liked, on=["user", "item"]))
        for spec in ("popular", "item-knn")
    }
    assert hits["item-knn"] > 2 * hits["popular"] > 0
