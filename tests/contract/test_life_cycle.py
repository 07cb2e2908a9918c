"""Reproducibility, threads and forks, the file, and updates."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from pytest import approx

import alsoliked as al
from tests.reference.tables import fit, tastes

LATER = 1_600_000_000 + 200 * 86_400  # within the data, so that "now" stays where it is


def answers(model):
    found = [
        model.recommend(3),
        model.recommend(history=[0, 3]),
        model.similar_items(1),
        model.similar_users(2),
    ]
    return found + ([model.predict(3, 4), model.predict(3, 999)] if model.algorithm.predicts_ratings else [])


def new_rows(*triples):
    return pl.DataFrame(
        [(*triple, LATER) for triple in triples], ["user", "item", "rating", "time"], orient="row"
    )


def test_row_order_and_threads_change_no_byte(spec, tmp_path, few_slices):
    table = tastes(700, 300) if spec != "bayes-mf" else tastes(300, 200)  # enough to be divided among threads
    lists = []
    for threads, rows in ((1, table), (3, table.sample(fraction=1, shuffle=True, seed=1))):
        with al.use_threads(threads):
            model = fit(rows, spec)
            lists.append(model.recommend_all(users=range(150)))
        model.save(tmp_path / f"{threads}.model")
    assert (tmp_path / "1.model").read_bytes() == (tmp_path / "3.model").read_bytes()
    assert lists[0].equals(lists[1])


def test_many_threads_may_ask_one_fresh_model(model):
    fresh = al.Model(model.contents)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answers, [fresh] * 8)) == [answers(model)] * 8


def test_a_forked_child_can_recommend_and_fit(spec, model, in_a_fork):
    def ask(model):
        filtered = model.recommend(history=["made-up film 4"], where="genres=Comedy", explain=True)
        return (
            answers(model),
            filtered,
            model.recommend_all(users=[1, "nobody"]).rows(),
            model.engine.names.search("film 3").tolist(),
        )

    fresh, expected = al.Model(model.contents), ask(model)
    assert in_a_fork(lambda: (ask(fresh), ask(al.fit(model.data, spec, include_seen=False)))) == (
        expected,
        expected,
    )


@pytest.mark.parametrize("mmap", [False, True])
def test_a_saved_model_answers_alike(model, tmp_path, mmap):
    model.save(tmp_path / "model")
    loaded = al.load(tmp_path / "model", mmap=mmap)
    assert (answers(loaded), loaded.spec, loaded.notes) == (answers(model), model.spec, model.notes)


def test_its_spec_fits_the_same_model(model):
    assert answers(al.fit(model.data, model.spec, include_seen=False)) == answers(model)


def same_list(found, expected):
    assert [record.item for record in found] == [record.item for record in expected]
    assert [record.score for record in found] == approx([record.score for record in expected], rel=1e-4)


def test_an_update_adds_to_the_history(model):
    before = answers(model)
    first = model.update(new_rows((500, 0, 5), (500, 3, 4)))
    second = first.update(new_rows((500, 6, 5)))
    history = [(0, 5, LATER), (3, 4, LATER), (6, 5, LATER)]
    same_list(second.recommend(500), second.recommend(500, history=history))
    assert len(second.data) == len(model.data) + 3
    by_data = ("user-knn", "personal-rank", "buy-again", "item-knn:rank")
    if not (model.engine.scorer.live_counts or any(name in model.spec for name in by_data)):
        same_list(second.recommend(500, 5), model.recommend(history=history, n=5))
        same_list(second.recommend(500, 5), first.recommend(500, 5, history=history[2:]))
    assert answers(model) == before


def test_the_same_timed_rows_twice_change_nothing(model):
    assert answers(model.update(tastes().head(300))) == answers(model)
    once = model.update(new_rows((3, 40, 5), (500, 1, 2)))
    assert answers(once.update(new_rows((3, 40, 5), (500, 1, 2)))) == answers(once)


def test_a_new_item_is_kept_and_seen(model, tmp_path):
    model.update(new_rows((3, "new", 5), (500, "new", 4), (500, "0", 5), (501, "new", 5))).save(
        tmp_path / "model"
    )
    updated = al.load(tmp_path / "model")
    for user in (3, 500, 501):
        records = updated.recommend(user, 99, explain=True)
        assert records and "new" not in [record.item for record in records]
    assert "new" in [record.item for record in updated.recommend(4, 99)]
    found = [*updated.similar_items("new"), *updated.similar_users(501), updated.explain(500, "new")]
    assert np.isfinite([record.score for record in found]).all()
    if updated.algorithm.predicts_ratings:
        assert 1 <= updated.predict(4, "new") <= 5 and 1 <= updated.predict(501, "0") <= 5
