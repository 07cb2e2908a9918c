"""`serve --model NAME=PATH`: further models beside the main one."""

import sys
from contextlib import closing

import polars as pl
import pytest

import alsoliked as al
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_for_reading, open_log
from alsoliked.files import default_events
from alsoliked.server import serve
from alsoliked.server.models.model_source import checked_paths
from alsoliked.server.models.reloader import CurrentModel
from alsoliked.server.replies import HttpError
from alsoliked.server.routing import Context
from alsoliked.server.settings import Settings
from alsoliked.server.transport.dispatcher import Cost, CostlierError
from tests.server.test_workers import from_each, wait_until, workers_of


def fitted(spec, *more_users):
    """A model of made-up purchases."""
    users = [f"u{number}" for number in range(12)] + list(more_users)
    rows = [(user, item) for at, user in enumerate(users) for item in range(6) if (at + item) % 3]
    return al.fit(pl.DataFrame(rows, ["user", "item"], orient="row"), spec)


def label_of(name, file):
    return f"{name}@{file.read_bytes()[-4:].hex()}"


@pytest.fixture
def new_file(tmp_path):
    fitted("item-knn", "ann", "bo").save(tmp_path / "new.model")
    return tmp_path / "new.model"


@pytest.fixture
def current(tmp_path, new_file):
    fitted("popular", "bo").save(tmp_path / "main.model")
    settings = Settings(tmp_path / "main.model", tmp_path / "events.db", models={"new": new_file})
    current = CurrentModel(
        [source.load() for source in settings.sources], settings, metrics=None, progress=None
    )
    with closing(current.events):
        yield current


def test_a_request_under_a_name_is_answered_from_that_model_and_the_one_log(current, new_file):
    current.events.append([Event("cy", "1", None, 1.7e9)], "implicit")
    with pytest.raises(CostlierError):  # catching up is no work for the event loop
        Context(current, False, Cost.INSTANT).under("new").user("cy")
    context = Context(current, False, Cost.NORMAL)
    new = context.under("new")
    assert (context.user("ann").position, new.user("ann").position >= 0) == (-1, True)
    assert [event.item for event in new.user("cy").events] == ["1"]
    assert new.loaded.label == label_of("new", new_file)
    assert context.under("default") is context and new.under("default").loaded is current.loaded

    fitted("popular").save(new_file)
    current.swap_to(current.served["new"].source.load())
    assert context.under("new").loaded.model.spec.startswith("item-knn")  # a request keeps its version
    assert Context(current, False, Cost.NORMAL).under("new").loaded.label == label_of("new", new_file)
    with pytest.raises(al.AlsoLikedError, match=r"only default, new; start .* `--model NAME=PATH`"):
        context.under("newer")


def test_the_public_stays_the_public_under_a_name(current):
    charged = []
    new = Context(current, True, Cost.NORMAL, "ann", charged.append).under("new")
    new.charge(3)
    assert charged == [3]
    assert new.model is not new.loaded.log.state.model
    with pytest.raises(HttpError, match="only for the user whose token"):
        new.user("bo")


@pytest.mark.parametrize("recorded_in", ["its file", "its own database"])
def test_an_erasure_that_one_model_brings_holds_for_all(current, new_file, recorded_in):
    assert Context(current, False, Cost.NORMAL).user("bo").position >= 0
    with closing(open_log(own := default_events(new_file), private_like=new_file)) as log:
        log.erase(["bo"])
    if recorded_in == "its file":
        al.load(new_file).save(new_file)
        own.unlink()
    current.swap_to(current.served["new"].source.load())
    context = Context(current, False, Cost.NORMAL)
    assert context.user("bo").position == context.under("new").user("bo").position == -1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("new.model", "takes NAME=PATH"),
        (["new="], "takes NAME=PATH"),
        (["a=new.model", "a=new.model"], "two models are named 'a'"),
        ({"default": "new.model"}, "kept for the main model"),
        (["a b=new.model"], "'a b' cannot be the name"),
        (["_b=new.model"], "'_b' cannot be the name"),
        ({"a": "absent.model"}, "cannot read absent.model, the file of the model 'a'"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_loaded(tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.model").touch()
    with pytest.raises(al.AlsoLikedError, match=message):
        serve("no-main.model", port=0, model=model)


def test_a_path_may_hold_an_equals_sign(tmp_path):
    (file := tmp_path / "k=20.model").touch()
    assert checked_paths([f"v1.2={file}"]) == checked_paths({"v1.2": file}) == {"v1.2": file}


def test_a_named_model_is_swapped_on_its_own_and_honours_erasures(server_for, new_file):
    with server_for(fitted("popular"), "--model", f"new={new_file}") as server:
        erasure = server.http.delete("/v1/users/ann").json()
        assert erasure["in_model"] and all("the model 'new'" in line for line in erasure["awaiting"])
        assert al.load(new_file).data.users.position("ann") < 0
        with open_for_reading(server.events_file) as ours, open_for_reading(default_events(new_file)) as its:
            assert ours.erasures() == its.erasures()

        before = server.get("/v1/model")
        assert before["label"] == label_of("default", server.model_file)
        new_file.write_bytes(b"broken")
        server.wait_for_log("Still serving the previous model 'new': .*not an alsoliked model")
        status = server.get("/v1/model")
        assert "not an alsoliked model" in status["models"][0]["swap_error"]
        assert (status["swap_error"], status["models"][0]["label"]) == (None, before["models"][0]["label"])

        (model := fitted("popular", "dee")).save(new_file)
        server.wait_for_log("Now serving")
        described = {"name": "new", "label": label_of("new", new_file), "spec": model.spec, "stale": None}
        assert server.get("/v1/model") == before | {"models": [described | {"swap_error": None}]}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no workers")
def test_every_worker_and_every_successor_serves_all_the_models(server_for, new_file):
    def served(http):
        status = http.get("/v1/model").json()
        [new] = status["models"]
        return status["label"], status["swap_error"], new["label"], "cannot read" in new["swap_error"]

    with server_for(fitted("popular"), "--model", f"new={new_file}", "--workers", "2") as server:
        fitted("popular", "dee").save(new_file)
        server.wait_for_log("Now serving")
        expected = label_of("default", server.model_file), None, label_of("new", new_file), True
        new_file.unlink()
        server.wait_for_log("Still serving the previous model 'new'")
        workers_of(server)[0].kill()
        server.wait_for_log("starting another")
        wait_until(lambda: len(workers_of(server)) == 2)
        assert from_each(server, served) == [expected] * 2
