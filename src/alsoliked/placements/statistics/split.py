"""Whether an experiment's users are split as its shares say: the check for a sample ratio mismatch."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from scipy.special import chdtrc

FALSE_ALARM_RATE = 0.001
"""The share of sound experiments whose split is ever called off."""
CONCENTRATION = 100
"""How near to its shares a faulty split is expected to be: as near as a sound one of this many users."""


class Split(NamedTuple):
    """The number of users in each arm, and the share, above 0, that each should have."""

    users: Mapping[str, float]
    shares: Mapping[str, float]

    def is_off(self) -> bool:
        """The Dirichlet-multinomial test (Lindon and Malek, 2022), which bears constant peeking."""
        log_odds = math.lgamma(CONCENTRATION) - math.lgamma(CONCENTRATION + sum(self.users.values()))
        for name, users in self.users.items():
            prior = CONCENTRATION * self.shares[name]
            log_odds += math.lgamma(prior + users) - math.lgamma(prior) - users * math.log(self.shares[name])
        return log_odds > -math.log(FALSE_ALARM_RATE)

    def p_value(self) -> float | None:
        """That of the plain chi-square test, which holds for one look only. None while there are no users."""
        total = sum(self.users.values())
        if not total:
            return None
        expected = {name: total * share for name, share in self.shares.items()}
        chi_square = sum((users - expected[name]) ** 2 / expected[name] for name, users in self.users.items())
        return float(chdtrc(len(self.users) - 1, chi_square))
