"""`algorithms`: what `-a` takes, from the algorithms' own declarations."""

import inspect
from itertools import compress
from typing import TYPE_CHECKING, Annotated

import typer

from alsoliked.cli.display.tables import show_facts, show_paragraph, show_table
from alsoliked.cli.display.terminal import BOLD, say
from alsoliked.cli.output import Output

if TYPE_CHECKING:
    from alsoliked.algorithms.parameters import Parameters

_NEEDS = ("ratings", "order", "catalogue")
_FORMS = {
    "item-knn:k=50,shrink=10": "one algorithm, with some of its parameters",
    "ease@0.6+ials@0.4": "a blend of rankers, each with its share",
    "ease/bayes-mf": "ranker/predictor: lists from the first, ratings from the second",
}


def algorithms(
    output: Output,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Show this one's parameters.")] = None,
) -> None:
    """List the algorithms, or the parameters of one.

    Examples:
        alsoliked algorithms
        alsoliked algorithms item-knn
    """
    output.check()
    from alsoliked.algorithms import registry

    if name is None:
        _show_all([registry.require(each) for each in registry.names()], output)
    else:
        _show_one(registry.require(name), output)


def _show_all(kinds: list[type["Parameters"]], output: Output) -> None:
    import polars as pl

    # `auto` is no `Algorithm`: it takes any data, and predicts ratings where there are some.
    needs = {need: [getattr(kind, f"needs_{need}", False) for kind in kinds] for need in _NEEDS}
    predicts = [getattr(kind, "can_predict", True) for kind in kinds]
    names, summaries = [kind.name for kind in kinds], [kind.summary() for kind in kinds]
    if not output.is_for_reading:
        columns = {"name": names, "needs_ratings": needs["ratings"], "predicts_ratings": predicts}
        columns |= {
            "summary": summaries,
            "needs_order": needs["order"],
            "needs_catalogue": needs["catalogue"],
        }
        output.emit([pl.DataFrame(columns)])
        return
    show_table(
        {
            "name": names,
            "data": [", ".join(compress(_NEEDS, row)) or "any" for row in zip(*needs.values(), strict=True)],
            "predicts": ["yes" if each else "no" for each in predicts],
            "what it is": summaries,
        }
    )
    say()
    say("A SPEC, as -a takes it", BOLD)
    show_facts(_FORMS)
    say()
    say("For the parameters of one: alsoliked algorithms NAME")


def _show_one(kind: type["Parameters"], output: Output) -> None:
    import polars as pl

    from alsoliked.algorithms.parameters import spell

    rows = [(name, spell(default), each.allowed, each.help) for name, each, default in kind.declared()]
    if not output.is_for_reading:
        schema = dict.fromkeys(("parameter", "default", "takes", "meaning"), pl.String)
        output.emit([pl.DataFrame(rows, schema, orient="row")])
        return
    module = "alsoliked" if kind.__module__.startswith("alsoliked.") else kind.__module__
    say(f"{kind.name} (in Python, {module}.{kind.__name__})", BOLD)
    for paragraph in (inspect.getdoc(kind) or "").split("\n\n"):
        show_paragraph(" ".join(paragraph.split()))
    say()
    if not rows:
        say("It has no parameters.")
        return
    show_table(
        {
            "parameter": [name for name, *_ in rows],
            "default": [default for _, default, *_ in rows],
            "meaning": [f"{meaning} Takes {takes}.".lstrip() for *_, takes, meaning in rows],
        }
    )
