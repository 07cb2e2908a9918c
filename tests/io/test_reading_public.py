"""Each public set reads to its published counts."""

import pytest

from alsoliked.errors import AlsoLikedError
from alsoliked.io import read


@pytest.mark.parametrize(
    ("source", "options", "feedback", "counts", "first_title"),
    [
        ("ml-100k", {}, "ratings", (100_000, 943, 1_682), "Toy Story (1995)"),
        ("ml-latest-small", {}, "ratings", (100_836, 610, 9_724), "Toy Story (1995)"),
        ("ml-1m", {}, "ratings", (1_000_209, 6_040, 3_706), "Toy Story (1995)"),
        ("gowalla/train.csv.gz", {}, "implicit", (810_128, 29_858, 40_981), None),
        ("lastfm-2k", {}, "implicit", (92_834, 1_892, 17_632), "MALICE MIZER"),
        ("groceries-zh", {}, "implicit", (43_367, 9_835, 169), None),
        ("book-crossing", {"unrated": 0}, "ratings", (39_268, 4_287, 29_248), None),
        ("taobao", {"event_weights": "pv=1,fav=2,cart=3,buy=5"}, "implicit", (108_243, 66_454, 84_793), None),
    ],
)
def test_counts(public_data, source, options, feedback, counts, first_title):
    data = read(public_data / source, **options)
    assert (data.feedback, (len(data), data.n_users, data.n_items)) == (feedback, counts)
    assert (data.catalogue and data.catalogue.table["title"][0]) == first_title


def test_retail_nets_returns_and_has_product_names(public_data):
    data = read(public_data / "online-retail" / "*.gz")
    assert (len(data), data.n_users, data.n_items, data.report.rows) == (265_220, 4_326, 3_649, 541_909)
    assert data.report.dropped["rows without a user"] == 135_080
    assert data.users.are_integers
    assert data.catalogue.aligned(data.items)["title"].null_count() == 0
    assert data.report.how["item ids that differ only in case"].startswith("112,")


def test_steam_keeps_the_game_called_140(public_data):
    data = read(public_data / "steam-200k", event_col=3, value_col=4, event_weights="purchase=1,play=1")
    assert (data.report.rows, data.n_users) == (200_000, 12_393)
    assert data.items[data.items.position(140)] == "140"


@pytest.mark.parametrize(
    ("source", "option"),
    [("steam-200k", "event_col=3"), ("book-crossing", "unrated=0")],
)
def test_the_ambiguous_sets_name_their_option(public_data, source, option):
    with pytest.raises(AlsoLikedError, match=option):
        read(public_data / source)


@pytest.mark.parametrize(
    ("catalogue", "item", "column", "start"),
    [
        ("ml-100k/u.item", 1, "genres", "Animation|Children's|Comedy"),
        ("ml-100k/u.item", 543, "title", "Misérables, Les"),
        ("ml-1m/movies.dat", 73, "title", "Misérables, Les"),
        ("ml-1m/movies.dat", 260, "title", "Star Wars: Episode IV"),
        ("lastfm-2k/artists.dat", 1686, "title", '"Weird Al" Yankovic'),
    ],
)
def test_catalogue_cells(public_data, catalogue, item, column, start):
    found = read([(1, item)], items=public_data / catalogue).catalogue
    assert found.table[column][found.ids.position(item)].startswith(start)


def test_taobao_needs_no_options(public_data):
    how = read(public_data / "taobao").report.how
    assert (how["goal"], how["signs of interest"]) == ("buy", "'cart', 'fav', 'pv'")
