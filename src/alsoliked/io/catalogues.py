"""Reading a catalogue, and making one from the titles that stand beside interactions."""

from dataclasses import replace

import polars as pl

from alsoliked.data.catalogue import Catalogue
from alsoliked.data.ids import Ids, normalise, same_type
from alsoliked.errors import AlsoLikedError
from alsoliked.io.cells.numbers import as_text
from alsoliked.io.columns.lookup import asked_column, best_named, find_column
from alsoliked.io.columns.names import role_of, squeezed
from alsoliked.io.limits import MAX_CELL
from alsoliked.io.options import NO_COLUMN, ReadOptions
from alsoliked.io.scanning import opened
from alsoliked.io.table import BadRows, Request, Table, labels, listed, shown
from alsoliked.machine import require_memory

# MovieLens 100K's u.item ends in a flag for each of these.
_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror "
    "Musical Mystery Romance Sci-Fi Thriller War Western"
)
_FLAGGED_GENRES = _GENRES.split()


def read_catalogue(
    source: object, options: ReadOptions, items: Ids | None, item_column: str | None, bad_rows: BadRows
) -> tuple[Catalogue, str]:
    """The catalogue, and its name. `items` and `item_column` are the interactions', and help find its ids."""
    if isinstance(source, Catalogue):
        return source, "the catalogue"
    with opened(
        source, Request(replace(options, header=None, layout=None), "catalogue"), "the catalogue"
    ) as parts:
        catalogue = None
        for table, _ in parts.tables():
            part = _catalogue(table, whole(table, bad_rows), options, items, item_column)
            catalogue = catalogue.updated(part) if catalogue else part
        if catalogue is None or catalogue.table.is_empty():
            raise AlsoLikedError(f"{parts.name} holds no items; give --items a file with a row per item")
        return catalogue, parts.name


def most_frequent_titles(counts: list[pl.DataFrame], *, is_sure: bool) -> Catalogue | None:
    """A catalogue from counts of (item, title); a tie goes to the first title in the alphabet.

    Unless `is_sure`, None where an item's rows seldom agree: those are the titles of reviews, not of items.
    """
    ids = same_type(*(part["item"] for part in counts))
    titles = pl.concat([part.with_columns(each) for part, each in zip(counts, ids, strict=True)])
    titles = titles.group_by("item", "title").sum()
    items = titles.select("item").unique()
    titles = titles.with_columns(_tidied(titles["title"])).drop_nulls().group_by("item", "title").sum()
    best = titles.sort("len", "title", descending=[True, False]).unique("item", keep="first")
    later_rows, agreeing = (int(frame["len"].sum()) - len(best) for frame in (titles, best))
    if best.is_empty() or (not is_sure and later_rows >= 5 and agreeing < later_rows / 4):
        return None
    return Catalogue(items.join(best.drop("len"), on="item", how="left"))


def whole(table: Table, bad_rows: BadRows) -> pl.DataFrame:
    """All rows of a small table, as text."""
    frames, size = [pl.DataFrame(schema=dict.fromkeys(table.columns, pl.String))], 0.0
    for batch in table.batches(table.columns, {}):
        bad_rows.add_faults(table, batch)
        frames.append(pl.DataFrame([as_text(column) for column in batch.frame.get_columns()]))
        size += batch.frame.estimated_size() + 16 * batch.frame.height * batch.frame.width
        require_memory(3 * size / batch.done, f"reading {table.name}", "keep only the columns that you need")
    return pl.concat(frames)


def id_columns(table: Table, item_column: str | None) -> list[str]:
    """The columns that may hold a catalogue's ids, the likeliest first."""
    columns = table.columns
    if not table.has_header:
        return columns[:1]
    likely = [column for column in columns if item_column and squeezed(column) == squeezed(item_column)]
    likely += [column for column in best_named("item", columns) if squeezed(column).endswith("id")]
    likely += [column for column in columns if squeezed(column) == "id"]
    likely += [column for column in columns if role_of(column) == "item"]
    likely += [column for column in columns if role_of(column) != "index" and column != "column 1"][:1]
    return list(dict.fromkeys(likely + best_named("title", columns) + columns[:1]))


def _catalogue(
    table: Table, frame: pl.DataFrame, options: ReadOptions, items: Ids | None, item_column: str | None
) -> Catalogue:
    frame = (
        frame[[column.name for column in frame if column.count()] or frame.columns]
        if table.has_header
        else frame
    )
    table = replace(table, sample=frame.head(0))
    if frame.width < 2:
        raise AlsoLikedError(f"{table.name} has one column; --items needs ids and titles, such as item,title")
    candidates = id_columns(table, item_column)
    if items is not None and len(frame):
        candidates = [column for column in candidates if (items.positions(frame[column]) >= 0).any()]
        if not candidates:
            raise AlsoLikedError(
                f"{table.name} has none of the items in the data ({listed(items.values.head(4), 3)}); "
                "check that --items names the right file, with the ids in its first column"
            )
    if not table.has_header:
        frame = _with_usual_names(frame)
    key = candidates[0]
    title = _title_column(table, frame, key, options)
    others = [c for c in frame.columns if c not in (key, title) and c != "column 1" and role_of(c) != "index"]
    names = labels(["item", "title", *("genres" if squeezed(c) == "genres" else c for c in others)])[2:]
    columns = {"item": normalise(frame[key])} | ({"title": _tidied(frame[title])} if title else {})
    columns |= {name: _tidied(frame[c]) for name, c in zip(names, others, strict=True)}
    return Catalogue(_one_row_each(pl.DataFrame(columns), table.name))


def _one_row_each(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """Merge the rows that share the id in the first column. Rows that contradict each other are an error."""
    key, *others = frame.columns
    frame = frame.drop_nulls(key)
    if not frame[key].is_duplicated().any():
        return frame
    for column in others:
        cells = frame[[key, column]].drop_nulls().unique(maintain_order=True)
        if len(clashes := cells.filter(cells[key].is_duplicated())):
            first, second = clashes.filter(clashes[key] == clashes[key][0])[column].head(2)
            raise AlsoLikedError(
                f"{name} needs one row per {key}, and {shown(clashes[key][0])} has {shown(first)} and "
                f"{shown(second)} in {shown(column)}; keep only columns that describe the {key}, and join "
                "several values in one cell, as in A|B"
            )
    return frame.group_by(key).agg(pl.all().drop_nulls().first())


def _title_column(table: Table, frame: pl.DataFrame, key: str, options: ReadOptions) -> str | None:
    if options.title_col is not None:
        if (
            str(options.title_col).lower() == NO_COLUMN
            or find_column(options.title_col, frame.columns) is None
        ):
            return asked_column("title", options, frame.columns, table.name)
        return find_column(options.title_col, frame.columns)
    rest = [column for column in frame.columns if column != key]
    if named := best_named("title", rest):
        return named[0]
    if role_of(key) == "title":
        return None
    unknown = [column for column in rest if role_of(column) == "item"] + [c for c in rest if not role_of(c)]
    return next(
        (c for c in unknown if 2 * frame[c].cast(pl.Float64, strict=False).count() < frame[c].count()), None
    )


def _with_usual_names(frame: pl.DataFrame) -> pl.DataFrame:
    """Names for the columns of the MovieLens catalogues, which have no header."""
    key, title, *rest = frame.columns
    flags = rest[3:]
    if len(flags) == len(_FLAGGED_GENRES) and all(frame[flag].is_in(["0", "1"]).all() for flag in flags):
        genres = [
            pl.when(pl.col(flag) == "1").then(pl.lit(g))
            for flag, g in zip(flags, _FLAGGED_GENRES, strict=True)
        ]
        joined = pl.concat_str(genres, separator="|", ignore_nulls=True)
        return frame.select(key, title=title, genres=joined, release_date=rest[0], url=rest[2])
    if rest and frame[rest[0]].cast(pl.Float64, strict=False).is_null().all() and frame[rest[0]].count():
        is_list = len(rest) == 1 or frame[rest[0]].str.contains("|", literal=True).any()
        return frame.rename({rest[0]: "genres"}) if is_list else frame
    return frame


def _tidied(text: pl.Series) -> pl.Series:
    """Text as it would be typed: accents composed, and plain spaces."""
    text = text.str.slice(0, MAX_CELL).str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return text.str.strip_chars().replace("", None)
