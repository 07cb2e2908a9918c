"""`alsoliked evaluate`, in this process."""

import json

import polars as pl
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


def test_saved_models_at_several_lengths_with_per_user_results(evaluate, capsys):
    for name in ("rp3beta", "ease"):
        al.fit("train.csv", name, user_col="who").save(f"{name}.model")
    line = "--model rp3beta.model ease.model --test test.csv -n 5,2 -n 9 --per-user users.csv"
    assert run(["evaluate", *line.split(), "--format", "json"]) == 0
    rows = {row["algorithm"]: row for row in json.loads(capsys.readouterr().out)}
    assert rows.keys() == {"rp3beta.model", "ease.model", "popular"}
    per_user = pl.read_csv("users.csv").filter(algorithm="ease.model")
    assert per_user["recall@9"].mean() == pytest.approx(rows["ease.model"]["recall@9"])
    assert evaluate("-n 5,x")[0] == run(["evaluate"]) == 2


@pytest.mark.parametrize(
    "line", [f"--test test.csv {to} test.csv" for to in ("-o", "--report", "--per-user")]
)
def test_an_input_is_never_overwritten(evaluate, tmp_path, line):
    before = (tmp_path / "test.csv").read_bytes()
    code, out, err = evaluate(line)
    assert code != 0 and not out and "would be lost" in err
    assert (tmp_path / "test.csv").read_bytes() == before
