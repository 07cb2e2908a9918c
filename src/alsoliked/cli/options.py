"""The arguments and option groups that commands share. A command takes each with one annotation."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from alsoliked.cli.commands import Group
from alsoliked.io.options import ReadOptions, flag

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Interactions: CSV, TSV, Parquet, JSON or xlsx files, a folder, a zip, or - for standard input.",
    ),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, as written by train.")]
ModelOutput = Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
Count = Annotated[int, typer.Option("-n", metavar="N", min=1, help="The length of each list.")]
Seed = Annotated[int | None, typer.Option(metavar="N", min=0, help="Seed of the random numbers. Default: 0.")]
Spec = Annotated[
    str,
    typer.Option(
        "--algorithm", "-a", metavar="SPEC", help="name, or name:param=value,...; see alsoliked algorithms."
    ),
]


def input_group(name: str, options: Iterable[str]) -> Any:
    """A group of these fields of `ReadOptions`, which parses and checks their text."""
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

    class PairOptions(Group): ...

else:
    InputOptions = input_group("InputOptions", (each.name for each in fields(ReadOptions)))
    PairOptions = input_group(
        "PairOptions", ("user_col", "item_col", "sep", "encoding", "header", "sheet", "skip_bad_rows")
    )


def _filter(metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Filters", **more)


@dataclass(frozen=True)
class FilterOptions(Group):
    min_ratings: Annotated[int | None, _filter("N", "Leave out items with fewer interactions.", min=0)] = None
    include_seen: Annotated[
        bool, _filter(None, "Also list what the user has already had.", "--include-seen")
    ] = False
    exclude: Annotated[list[str] | None, _filter("ITEM", "Never list this id or title. Repeatable.")] = None
    only: Annotated[list[str] | None, _filter("ITEM", "List nothing but these. Repeatable.")] = None
    exclude_file: Annotated[list[str] | None, _filter("FILE", "As --exclude, for each line of a file.")] = (
        None
    )
    only_file: Annotated[list[str] | None, _filter("FILE", "As --only, for each line of a file.")] = None
    active_within: Annotated[
        str | None, _filter("SPAN", "Only items with an interaction this near the data's end, such as 60d.")
    ] = None
    where: Annotated[
        list[str] | None,
        _filter("COLUMN=VALUE", "Only items with this in the catalogue, such as genres=Comedy. Repeatable."),
    ] = None

    @property
    def files(self) -> list[str]:
        return [*(self.exclude_file or ()), *(self.only_file or ())]


@dataclass(frozen=True)
class ListFilters(FilterOptions):
    """The filters of a command that asks a saved model, which may have filters of its own."""

    no_model_filters: Annotated[
        bool, _filter(None, "Lift the filters that the model was trained with.", "--no-model-filters")
    ] = False

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in super().given().items() if name != "no_model_filters"}
