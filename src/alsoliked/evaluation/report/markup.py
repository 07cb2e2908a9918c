"""Building HTML and SVG in which text is escaped unless it is known to be markup."""

from html import escape

from alsoliked.evaluation.report.tables import printable


class Markup(str):
    """Text that has been escaped."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """The element `name`, with its `children` escaped unless they are Markup.

    Of the `attributes`, `class_` is written class and `text_anchor` text-anchor. None is left out.
    """
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{joined(*children)}</{name}>")


def joined(*children: object) -> Markup:
    """The `children` one after another, escaped as in `tag`."""
    return Markup(
        "".join(each if isinstance(each, Markup) else _text(each) for each in children if each is not None)
    )


def _text(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escape(printable(str(value)))
