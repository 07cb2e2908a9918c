"""A message names an option as its caller spells it."""

import pytest

import alsoliked as al
from alsoliked.cli import run
from alsoliked.errors import with_flags, with_keywords
from alsoliked.progress import log


@pytest.mark.parametrize(
    ("written", "shell", "python"),
    [
        ("name it with --time-col", "name it with --time-col", "name it with time_col="),
        ("give --layout=wide, or not", "give --layout wide, or not", 'give layout="wide", or not'),
        ("(--scale=1,5)", "(--scale 1,5)", '(scale="1,5")'),
        ("--unrated=-1.", "--unrated -1.", "unrated=-1."),
        ("--items=FILE", "--items FILE", "items=FILE"),
        ("--item-col='Lineitem name'", "--item-col 'Lineitem name'", "item_col='Lineitem name'"),
        ("--skip-bad-rows=True", "--skip-bad-rows", "skip_bad_rows=True"),
        ("a model's --seed isn't 'x'", "a model's --seed isn't 'x'", "a model's seed= isn't 'x'"),
    ],
)
def test_spellings(written, shell, python):
    assert (with_flags(written), with_keywords(written)) == (shell, python)


@pytest.mark.parametrize(
    "text", ["the item 'a --b=c'", "old--new.csv", "--new.csv", "run `alsoliked x --all`"]
)
def test_what_is_no_option_is_left_alone(text):
    assert with_flags(text) == with_keywords(text) == text


@pytest.mark.parametrize(
    "address",
    ["mssql://ann:s3c@r/et@host/db", "postgresql:/ann:s3cret@host", "x://host/db?password=s3cret&a=b"],
)
def test_no_message_holds_a_password(address):
    assert "s3c" not in (message := str(al.AlsoLikedError(f"cannot read {address}")))
    assert "host" in message


def test_one_fault_in_a_shell_and_in_python(tmp_path, capsys, caplog):
    (file := tmp_path / "a.csv").write_text("user,item,date\n1,2,01/02/2024\n")
    assert run(["inspect", str(file)]) == 1
    assert "--date-format day-first" in capsys.readouterr().err
    with pytest.raises(al.AlsoLikedError, match='date_format="day-first"'):
        al.read(file)
    log.warning("try --include-seen=True")
    assert caplog.messages[-1] == "try include_seen=True"


def test_an_algorithms_parameter_given_to_fit_is_shown_its_place():
    with pytest.raises(al.AlsoLikedError, match="SPEC: 'user-knn:k=2'"):
        al.fit([("ann", "tea")], "user-knn", k=2)
