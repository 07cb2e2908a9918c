"""Declaring a parameter once, for Python, SPECs, help texts, tuning and the model file."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Literal, Self

from alsoliked.data import durations
from alsoliked.errors import AlsoLikedError, closest, unknown

Automatic = Literal["auto"]
"""The value is worked out from the data."""

_LIMIT = 1e9


class UnsupportedConfigError(AlsoLikedError):
    """A stored configuration needs an algorithm, parameter or value that this installation lacks."""


@dataclass(frozen=True)
class Parameter:
    """The declaration of one parameter."""

    help: str
    allowed: str
    """What it takes, in words."""
    convert: Callable[[Any], Any]
    """Turns a given value, or its text, into the stored one. Raises ValueError if it is not allowed."""
    words: tuple[str, ...] = ()
    """Keywords that are allowed beside what `convert` takes. "none" stands for None."""
    tune: tuple[Any, ...] = ()
    """The values that `auto` may try, in order. Where the default is `auto`, they are multiples of it."""

    def read(self, value: object, name: str) -> Any:
        """`value` in its stored form. `name` names the parameter in an error."""
        word = spell(value).strip().lower().replace("_", "-") if self.words else ""
        if word in self.words:
            return None if word == "none" else word
        try:
            return self.convert(value)
        except AlsoLikedError:
            raise  # from a child algorithm, whose own message is more exact
        except (ValueError, OverflowError):
            near = f"; did you mean {' or '.join(close)}?" if (close := closest(word, self.words)) else ""
            raise AlsoLikedError(f"{name} must be {self.allowed}, not {value!r}{near}") from None


def declare(
    default: object,
    text: str,
    kind: str | None,
    convert: Callable[[Any], Any],
    words: tuple[str, ...] = (),
    tune: tuple[Any, ...] = (),
) -> Any:
    """A dataclass field that carries a `Parameter`. `kind` says in words what `convert` takes."""
    if default in ("auto", None):
        words = (spell(default), *words)
    *others, last = filter(None, [kind, *words])
    allowed = f"{', '.join(others)} or {last}" if others else last
    return field(default=default, metadata={"parameter": Parameter(text, allowed, convert, words, tune)})


def number(
    default: object,
    text: str,
    low: float = 0,
    high: float = _LIMIT,
    *,
    whole: bool = False,
    words: tuple[str, ...] = (),
    tune: tuple[Any, ...] = (),
) -> Any:
    """Declare a numeric parameter.

    Args:
        default: A number, or "auto" for one that `Algorithm.resolved` works out from the data.
        text: What it means, for `alsoliked algorithms NAME`.
        low: The lowest value allowed.
        high: The highest value allowed.
        whole: Allow whole numbers only.
        words: Keywords that are allowed too, such as "all".
        tune: The values that `auto` may try, in order. With a default of "auto", multiples of it.
    """

    def convert(value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, str | Real):
            raise ValueError
        given = float(value)
        if not (low <= given <= high) or (whole and not given.is_integer()):
            raise ValueError
        return int(given) if whole else given

    kind = "a whole number" if whole else "a number"
    if low > -_LIMIT:
        kind += f" from {low:g}" + (f" to {high:g}" if high < _LIMIT else " to a billion")
    return declare(default, text, kind, convert, words, tune)


def choice(default: str, text: str, *words: str, tune: tuple[Any, ...] = ()) -> Any:
    """Declare a parameter that takes one of a few words.

    Args:
        default: One of `words`, or "auto".
        text: What it means, for `alsoliked algorithms NAME`.
        words: The choices, in lower case.
        tune: The choices that `auto` may try, in order.
    """

    def refuse(_: object) -> None:
        raise ValueError

    return declare(default, text, None, refuse, words, tune)


def flag(default: bool | Automatic, text: str) -> Any:
    """Declare a parameter that is true or false.

    Args:
        default: Its value where it is not given.
        text: What it means, for `alsoliked algorithms NAME`.
    """

    def convert(value: object) -> bool:
        return ("false", "true", "no", "yes", "0", "1").index(spell(value).strip().lower()) % 2 == 1

    return declare(default, text, "true or false", convert)


def span(text: str, tune: tuple[Any, ...] = ()) -> Any:
    """Declare a span of time such as 30d, which is None by default. The arguments are those of `number`."""

    def convert(value: object) -> str:
        try:
            return durations.spelled(value, "")
        except AlsoLikedError:
            raise ValueError from None

    return declare(None, text, "a span such as 12h, 30d or 1y", convert, tune=tune)


def seed() -> Any:
    """Declare the parameter `seed`, which `fit(..., seed=)` sets."""
    return number(0, "Seed of the random numbers.", whole=True)


def spell(value: object) -> str:
    """A value as a SPEC writes it."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | Parameters):
        values = value if isinstance(value, tuple) else (value,)
        return "[" + ";".join(v.spec() if isinstance(v, Parameters) else spell(v) for v in values) + "]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def rounded(value: float) -> float:
    """`value` to two significant digits, so that a worked-out parameter reads well in a SPEC."""
    return round(value, 1 - math.floor(math.log10(value))) if value > 0 else 0.0


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """A named, frozen set of checked parameters. Every value may also be given as text."""

    name: ClassVar[str]
    """The name in a SPEC and in a model file. It is never inherited, and defaults to the class's name."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", cls.__name__.strip("_")).lower()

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
        """Each parameter's name, declaration and default. A class's own come before those it inherits."""
        order = [name for base in cls.__mro__ for name in getattr(base, "__annotations__", ())]
        for each in sorted(fields(cls), key=lambda each: order.index(each.name)):
            yield each.name, each.metadata.get("parameter") or _inferred(cls, each), each.default

    @classmethod
    def summary(cls) -> str:
        """The first line of the class's docstring."""
        return (cls.__doc__ or "").partition("\n")[0]

    def implied_values(self) -> dict[str, Any]:
        """The value that each parameter has where a SPEC does not give it."""
        return {name: default for name, _, default in self.declared()}

    def spec(self) -> str:
        """The SPEC of these parameters. It leaves out those that have their default."""
        given = [(name, getattr(self, name), implied) for name, implied in self.implied_values().items()]
        listed = ",".join(f"{name}={spell(value)}" for name, value, implied in given if value != implied)
        return f"{self.name}:{listed}" if listed else self.name

    def with_seed(self, seed: int) -> Self:
        """A copy with this seed, if there is a parameter `seed`.

        Args:
            seed: The seed of the random numbers, for child algorithms too.
        """
        changes: dict[str, Any] = {"seed": seed}
        return replace(self, **changes) if any(each.name == "seed" for each in fields(self)) else self

    def aimed_at(self, split: str | None, include_seen: bool | None) -> Self:
        """A copy that will train for this task, if the method learns from held-out data. By default, itself.

        Args:
            split: What the lists are to foresee, as `evaluate` names its splits. None leaves it open.
            include_seen: Whether lists may hold items that the user has had. None leaves it open.
        """
        return self

    def __str__(self) -> str:
        return self.spec()


def _inferred(cls: type[Parameters], plain: Field[Any]) -> Parameter:
    """The declaration of a plain field such as `power: float = 0.5`, from the type of its default."""
    default = plain.default
    if isinstance(default, bool):
        declared = flag(default, "")
    elif isinstance(default, int | float):
        whole = isinstance(default, int) and plain.type not in (float, "float")
        declared = number(default, "", -math.inf, math.inf, whole=whole)
    elif isinstance(default, str):
        declared = declare("", "", "text", str)
    else:
        has = "no default" if default is MISSING else f"the default {default!r}"
        raise AlsoLikedError(
            f"{cls.__name__}.{plain.name} has {has}; a parameter needs a number, text, True or False"
        )
    parameter: Parameter = declared.metadata["parameter"]
    return parameter
