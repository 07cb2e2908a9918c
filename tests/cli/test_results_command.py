"""`alsoliked results`, on made-up traffic."""

from contextlib import closing
from pathlib import Path

import alsoliked as al
from alsoliked.events.log import Change, Event
from alsoliked.events.served import ServedList
from alsoliked.events.sqlite import open_log
from alsoliked.server.demo.running import add_traffic


def test_the_sentence_comes_first_then_the_plot_then_the_table(cli):
    add_traffic(al.load("movies.model"), Path("movies.model"))
    command = "results movies.model.events.db"
    found = cli(f"{command} --format json").json
    assert found["home"]["earlier_experiments"][0]["winner"] == "Personal"
    shown = cli(f"{command} --placement home-comedies").out
    assert shown.startswith(f"home-comedies: {found['home-comedies']['summary']}\nMADE-UP TRAFFIC")
    assert shown.index("●") < shown.index("visitors  clicks") < shown.index("not extra revenue")
    assert shown.index("clicked or not") < shown.index("orders after a click")  # why the two differ
    assert "did you mean home-comedies" in cli(f"{command} --placement home-comedy").error


def test_each_format_has_the_totals_and_names_stay_text(cli):
    noon, arms = 1_705_320_000.0, {"a\x1b[2J": {"shelf": "none"}, "b": {}}
    with closing(open_log(Path("events.db"), private_like=Path("movies.model"))) as log:
        log.record([Change("placement", "home", {"experiment": {"name": "x\x1b[2J", "arms": arms}})])
        log.served.add([ServedList("one", noon, "ann", "home", ["1", "2"])])
        click = Event("ann", "2", None, noon + 1, kind="click", list_id="one")
        log.append([click, Event("ann", "2", None, noon + 9, kind="purchase", revenue=12.5)], "implicit")
    one = cli("results events.db --placement home --format json").json
    assert [one[total] for total in ("lists", "clicks", "orders", "revenue")] == [1, 1, 1, 12.5]
    assert cli("results events.db --format csv").out.splitlines()[1] == "home,2024-01-15,1,1,1,12.5,false"
    shown = cli("results events.db").out
    assert "from the first: 0.0%, 100.0%" in shown
    assert "\x1b" not in shown
    assert "MADE-UP" not in shown


def test_a_missing_database_is_named_and_not_made(cli):
    assert "nowhere.db" in cli("results nowhere.db").error
    assert not Path("nowhere.db").exists()
