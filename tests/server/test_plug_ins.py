"""An installed algorithm of one's own is served, with its phrases."""

import os

import polars as pl

import alsoliked as al
from alsoliked.algorithms import registry

PLUG_IN = """
import numpy as np
import alsoliked as al

class Rising(al.Algorithm):
    def learn(self, data):
        counts = data.item_counts
        return {"counts": counts.astype(np.int32), "listed": counts > 1, "gain": np.array(2, np.float16)}

    def scorer(self, state, data):
        return RisingScorer(data, state["counts"] * state["listed"] * float(state["gain"]))

class RisingScorer(al.Scorer):
    def __init__(self, data, rises):
        super().__init__(data)
        self.rises = rises

    def scores(self, histories):
        return np.tile(self.rises, (len(histories), 1))

    def contributions(self, history, items):
        return [al.Contributions.described("rising this week", self.rises[items])]
"""


def test_a_plug_in_is_served_and_an_unknown_item_costs_no_list(server_for, tmp_path, monkeypatch):
    (tmp_path / "rising_plug_in.py").write_text(PLUG_IN)
    (info := tmp_path / "rising_plug_in-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: rising-plug-in\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[alsoliked.algorithms]\nrising = rising_plug_in:Rising\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    bought = pl.DataFrame({"user": [1, 1, 2, 2, 3], "item": ["A1", "B2", "A1", "B2", "C3"]})
    titles = pl.DataFrame({"item": ["A1", "B2", "C3"], "title": ["Mug", "Gift bag", "Gift box"]})
    try:
        model = al.fit(bought, "rising", items=titles)
    finally:
        registry._classes.pop("rising", None)
    with server_for(model) as server:
        answer = server.http.post("/v1/recommendations", json={"history": ["A1", "GIFT"], "explain": True})
        assert server.http.post("/v1/recommendations", json={"history": ["GIFT"]}).status_code == 200
    chosen, filled = answer.json()
    assert (chosen["item"], chosen["score"], chosen["reasons"][0]["phrase"]) == ("B2", 4, "rising this week")
    assert (filled["item"], filled["popularity"]) == ("C3", 1) and filled["score"] < 0
