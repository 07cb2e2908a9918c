"""Declaring a parameter once, for Python, SPEC, help, tuning and the model file."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, ClassVar, Literal, Self

from alsoliked.data import durations
from alsoliked.errors import AlsoLikedError, closest, unknown

Automatic = Literal["auto"]
"""The value is worked out from the data."""


@dataclass(frozen=True)
class Parameter:
    help: str
    allowed: str
    """What it takes, in words."""
    convert: Callable[[object], Any]
    """Raises ValueError for what it does not take."""
    words: tuple[str, ...]
    """Taken as they are, beside what `convert` takes; "none" stands for None."""
    tune: tuple[Any, ...]
    """The ladder of values that `auto` climbs. Where the default is `auto`, multiples of its value."""

    def read(self, value: object, name: str) -> Any:
        word = spell(value).strip().lower().replace("_", "-")
        if word in self.words:
            return None if word == "none" else word
        try:
            return self.convert(value)
        except (ValueError, OverflowError):
            near = f"; did you mean {' or '.join(close)}?" if (close := closest(word, self.words)) else ""
            raise AlsoLikedError(f"{name} must be {self.allowed}, not {value!r}{near}") from None


def _declare(
    default: object,
    text: str,
    kind: str | None,
    convert: Callable[[object], Any],
    words: tuple[str, ...],
    tune: tuple[Any, ...],
) -> Any:
    if default in ("auto", None):
        words = (spell(default), *words)
    *others, last = filter(None, [kind, *words])
    allowed = f"{', '.join(others)} or {last}" if others else last
    return field(default=default, metadata={"parameter": Parameter(text, allowed, convert, words, tune)})


def number(
    default: object,
    text: str,
    low: float = 0,
    high: float = 1e9,
    *,
    whole: bool = False,
    words: tuple[str, ...] = (),
    tune: tuple[Any, ...] = (),
) -> Any:
    def convert(value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, str | Real):
            raise ValueError
        given = float(value)
        if not (low <= given <= high) or (whole and not given.is_integer()):
            raise ValueError
        return int(given) if whole else given

    kind = "a whole number" if whole else "a number"
    if low > -1e9:
        kind += f" from {low:g}" + (f" to {high:g}" if high < 1e9 else " to a billion")
    return _declare(default, text, kind, convert, words, tune)


def choice(default: str, text: str, *words: str, tune: tuple[Any, ...] = ()) -> Any:
    def refuse(_: object) -> None:
        raise ValueError

    return _declare(default, text, None, refuse, words, tune)


def flag(default: bool, text: str) -> Any:
    def convert(value: object) -> bool:
        return ("false", "true", "no", "yes", "0", "1").index(spell(value).strip().lower()) % 2 == 1

    return _declare(default, text, "true or false", convert, (), ())


def span(text: str, tune: tuple[Any, ...] = ()) -> Any:
    return _declare(None, text, "a span such as 12h, 30d or 1y", lambda v: durations.spelled(v, ""), (), tune)


def seed() -> Any:
    return number(0, "Seed of the random numbers.", whole=True)


def spell(value: object) -> str:
    """A value as a SPEC writes it."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def rounded(value: float) -> float:
    """To two significant digits, so that a worked-out value reads well in a SPEC."""
    return round(value, 1 - math.floor(math.log10(value))) if value > 0 else 0.0


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """Subclasses declare their fields with the functions above. Values may be given as text."""

    name: ClassVar[str]

    def __new__(cls, *_: object, **given: object) -> Self:
        names = [each.name for each in fields(cls)]
        for name in given.keys() - names:
            raise unknown(f"{cls.name} parameter", name, names)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, parameter, _ in self.declared():
            object.__setattr__(self, name, parameter.read(getattr(self, name), f"{self.name}: {name}"))

    @classmethod
    def declared(cls) -> Iterator[tuple[str, Parameter, Any]]:
        """Each parameter's name, declaration and default; the class's own before those that it shares."""
        order = [name for kind in cls.__mro__ for name in vars(kind).get("__annotations__", ())]
        for each in sorted(fields(cls), key=lambda each: order.index(each.name)):
            if "parameter" in each.metadata:
                yield each.name, each.metadata["parameter"], each.default

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").partition("\n")[0]

    def spec(self, *, full: bool = False) -> str:
        """The text that gives these parameters back. `full` spells out the defaults too."""
        given = [(name, getattr(self, name), default) for name, _, default in self.declared()]
        listed = ",".join(
            f"{name}={spell(value)}" for name, value, default in given if full or value != default
        )
        return f"{self.name}:{listed}" if listed else self.name

    def __str__(self) -> str:
        return self.spec()
