"""A small, made-up sample of film ratings, for the demo, the docs and the tests.

Each genre has three series. A viewer loves one series, likes the rest of its genre and one series of
another, and dislikes a third genre. Everybody sees a few blockbusters, and watches each series in order.
"""

import csv
import io
import os
from pathlib import Path
from random import Random
from typing import NamedTuple

from alsoliked.errors import AlsoLikedError
from alsoliked.files import atomic_write

# For each genre: its series, each with a second genre, and the titles that every series runs through.
_GENRES = {
    "Sci-Fi": (
        {"Space Llamas": "Adventure", "Robot Plumbers": "Comedy", "Quantum Dentists": "Thriller"},
        "{} in Orbit|{} of Planet Nine|{} vs. the Comet|{} at Warp Speed|{} on Pluto|{} Reboot the Sun|"
        "{} in Zero Gravity|{} Beyond the Nebula",
    ),
    "Romance": (
        {"Shy Beekeepers": "Drama", "Rival Cheesemakers": "Comedy", "Waltzing Actuaries": "Musical"},
        "{} in Love|A Summer of {}|{} Elope|Letters to the {}|{} by Moonlight|A Wedding for {}|"
        "{} Meet Again|{} in Venice",
    ),
    "Horror": (
        {"Haunted Toasters": "Comedy", "Undead Auditors": "Thriller", "Cursed Doilies": "Fantasy"},
        "Night of the {}|{} in the Cellar|Crypt of the {}|{} Rise Again|Scream of the {}|{} at Midnight|"
        "Beware the {}|{} Never Sleep",
    ),
    "Mystery": (
        {"Inspector Turnip": "Crime", "Miss Teacosy": "Comedy", "Agent Marzipan": "Thriller"},
        "{} Investigates|{} and the Lost Sock|{} Finds a Clue|An Alibi for {}|{} Smells a Rat|"
        "{} Undercover|A Riddle for {}|{} Closes the Case",
    ),
    "Western": (
        {"Sheriff Noodle": "Comedy", "Calamity Custard": "Adventure", "Marshal Gherkin": "Drama"},
        "{} Rides West|{} at Sundown|A Bounty on {}|{} Saddles Up|{} of Dry Gulch|Six Mules for {}|"
        "{} Draws First|{} Leaves Town",
    ),
}
_BLOCKBUSTERS = (
    "Big Loud Explosion|Big Loud Explosion 2|Captain Merchandise|The Obligatory Sequel|"
    "Two Hours of Car Chase|Famous People on a Boat"
)
_VIEWERS = 400
_START, _DAY = 1_672_531_200, 86_400  # 1 January 2023


class _Film(NamedTuple):
    title: str
    genres: str
    genre: str | None
    series: str | None
    fame: float
    quality: float


def write_sample(folder: str | os.PathLike[str], seed: int = 0) -> tuple[Path, Path]:
    """Write ratings.csv (user,item,rating,timestamp) and movies.csv (item,title,genres); give their paths."""
    place, random = Path(folder), Random(seed)
    films = _films(random)
    ratings = [row for user in range(1, _VIEWERS + 1) for row in _ratings_of(user, films, random)]
    catalogue = [(item, film.title, film.genres) for item, film in enumerate(films, 1)]
    try:
        place.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AlsoLikedError(f"cannot make the folder {place}: {error.strerror}") from error
    for name, rows in (
        ("ratings.csv", [("user", "item", "rating", "timestamp"), *ratings]),
        ("movies.csv", [("item", "title", "genres"), *catalogue]),
    ):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        with atomic_write(place / name) as stream:
            stream.write(text.getvalue().encode())
    return place / "ratings.csv", place / "movies.csv"


def _films(random: Random) -> list[_Film]:
    """Make up the catalogue: eight films for each series, and then the blockbusters."""
    films = [
        _Film(title.format(series), f"{genre}|{also}", genre, series, 1 - place / 16, _noise(random, 0.4))
        for genre, (all_series, titles) in _GENRES.items()
        for series, also in all_series.items()
        for place, title in enumerate(titles.split("|"))
    ]
    return films + [
        _Film(title, "Action", None, None, 1, _noise(random, 0.4)) for title in _BLOCKBUSTERS.split("|")
    ]


def _ratings_of(user: int, films: list[_Film], random: Random) -> list[tuple[int, int, int, int]]:
    """Make up one viewer's rows of user, item, rating and time."""
    genres = list(_GENRES)
    favourite = genres.pop((user - 1) % len(genres))
    second, disliked = sorted(genres, key=lambda _: random.random())[:2]
    loved, liked = (list(_GENRES[genre][0])[int(3 * random.random())] for genre in (favourite, second))
    appetite, generosity = 0.7 + 0.5 * random.random(), _noise(random, 0.5)
    joined = 500 * random.random()
    rows = []
    last_days: dict[str, float] = {}
    for item, film in enumerate(films, 1):
        # The chance of seeing the film, and the rating to expect.
        if film.series == loved:
            chance, expected = 0.9, 4.8
        elif film.series == liked:
            chance, expected = 0.65, 4.3
        elif film.genre == favourite:
            chance, expected = 0.5, 4.0
        elif film.genre == disliked:
            chance, expected = 0.15, 1.5
        elif film.genre is None:
            chance, expected = 0.45, 3.3
        else:
            chance, expected = 0.05, 2.9
        if random.random() < chance * film.fame * appetite:
            rating = round(expected + film.quality + generosity + _noise(random, 1.1))
            day = joined + (730 - joined) * random.random()
            if film.series:  # a series is watched in order, with up to three days between films
                day = last_days[film.series] = last_days.get(film.series, day - day % 3) + day % 3
            rows.append((user, item, min(5, max(1, rating)), _START + int(day * _DAY)))
    return rows


def _noise(random: Random, reach: float) -> float:
    """A random number between -`reach` and `reach`, most often near 0."""
    # Only `random()` is promised to give the same numbers in every version of Python.
    return reach * (random.random() - random.random())
