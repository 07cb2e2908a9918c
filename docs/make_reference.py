"""Writes docs/reference.md from the docstrings. Run it, or `make reference`, after changing one."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import alsoliked as al
from alsoliked.algorithms.parameters import Parameters, spell
from alsoliked.errors import with_keywords
from alsoliked.io import ReadOptions
from alsoliked.model.results import records
from alsoliked.model.results.record_list import Explanation, Records
from alsoliked.ranking.filter_options import FILTER_OPTIONS, FilterKeywords
from alsoliked.testing import check_algorithm

PAGE = Path(__file__).with_name("reference.md")

# Of these classes, only the members named here are meant for users. Of the others, every public one is.
MEMBERS = {
    "Interactions": "users items n_users n_items item_counts scale events to_frame",
    "Histories": "users events",
    "Scorer": "min_score remainder scores contributions predict update_users item_vectors user_vectors",
}
RESULTS = [Records, records.Recommendation, records.RankedItem, records.Neighbor, Explanation, records.Reason]
RESULTS += [records.Companion, records.Prospect, records.Trend, records.Reminder]
FOR_EXTENDING = "Algorithm Scorer Contributions Histories register number choice flag weight_matrix"


def sections() -> dict[str, list]:
    """Every public function and class, under its heading."""
    extending = [getattr(al, name) for name in FOR_EXTENDING.split()]
    others = [each for name in al.__all__ if (each := getattr(al, name)) not in extending]
    classes = [each for each in others if inspect.isclass(each) and each is not al.Model]
    algorithms = [each for each in classes if issubclass(each, Parameters)]
    return {
        "Functions": [each for each in others if not inspect.isclass(each)],
        "The model": [al.Model, *RESULTS],
        "Keywords": [ReadOptions, FilterKeywords],
        "Other classes": [each for each in classes if each not in algorithms],
        "Algorithms": algorithms,
        "Adding an algorithm": [*extending, check_algorithm],
    }


def functions() -> Iterator:
    """Every function and method that the page describes."""
    for entries in sections().values():
        for entry in entries:
            if inspect.isclass(entry):
                yield from (member for member in members(entry).values() if callable(member))
            else:
                yield entry


def members(cls: type) -> dict:
    """A class's documented attributes as their text, and its public methods as themselves."""
    if is_built_in_algorithm(cls) or cls is ReadOptions:
        return {}
    found = {}
    for base in reversed([base for base in cls.__mro__ if base.__module__.startswith("alsoliked")]):
        body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
        for node, following in pairwise([*body, None]):
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                member = getattr(cls, node.name)
                is_property = isinstance(member, property | cached_property)
                found[node.name] = inspect.getdoc(member) if is_property else member
            elif isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(following, ast.Expr):
                target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
                found[target.id] = inspect.cleandoc(following.value.value)
    wanted = MEMBERS.get(cls.__name__, " ".join(found)).split()
    return {name: found[name] for name in wanted if found.get(name)}


def is_built_in_algorithm(cls: type) -> bool:
    return issubclass(cls, Parameters) and cls is not al.Algorithm


def arguments(function) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]


def prose(thing) -> str:
    """A docstring as Markdown, with its Args section as a list."""
    parts = []
    for paragraph in (inspect.getdoc(thing) or "").split("\n\n"):
        if paragraph.startswith("Args:\n"):
            entries = re.split(r"\n    (?=\S)", paragraph)[1:]
            listed = (" ".join(entry.split()).partition(": ") for entry in entries)
            parts.append("\n".join(f"- `{name}`: {text}" for name, _, text in listed))
        else:
            parts.append(re.sub(r"\n +", " ", paragraph))
    return "\n\n".join(parts)


def table(header: list[str], rows) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def described(entry) -> Iterator[str]:
    if not inspect.isclass(entry):
        yield from [f"### `{entry.__name__}{inspect.Signature(arguments(entry))}`", prose(entry)]
        return
    yield from [f"### `{entry.__name__}`", prose(entry)]
    if entry is FilterKeywords:
        yield table(
            ["keyword", "meaning"], ([f"`{name}`", each.help] for name, each in FILTER_OPTIONS.items())
        )
    elif entry is ReadOptions:
        rows = ([f"`{each.name}`", with_keywords(each.metadata["help"])] for each in fields(ReadOptions))
        yield table(["keyword", "meaning"], rows)
    elif is_built_in_algorithm(entry):
        rows = ([f"`{name}`", spell(default), each.help] for name, each, default in entry.declared())
        yield from [f"In a SPEC: `{entry.name}`.", table(["parameter", "default", "meaning"], rows)]
    found = members(entry)
    if attributes := [[f"`{name}`", text] for name, text in found.items() if isinstance(text, str)]:
        yield table(["attribute", "meaning"], attributes)
    for name, method in found.items():
        if callable(method):
            yield from [
                f"#### `{entry.__name__}.{name}{inspect.Signature(arguments(method))}`",
                prose(method),
            ]


def page() -> str:
    parts = [
        "# Python reference",
        "`make reference` writes this page from the docstrings. [Python](python.md) is the introduction.",
    ]
    for heading, entries in sections().items():
        parts += [f"## {heading}", *(part for entry in entries for part in described(entry))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
