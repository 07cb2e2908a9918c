"""`alsoliked evaluate`, in this process."""

import json

import pytest

import alsoliked as al
from alsoliked.cli import run


@pytest.fixture
def evaluate(ratings, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    renamed = ratings.rename({"user": "who"}).select("rating", "item", "who")
    renamed[::2].write_csv("train.csv")
    renamed[1::2].write_csv("test.csv")
    return lambda line: (run(f"evaluate train.csv --user-col who {line}".split()), *capsys.readouterr())


def test_json_holds_the_same_rows_as_python_at_full_precision(evaluate):
    code, out, err = evaluate("--test test.csv -a bias -a rp3beta:k=9 -n 3 --liked-at 3 --format json")
    report = al.evaluate(
        "train.csv", ["bias", "rp3beta:k=9"], test="test.csv", n=3, liked_at=3, user_col="who"
    )
    keys = ["algorithm", "ndcg", "recall", "precision", "rmse", "mae", "lead_low"]
    assert code == 0 and report.verdict in err
    assert [tuple(row[key] for key in keys) for row in json.loads(out)] == report.to_frame()[keys].rows()


def test_the_table_and_the_page(evaluate, tmp_path):
    code, out, _ = evaluate("-a bias --split kfold --folds 2 --report out.html")
    assert code == 0 and "Held out: each of 2 random folds." in out and "RMSE" in out
    assert (tmp_path / "out.html").read_text(encoding="utf-8").startswith("<!DOCTYPE html>")


@pytest.mark.parametrize("line", ["--test test.csv -o test.csv", "--test test.csv --report test.csv"])
def test_an_input_is_never_overwritten(evaluate, tmp_path, line):
    before = (tmp_path / "test.csv").read_bytes()
    code, out, err = evaluate(line)
    assert code != 0 and not out and "would be lost" in err
    assert (tmp_path / "test.csv").read_bytes() == before
