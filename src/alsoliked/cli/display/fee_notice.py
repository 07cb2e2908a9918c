"""The notice about items that look like fees, such as postage, which a shop would not recommend."""

from collections.abc import Mapping

from alsoliked.cli.display.terminal import quoted


def fees_in_words(fees: Mapping[int | str, str | None]) -> str:
    """A sentence that names the `fees` (titles by id), and the options of `train` that leave them out."""
    named = ", ".join(repr(title or str(item)) for item, title in fees.items())
    options = " ".join(f"--exclude {quoted(str(item))}" for item in fees)
    verb = "looks like a fee and not a product" if len(fees) == 1 else "look like fees and not products"
    return f"{named} {verb}. For lists without {'it' if len(fees) == 1 else 'them'}, train with {options}"
