"""Finding an algorithm's class by its name: built in, registered by the user, or installed as a plug-in."""

import re
from dataclasses import dataclass
from importlib import import_module
from typing import TypeVar, dataclass_transform

from alsoliked.algorithms.parameters import Parameters
from alsoliked.errors import AlsoLikedError, unknown

ENTRY_POINT_GROUP = "alsoliked.algorithms"

# The module in which each built-in class registers itself. It is imported when the name is first used,
# so a command loads only the algorithm that it needs, whatever layer that lives in.
_BUILT_IN = {
    "auto": "tuning.auto",
    "two-stage": "ranking.two_stage.algorithm",
    "next-item": "algorithms.methods.next_item",
    "item-knn": "algorithms.methods.item_knn",
    "user-knn": "algorithms.methods.user_knn",
    "ease": "algorithms.methods.ease",
    "sparse-ease": "algorithms.methods.sparse_ease",
    "rp3beta": "algorithms.methods.rp3beta",
    "personal-rank": "algorithms.methods.personal_rank",
    "ials": "algorithms.methods.ials",
    "svd": "algorithms.methods.svd",
    "spectral": "algorithms.methods.spectral",
    "als": "algorithms.methods.als",
    "bayes-mf": "algorithms.methods.bayes_mf",
    "bias": "algorithms.methods.bias",
    "content": "algorithms.methods.content",
    "content-knn": "algorithms.methods.content_knn",
    "popular": "algorithms.methods.popular",
    "buy-again": "algorithms.methods.buy_again",
    "blend": "algorithms.combined",
    "paired": "algorithms.combined",
}
_WRITTEN_AS_OPERATORS = ("blend", "paired")  # a SPEC spells them with + and /

_classes: dict[str, type[Parameters]] = {}
Class = TypeVar("Class", bound=type[Parameters])


@dataclass_transform(frozen_default=True, kw_only_default=True)
def register(cls: Class) -> Class:
    """Make an algorithm available by its name, in a SPEC and in model files. Use it as a class decorator.

    The class becomes a frozen, keyword-only dataclass, unless it is a dataclass already.

    Args:
        cls: A subclass of `Algorithm`. Its `name` defaults to its class name, so `MyEase` is `my-ease`.
    """
    if not (isinstance(cls, type) and issubclass(cls, Parameters)):
        raise AlsoLikedError(f"register takes a subclass of al.Algorithm, not {cls!r}")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", cls.name):
        raise AlsoLikedError(
            f"an algorithm's name is lower-case words with hyphens, such as my-knn, not {cls.name!r}"
        )
    require_own_name(cls)
    if "__dataclass_fields__" not in vars(cls):
        dataclass(frozen=True, kw_only=True)(cls)
    list(cls.declared())  # a parameter that cannot be saved is reported now, and not after a long fit
    _classes[cls.name] = cls
    return cls


def require_own_name(cls: type[Parameters]) -> None:
    """Refuse a class whose name belongs to another, since its models would load as that other class."""
    if cls.name in _BUILT_IN:
        owner = f"alsoliked.{_BUILT_IN[cls.name]}"
        is_taken = cls.__module__ != owner
    else:
        # A notebook cell that is run again defines a new class in the same place.
        known = _classes.get(cls.name, cls)
        owner = f"{known.__module__}.{known.__qualname__}"
        is_taken = owner != f"{cls.__module__}.{cls.__qualname__}"
    if is_taken:
        raise AlsoLikedError(f"the name {cls.name!r} belongs to {owner}; give {cls.__name__} another name")


def find(name: str) -> type[Parameters] | None:
    """The class with this name, in any letter case and with `_` or `-`, or None."""
    name = name.strip().lower().replace("_", "-")
    if name not in _classes:
        if name in _BUILT_IN:
            import_module(f"alsoliked.{_BUILT_IN[name]}")
        elif name in _plug_in_names():
            _load_plug_in(name)
    return _classes.get(name)


def require(name: str) -> type[Parameters]:
    """The class that a SPEC names. An unknown name is an error that suggests the closest."""
    if (cls := find(name)) is None or cls.name in _WRITTEN_AS_OPERATORS:
        raise unknown("algorithm", name.strip(), names())
    return cls


def names() -> list[str]:
    """Every name that a SPEC may use, the built-in ones first."""
    others = sorted({*_classes, *_plug_in_names()} - _BUILT_IN.keys())
    return [name for name in (*_BUILT_IN, *others) if name not in _WRITTEN_AS_OPERATORS]


def _plug_in_names() -> set[str]:
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP).names


def _load_plug_in(name: str) -> None:
    from importlib.metadata import entry_points

    entry = entry_points(group=ENTRY_POINT_GROUP)[name]
    try:
        cls = entry.load()
    except Exception as error:
        raise AlsoLikedError(
            f"the plug-in for {name} ({entry.value}) cannot be imported: {error}; reinstall or remove it"
        ) from error
    if register(cls).name != name:
        raise AlsoLikedError(f"the entry point {name} leads to an algorithm called {cls.name}; rename either")
