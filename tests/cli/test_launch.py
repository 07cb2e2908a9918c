"""A product launch and a newcomer, from the command line."""

import polars as pl

from tests.reference.launch import ITEMS, ORDERS


def test_a_launch_needs_no_refit(cli):
    ORDERS.write_csv("orders.csv")
    ITEMS.filter(line="classic").write_csv("products.csv")
    ITEMS.filter(line="new").write_csv("launch.csv")
    assert cli("train orders.csv --items products.csv -a item-knn -o shop.model").code == 0
    assert "Nobody has had 16" in cli("update shop.model --items launch.csv -o shop.model").err
    rows = cli("recommend shop.model --user 1 --where line=new -n 4 --explain --format json").json
    assert {(row["item"] % 4, row["source"]) for row in rows} == {(1, "new")}
    assert rows[0]["because"].startswith("similar title to Bolt product")
    rows = cli("recommend shop.model --all --explore 2 --format json").json
    assert {row["rank"] for row in rows if row["source"] == "new"} == {2, 3}
    rows = cli("similar shop.model --item 'Bolt product 81' -n 3 --format json").json
    assert [(row["item"], row["neighbor"] % 4) for row in rows] == [(81, 1)] * 3
    assert "Bolt product 81" in rows[0]["because"]
    rows = cli("recommend shop.model --like 81 --explain --format json").json
    assert {(row["item"] % 4, row["source"], row["reasons"][0]["id"]) for row in rows} == {(1, "content", 81)}
    assert "a category" in cli("inspect shop.model").out


def test_a_segment_stands_in_for_a_history(cli):
    ORDERS.with_columns(store=pl.format("s{}", pl.col("user") % 4)).write_csv("orders.csv")
    assert cli("train orders.csv --segment-col store -a item-knn -o shop.model").code == 0
    rows = cli("recommend shop.model --segment store=s2 --format json").json
    assert {(row["item"] % 4, row["source"]) for row in rows} == {(2, "segment")}
    assert "COLUMN=VALUE" in cli("recommend shop.model --segment s2").error
