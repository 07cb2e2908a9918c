"""Every algorithm by name, and reading a SPEC."""

import re
from collections.abc import Mapping
from typing import TypeVar

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.als import ALS
from alsoliked.algorithms.bayes_mf import BayesianMF
from alsoliked.algorithms.bias import Bias
from alsoliked.algorithms.buy_again import BuyAgain
from alsoliked.algorithms.combined import Blend, Paired
from alsoliked.algorithms.ease import EASE
from alsoliked.algorithms.ials import ImplicitALS
from alsoliked.algorithms.item_knn import ItemKNN
from alsoliked.algorithms.parameters import Parameters, number
from alsoliked.algorithms.personal_rank import PersonalRank
from alsoliked.algorithms.popular import Popular
from alsoliked.algorithms.rp3beta import RP3Beta
from alsoliked.algorithms.svd import SVD
from alsoliked.algorithms.user_knn import UserKNN
from alsoliked.errors import AlsoLikedError, unknown

_REGISTERED: list[type[Algorithm]] = [
    ItemKNN,
    UserKNN,
    EASE,
    RP3Beta,
    PersonalRank,
    ImplicitALS,
    SVD,
    ALS,
    BayesianMF,
    Bias,
    Popular,
    BuyAgain,
]
ALGORITHMS = {kind.name: kind for kind in _REGISTERED}

_SHARE = number(1.0, "", 1e-6, 1e6).metadata["parameter"]
Parsed = TypeVar("Parsed", bound=Parameters)


def parse(spec: str) -> Algorithm:
    """`name:param=value,...`; or `a@0.6+b@0.4`, a blend; either may end in `/c`, the rating predictor."""
    lists, paired, predictor = spec.partition("/")
    if paired:
        return Paired(parts=(parse(lists), parse_one(predictor, ALGORITHMS)))
    parts = [part.partition("@") for part in re.split(r"\+(?!\d)", lists)]  # 1e+06 is a number
    if len(parts) == 1:
        return parse_one(parts[0][0], ALGORITHMS)
    shares = tuple(_SHARE.read(share or 1, "a blend's share") for _, _, share in parts)
    return Blend(parts=tuple(parse_one(part, ALGORITHMS) for part, _, _ in parts), shares=shares)


def parse_one(spec: str, kinds: Mapping[str, type[Parsed]]) -> Parsed:
    name, _, listed = spec.partition(":")
    kind = kinds.get(name.strip().lower().replace("_", "-"))
    if kind is None:
        raise unknown("algorithm", name.strip(), dict.fromkeys([*kinds, "auto"]))
    given: dict[str, str] = {}
    for setting in filter(str.strip, listed.split(",")):
        key, equals, value = setting.partition("=")
        key = key.strip().lower().replace("-", "_")
        if not equals:
            raise AlsoLikedError(
                f"{setting.strip()!r} in {spec!r} has no value; write name:param=value,param=value"
            )
        if key in given:
            raise AlsoLikedError(f"{key} is given twice in {spec!r}; keep one")
        given[key] = value.strip()
    return kind(**given)
