"""The server says when its model is stale, by the same rule as `update`. The shop is made up."""

import pytest

import alsoliked as al
from tests.model.test_staleness import sales


@pytest.mark.parametrize("workers", ["1", "2"])
def test_posted_events_make_a_model_stale_as_an_update_does(server_for, workers):
    model = al.fit(sales(0, 200), "item-knn")
    with server_for(model, "--workers", workers) as server:
        server.post("/v1/events", sales(200, 214).to_dicts())
        server.post("/v1/events", [event | {"kind": "shown"} for event in sales(214, 244).to_dicts()])
        assert server.get("/v1/model")["stale"] is None
        assert server.metric("model_stale") == 0
        assert "out of date" not in server.log

        server.post("/v1/events", sales(214, 240).to_dicts())
        updated = model.update(server.events_file)
        assert server.get("/v1/model")["stale"] == updated.stale is not None
        assert server.metric("model_stale") == 1
        server.wait_for_log("out of date")
        server.post("/v1/events", sales(240, 241).to_dicts())

        start = len(server.log)
        server.swap_to(updated)
        server.wait_for_log("out of date", start)

        server.swap_to(al.fit(server.events_file, "item-knn"))
        assert server.get("/v1/model")["stale"] is None
        assert server.metric("model_stale") == 0
    assert server.log.count("out of date") == 2
