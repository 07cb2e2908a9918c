"""Nothing that holds histories is more readable than what it was made from."""

import io
import os
import stat
from contextlib import closing
from pathlib import Path

import pytest

import alsoliked as al
from alsoliked.events.log import Event
from alsoliked.events.sqlite import open_log

pytestmark = pytest.mark.skipif(
    os.name != "posix", reason="a file on Windows takes its folder's access rules"
)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("allowed", [0o600, 0o640, 0o644])
def test_everything_that_is_made_from_a_file(shop, allowed):
    Path("orders.csv").chmod(allowed)
    Path("live.model").unlink()
    assert shop("train orders.csv -a item-knn -o live.model")[0] == 0
    with closing(open_log(Path("live.model.events.db"), private_like=Path("live.model"))) as store:
        store.append([Event("ann", "1", 1, 1.7e9)], "implicit")
        for command in (
            "recommend live.model --all -o lists.csv",
            "recommend live.model --all -o lists.db --output-table lists",
            "recommend live.model --user ann --format table -o list.txt",
            "similar live.model --user customer-001 -o alike.parquet",
            "update live.model live.model.events.db -o updated.model",
            "evaluate orders.csv -a popular --report report.html --per-user users.csv",
            "backup live.model.events.db -o backup.db",
            "restore backup.db -o restored.db",
            "retrain live.model",
        ):
            assert shop(command)[0] == 0, command
        al.fit(al.read("orders.csv"), "popular").update([("bob", 1)]).save("python.model")
        al.load("live.model").recommend_all(output="python.jsonl")
        assert {path.name: mode(path) for path in Path().iterdir() if mode(path) != allowed} == {}


def test_the_most_private_source_decides(shop):
    Path("secret.csv").write_text("customer,product,timestamp\nann,1,1700000000\n")
    Path("secret.csv").chmod(0o600)
    assert (shop("update live.model secret.csv -o live.model")[0], mode("live.model")) == (0, 0o600)
    with Path("secret.csv").open() as file:
        al.fit(file, "popular").save("open-file.model")
    al.fit(io.StringIO("user,item\na,x\n"), "popular").save("memory.model")
    assert (mode("open-file.model"), mode("memory.model")) == (0o600, 0o644)


@pytest.mark.parametrize("before", [0o600, 0o400, 0o660])
def test_replacing_a_file_never_widens_it(shop, before):
    Path("live.model").chmod(before)
    al.fit("orders.csv", "popular").save("live.model")
    assert mode("live.model") == before


def test_a_strict_umask_holds(shop):
    Path("orders.csv").chmod(0o640)
    os.umask(0o077)
    al.fit("orders.csv", "popular").save("new.model")
    assert mode("new.model") == 0o600


@pytest.mark.skipif(os.name != "posix" or os.getuid() != 0, reason="only root can give files away")
def test_the_group_follows_the_source_and_a_replaced_file_keeps_its_owner(shop):
    os.chown("orders.csv", 0, 4321)
    Path("orders.csv").chmod(0o640)
    os.chown("live.model", 1234, 1234)
    assert shop("retrain live.model")[0] == 0
    assert (Path("live.model").stat()[4:6], mode("live.model")) == ((1234, 4321), 0o640)
    assert Path("live.model.previous").stat().st_uid == 1234
