"""The report's sections, as a whole page or as a piece of a notebook."""

import re
from importlib.resources import files

from alsoliked import __version__
from alsoliked.evaluation.cross_validation import Person
from alsoliked.evaluation.report import tables
from alsoliked.evaluation.report.figures import figures, tint
from alsoliked.evaluation.report.markup import Markup, joined, tag
from alsoliked.evaluation.report.summary import Summary
from alsoliked.evaluation.report.wording import amount
from alsoliked.evaluation.results import Row

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; "
    'img-src data:">'
    "<style>body { margin: 0 } .alsoliked-report { min-height: 100vh }</style>"
)
_OUTCOMES = {"ahead": "Beats the baseline", "unclear": "Not settled", "behind": "The baseline wins"}


def page(summary: Summary) -> str:
    title = tag("title", " · ".join(filter(None, ["Evaluation", summary.source, "alsoliked"])))
    body = tag("body", tag("main", Markup(fragment(summary))))
    return f"<!DOCTYPE html>\n{tag('html', tag('head', _HEAD, title), body, lang='en')}\n"


def fragment(summary: Summary) -> str:
    """Every style in it is bound to its own outer element."""
    results, sections = summary.results, [_opening(summary)]
    columns: tuple[tables.Column, ...] = tables.ACCURACY + tables.DETAIL if results.users else ()
    if results.users:
        sections += [
            _section(
                f"Top-{summary.cross_validation.rules.n} lists", _table(results.rows, results.rows, columns)
            ),
            _section("Plots", tag("div", *figures(summary), class_="cards")),
        ]
    if results.predictors:
        columns += tables.RATINGS
        sections.append(
            _section("Predicted ratings", _table(results.predictors, results.rows, tables.RATINGS))
        )
    if results.users:
        sections.append(_examples(summary))
    meanings = [
        tag("div", tag("dt", each.heading), tag("dd", each.meaning)) for each in dict.fromkeys(columns)
    ]
    sections += [
        _section(
            "How it was measured", tag("ul", *(tag("li", note) for note in summary.notes), class_="notes")
        ),
        _section("What the columns mean", tag("dl", *meanings)),
        tag("footer", f"alsoliked {__version__} · seed {summary.cross_validation.rules.seed}"),
    ]
    style = tag("style", Markup(files(__package__).joinpath("style.css").read_text(encoding="utf-8")))
    # The last two classes keep a notebook from typesetting what stands between dollar signs in titles.
    classes = "alsoliked-report tex2jax_ignore mathjax_ignore"
    return str(tag("div", style, tag("div", *sections, class_="sheet"), class_=classes))


def _opening(summary: Summary) -> Markup:
    outcome, sentence = summary.verdict
    sizes = summary.sizes | {"users scored": summary.results.users}
    return tag(
        "header",
        tag(
            "p",
            tag("b", "alsoliked"),
            " evaluation",
            summary.source and f" of {summary.source}",
            class_="brand",
        ),
        tag("p", _OUTCOMES[outcome], class_=f"outcome {outcome}"),
        tag("h1", sentence),
        tag("p", " ".join([*summary.findings, summary.notes[0]]), class_="lede"),
        tag("div", *(tag("p", tag("b", f"{size:,}"), name) for name, size in sizes.items()), class_="sizes"),
    )


def _section(title: str, *parts: Markup) -> Markup:
    return tag("section", tag("h2", title), *parts)


def _table(rows: list[Row], ranked: list[Row], columns: tuple[tables.Column, ...]) -> Markup:
    headings = [tag("th", column.heading, title=column.meaning, scope="col") for column in columns]
    body = []
    for place, row in enumerate(rows, 1):
        number = tag("i", place, class_=tint(row, ranked))
        cells = [tag("td", column.cell(row)) for column in columns]
        body.append(
            tag(
                "tr",
                tag("th", tag("div", number, tag("span", _breakable(row["algorithm"]))), scope="row"),
                *cells,
            )
        )
    head = tag("thead", tag("tr", tag("th", "Algorithm", scope="col"), *headings))
    return tag("div", tag("table", head, tag("tbody", *body)), class_="card scroll", tabindex=0)


def _breakable(spec: str) -> Markup:
    return joined(*(joined(piece, Markup("<wbr>")) for piece in re.split(r"(?<=[:,+/])", spec)))


def _examples(summary: Summary) -> Markup:
    cross_validation, results = summary.cross_validation, summary.results
    compared = [row["algorithm"] for row in (results.challenger, results.baseline) if row]
    cards = []
    for at, person in enumerate(cross_validation.people):
        lists = [
            _list(name, cross_validation.trials[name][cross_validation.people_fold].examples[at])
            for name in compared
        ]
        held = f"{amount(person.size, 'item')} in the history, {person.relevant:,} relevant held out"
        heading = joined(tag("h3", f"User {'ABC'[at]}"), tag("p", held))
        cards.append(
            tag("div", heading, tag("div", _history(person), *lists, class_="lists"), class_="card example")
        )
    about = "Users with a short, a middling and a long history, not picked for their results. ✓ marks a hit."
    return _section("Example lists", tag("p", about, class_="about"), *cards)


def _history(person: Person) -> Markup:
    items = [
        tag("li", name, None if rating is None else tag("small", f" ★{rating:g}"))
        for name, rating in person.history
    ]
    return tag("div", tag("h4", "From the history"), tag("ul", *items))


def _list(algorithm: str, items: list[tuple[str, bool]]) -> Markup:
    listed = [tag("li", name, " ✓" if hit else None, class_="hit" if hit else None) for name, hit in items]
    return tag("div", tag("h4", algorithm), tag("ol", *listed) if listed else tag("p", "Nothing to list."))
