"""Confidence sequences for a lift: intervals that all hold at once, however often somebody looks.

They are the asymptotic confidence sequences of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas (2024), with
the normal mixture boundary (Howard, Ramdas, McAuliffe and Sekhon, 2021).
"""

import math

from alsoliked.placements.results.records import Lift
from alsoliked.placements.statistics.estimates import Estimate

MIXTURE_SCALE = 20
"""The boundary is tightest at about eight times this many users with an outcome, which suits a small shop."""


def squared_boundary(information: float, error_rate: float) -> float:
    """The square of the number of standard errors that chance ever exceeds with only `error_rate`."""
    time = information / MIXTURE_SCALE
    return (1 + 1 / time) * (math.log1p(time) - 2 * math.log(error_rate))


def lift_of(estimate: Estimate, error_rate: float) -> Lift | None:
    """The arm's lift over the control, or None while no lift at all can be ruled out.

    A control that has brought nothing gives no ratio, so the estimate is then about what it would be
    if one of the control's users had a typical outcome.
    """
    boundary = squared_boundary(estimate.information, error_rate)
    least, least_inverse = _least_ratio(estimate, boundary), _least_ratio(estimate.swapped(), boundary)
    if not least and not least_inverse:
        return None
    ratio = estimate.arm / (estimate.control or estimate.pooled_variance / estimate.arm)
    return Lift(estimate=ratio - 1, low=least - 1, high=1 / least_inverse - 1 if least_inverse else None)


def growth_to_tell_apart(estimate: Estimate, error_rate: float) -> float:
    """How many times as many users would tell the two means apart, if the means stayed as they are."""
    variance = max(estimate.variance_of_difference(), estimate.pooled_variance)
    squared_score = (estimate.arm - estimate.control) ** 2 / variance
    if squared_score < 1e-12:
        return math.inf
    growth = 1.0
    for _ in range(20):  # the boundary moves more slowly than the growth, so this settles
        needed = squared_boundary(estimate.information * growth, error_rate) / squared_score
        growth = math.sqrt(growth * needed)
    return max(growth, 1.0)


def _least_ratio(estimate: Estimate, boundary: float) -> float:
    """The least `r` for which `(arm - r * control)² <= boundary * variance`, by either of two variances.

    Each arm's own variance (Fieller's interval) keeps one huge order from deciding. The pooled variance (the
    score interval) keeps an arm from looking certain only because it has had no large order yet.
    """
    control, arm = estimate.control, estimate.arm
    by_own_variances = _first_root(
        control**2 - boundary * estimate.control_variance,
        control * arm - boundary * estimate.covariance,
        arm**2 - boundary * estimate.arm_variance,
    )
    # The pooled variance at a ratio is `r * pooled_variance + (r - 1)² * slope_variance`.
    by_pooled_variance = _first_root(
        control**2 - boundary * estimate.slope_variance,
        control * arm + boundary * (estimate.pooled_variance / 2 - estimate.slope_variance),
        arm**2 - boundary * estimate.slope_variance,
    )
    return min(by_own_variances, by_pooled_variance)


def _first_root(a: float, b: float, c: float) -> float:
    """The least `r >= 0` for which `a * r² - 2 * b * r + c <= 0`."""
    if c <= 0:
        return 0.0
    divisor = b + math.sqrt(max(b * b - a * c, 0.0))
    return c / divisor if divisor > 0 else math.inf
