"""The arguments and option groups that commands share. A command takes each with one annotation."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from alsoliked.cli.declaring import Group
from alsoliked.io.options import ReadOptions, flag
from alsoliked.ranking.filter_options import FILTER_OPTIONS, FilterOption

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Interactions: CSV, TSV, Parquet, JSON or xlsx files, a folder, a zip, the address of a "
        "database, or - for standard input.",
    ),
]
MoreFiles = Annotated[
    list[str] | None, typer.Argument(metavar="FILE...", help="Interactions, as train takes them.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, as written by train.")]
ModelOutput = Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
EventDatabases = Annotated[
    list[str] | None,
    typer.Option(
        "--events",
        metavar="DB",
        help="An event database, as a file or an address, besides MODEL.events.db and those that the "
        "model knows.",
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace the model even if the new one looks worse.")]
Count = Annotated[int, typer.Option("-n", metavar="N", min=1, help="The length of each list.")]
Seed = Annotated[int | None, typer.Option(metavar="N", min=0, help="Seed of the random numbers. Default: 0.")]
Spec = Annotated[
    str,
    typer.Option(
        "--algorithm", "-a", metavar="SPEC", help="name, or name:param=value,...; see alsoliked algorithms."
    ),
]


def input_group(name: str, options: Iterable[str]) -> Any:
    """Make a `Group` with an option for each named field of `ReadOptions`. The values stay text for it."""
    wanted, declared = set(options), []
    for each in fields(ReadOptions):
        if each.name in wanted:
            kind: Any = bool if each.default is False else str | None
            option = typer.Option(
                flag(each.name),
                metavar=each.metadata["metavar"] or None,
                help=each.metadata["help"],
                rich_help_panel="Input (an ordinary file needs none)",
            )
            declared.append((each.name, Annotated[kind, option], field(default=each.default)))
    return make_dataclass(name, declared, bases=(Group,), frozen=True)


if TYPE_CHECKING:

    class InputOptions(Group):
        items: str | None
        users: str | None

    class PairOptions(Group): ...

    class HistoryOptions(Group): ...

else:
    InputOptions = input_group("InputOptions", (each.name for each in fields(ReadOptions)))
    HistoryOptions = input_group(
        "HistoryOptions",
        (
            each.name
            for each in fields(ReadOptions)
            if not each.name.startswith(("items", "users", "segment", "title", "feedback", "scale"))
        ),
    )
    PairOptions = input_group(
        "PairOptions",
        ("user_col", "item_col", "sep", "encoding", "header", "sheet", "table", "query", "skip_bad_rows"),
    )


def _filter(metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Filters and rules", **more)


def _filter_field(name: str, declared: FilterOption) -> tuple[str, Any, Any]:
    kind, metavar = _FILTER_TYPES[declared.takes]
    text = declared.help + (" Repeatable." if kind == list[str] | None else "")
    option = _filter(declared.form or metavar, text, flag(name), min=0 if declared.takes == "count" else None)
    return name, Annotated[kind, option], field(default=False if kind is bool else None)


_FILTER_TYPES: dict[str, tuple[Any, str | None]] = {
    "flag": (bool, None),
    "count": (int | None, "N"),
    "fraction": (float | None, "0..1"),
    "span": (str | None, "SPAN"),
    "column": (str | None, "COLUMN"),
    "items": (list[str] | None, "ITEM"),
    "files": (list[str] | None, "FILE"),
    "conditions": (list[str] | None, "COLUMN=VALUE"),
}


def _filter_group(*, is_stored: bool) -> Any:
    declared = [
        _filter_field(name, each) for name, each in FILTER_OPTIONS.items() if each.is_stored == is_stored
    ]
    return make_dataclass("DeclaredFilters", declared, bases=(Group,), frozen=True)


if TYPE_CHECKING:

    class _StoredFilters(Group): ...

    class _UnstoredFilters(Group): ...

else:
    _StoredFilters, _UnstoredFilters = _filter_group(is_stored=True), _filter_group(is_stored=False)


@dataclass(frozen=True)
class FilterOptions(_StoredFilters):
    """An option for each filter and rule that `ranking/filter_options.py` declares, and a model may keep."""

    @property
    def files(self) -> list[str]:
        """The files that the filters read."""
        names = [name for name, declared in FILTER_OPTIONS.items() if declared.takes == "files"]
        return [path for name in names for path in getattr(self, name) or ()]


@dataclass(frozen=True)
class ListFilters(_UnstoredFilters, FilterOptions):
    """The filters of a command that asks a saved model, which may have filters of its own."""

    no_model_filters: Annotated[
        bool, _filter(None, "Lift the filters that the model was trained with.", "--no-model-filters")
    ] = False

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in super().given().items() if name != "no_model_filters"}
