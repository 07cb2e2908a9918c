"""Reading a SPEC, the short form of an algorithm's configuration.

item-knn:k=50,shrink=10          one algorithm, with some of its parameters
ease@0.6+ials@0.4                a blend
ease/als                         lists from the first, ratings from the second
name:parts=[ease;ials:seed=1]    child algorithms stand in brackets, with ; between them
"""

import re

from alsoliked.algorithms import registry
from alsoliked.algorithms.parameters import Parameters
from alsoliked.errors import AlsoLikedError


def parse(spec: str) -> Parameters:
    """The algorithm, or the tuner such as `auto`, that a SPEC describes."""
    ranker, *predictors = split_outside_brackets(spec, "/")
    if len(predictors) > 1:
        raise AlsoLikedError(f"{spec!r} has more than one /; write ranker/predictor")
    if predictors:
        return _combination("paired", parts=[ranker, *predictors])
    blended = split_outside_brackets(spec, r"(?<!\d[eE])\+|\+(?!\d)")  # 1e+06 is a number
    parts = [split_outside_brackets(part, "@") for part in blended]
    if len(parts) > 1:
        shares = ["@".join(share) or 1 for _, *share in parts]
        return _combination("blend", parts=[part for part, *_ in parts], shares=shares)
    single = parts[0][0].strip()
    return parse(unbracketed(single)) if unbracketed(single) != single else _parse_single(single)


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """`text`, cut at each match of the pattern `separator` that is not inside [brackets]."""
    pieces, start, depth = [], 0, 0
    for match in re.finditer(rf"\[|\]|{separator}", text):
        if match[0] in "[]":
            depth += 1 if match[0] == "[" else -1
            if not 0 <= depth <= 20:
                break
        elif depth == 0:
            pieces.append(text[start : match.start()])
            start = match.end()
    if depth:
        raise AlsoLikedError(f"the brackets in {text!r} do not match, or are nested too deeply")
    return [*pieces, text[start:]]


def unbracketed(text: str) -> str:
    """`text` without the brackets around it, if it has any."""
    text = text.strip()
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text


def _combination(name: str, **parameters: object) -> Parameters:
    cls = registry.find(name)
    assert cls is not None
    return cls(**parameters)


def _parse_single(spec: str) -> Parameters:
    name, _, settings = spec.partition(":")
    cls, given = registry.require(name), {}
    for setting in filter(str.strip, split_outside_brackets(settings, ",")):
        key, equals, value = setting.partition("=")
        key = key.strip().lower().replace("-", "_")
        if not equals:
            raise AlsoLikedError(
                f"{setting.strip()!r} in {spec!r} has no value; write name:param=value,param=value"
            )
        if key in given:
            raise AlsoLikedError(f"{key} is given twice in {spec!r}; keep one")
        given[key] = value.strip()
    return cls(**given)
