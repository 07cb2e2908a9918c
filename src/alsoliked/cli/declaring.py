"""Turning a function into a command: option groups, the options that all take, and the help page."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import MISSING, dataclass, fields
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from alsoliked.cli.display import terminal
from alsoliked.machine import MAX_THREADS, use_threads

_EXAMPLES = "Examples:"
_KEYWORD = inspect.Parameter.KEYWORD_ONLY

_Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress, and no notices but warnings.")]
_Threads = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=MAX_THREADS, help="Threads to use. By default, one for each CPU."),
]


@dataclass(frozen=True)
class Group:
    """Options that several commands share. Each field is declared as a Typer parameter would be."""

    def given(self) -> dict[str, Any]:
        """The options that the user gave, as keywords for the library."""
        return {
            each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default
        }


def new_app(help: str) -> typer.Typer:
    """Make the program, or a command that has commands of its own, such as `spark`."""
    return typer.Typer(
        cls=_Commands,
        help=help,
        add_completion=False,
        rich_markup_mode=None,  # plain help starts in half the time, and brackets in it stay brackets
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def add_command(
    app: typer.Typer, function: Callable[..., None], name: str | None = None, *, threads: bool = True
) -> None:
    """Register `function`, with `--quiet` and `--threads` besides its own options.

    A parameter annotated with a `Group` stands for all of that group's options. The docstring is the help;
    the lines after "Examples:" are shown last, as they are.
    """
    groups: dict[str, type[Group]] = {}
    parameters = []
    for each in inspect.signature(function, eval_str=True).parameters.values():
        if isinstance(each.annotation, type) and issubclass(each.annotation, Group):
            groups[each.name] = each.annotation
            parameters += [_parameter(one.name, one.type, one.default) for one in fields(each.annotation)]
        else:
            parameters.append(each.replace(kind=_KEYWORD))
    parameters += [_parameter("threads", _Threads, None)] * threads + [_parameter("quiet", _Quiet, False)]

    def command(**values: Any) -> None:
        is_quiet, count = values.pop("quiet"), values.pop("threads") if threads else None
        gathered = {
            name: group(**{each.name: values.pop(each.name) for each in fields(group)})
            for name, group in groups.items()
        }
        if count and "polars" not in sys.modules:  # it sizes its pool once, when it is imported
            os.environ["POLARS_MAX_THREADS"] = str(count)
        with use_threads(count), terminal.quietly() if is_quiet else nullcontext():
            function(**values, **gathered)

    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    app.command(name or function.__name__, cls=_Command, help=inspect.getdoc(function))(command)


def misused(message: str) -> NoReturn:
    """Stop for options that do not go together, with the exit code of a usage error."""
    raise typer.TyperException(message)


def _parameter(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    default = inspect.Parameter.empty if default is MISSING else default
    return inspect.Parameter(name, _KEYWORD, default=default, annotation=annotation)


class _Command(TyperCommand):
    """A command that refuses a second --user, --item or -a, and whose help is plain text in sections."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The last of a repeated setting wins, as usual. But a second user or item is meant as well.
        given = self.make_parser(ctx).parse_args(args[:])[2]
        for each in given:
            if each.name in ("user", "item", "algorithm") and not each.multiple and given.count(each) > 1:
                misused(f"--{each.name} can be given only once here")
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        return [*(_argument_name(each) for each in arguments), "[OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := _help_row(parameter, ctx):
                usual = "Arguments" if isinstance(parameter, TyperArgument) else "Options"
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        _write_help(self, ctx, formatter, sections)


class _Commands(TyperGroup):
    """A group of commands, which shows its help when it is given no arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args or ["--help"])

    def format_help(self, ctx: Any, formatter: Any) -> None:
        commands = [(name, (each.help or "").partition("\n")[0]) for name, each in self.commands.items()]
        options = [row for parameter in self.get_params(ctx) if (row := _help_row(parameter, ctx))]
        _write_help(self, ctx, formatter, {"Commands": commands, "Options": options})


def _help_row(parameter: Any, ctx: Any) -> tuple[str, str] | None:
    if (record := parameter.get_help_record(ctx)) is None:
        return None
    default = parameter.default
    is_shown = parameter.show_default and default is not None and not isinstance(default, bool)
    name = _argument_name(parameter) if isinstance(parameter, TyperArgument) else record[0]
    return name, (parameter.help or "") + (f" Default: {default}." if is_shown else "")


def _argument_name(argument: TyperArgument) -> str:
    name = argument.display_name_raw.upper()
    return name if argument.required else f"[{name}]"


def _write_help(command: Any, ctx: Any, formatter: Any, sections: dict[str, list[tuple[str, str]]]) -> None:
    text, _, examples = inspect.cleandoc(command.help or "").partition(_EXAMPLES)
    command.format_usage(ctx, formatter)
    formatter.write_paragraph()
    formatter.write_text(text.strip())
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows, col_max=26)
    if examples:
        lines = inspect.cleandoc(examples).splitlines()
        formatter.write(f"\n{_EXAMPLES}\n" + "".join(f"  {line}\n" for line in lines))
