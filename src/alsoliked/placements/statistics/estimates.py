"""The means of two arms, and how much chance there is in them."""

from typing import NamedTuple, Self

import numpy as np

from alsoliked.kernels.runtime.jit import Array


class Sums(NamedTuple):
    """All that is needed of two figures, `x` and `y`, for each of `size` users.

    `active` is the number of users who have any outcome.
    """

    size: float
    active: float
    x: float
    y: float
    xx: float
    xy: float
    yy: float

    @classmethod
    def of(cls, size: int, active: int, x: Array, y: Array) -> Self:
        """The users who are not in the arrays have 0 for both figures."""
        return cls(size, active, *(float(np.sum(terms)) for terms in (x, y, x * x, x * y, y * y)))

    def spread(self, x_weight: float, y_weight: float) -> float:
        """The sum of the squared distances of `x_weight * x + y_weight * y` from its mean."""
        total = x_weight * self.x + y_weight * self.y
        squares = x_weight**2 * self.xx + 2 * x_weight * y_weight * self.xy + y_weight**2 * self.yy
        return max(squares - total**2 / self.size, 0.0)

    def variance_of_mean(self, x_weight: float, y_weight: float) -> float:
        return self.spread(x_weight, y_weight) / (self.size * (self.size - 1))

    def co_spread(self) -> float:
        return self.xy - self.x * self.y / self.size


class Estimate(NamedTuple):
    """The means of a control and of another arm.

    Attributes:
        control: The control's mean for each user.
        arm: The other arm's.
        control_variance: The variance of the control's mean, judged by its own users.
        arm_variance: The same for the other arm.
        covariance: The covariance of the two means.
        pooled_variance: The variance of their difference if the arms were alike, judged by all users.
            It has one more typical outcome added, so that it is not 0 when the first few users all agree.
        information: The number of users with any outcome, scaled down if the arms differ in size.
        slope_variance: What a lift adds to the pooled variance, for each unit of its square. A lift makes
            an arm's outcomes rise more steeply with earlier spend than the one slope allows for, and
            pooling hides that in a small arm. It is 0 for arms of one size.
    """

    control: float
    arm: float
    control_variance: float
    arm_variance: float
    covariance: float
    pooled_variance: float
    information: float
    slope_variance: float = 0.0

    def swapped(self) -> "Estimate":
        return Estimate(self.arm, self.control, self.arm_variance, self.control_variance, *self[4:])

    def variance_of_difference(self) -> float:
        return self.control_variance + self.arm_variance - 2 * self.covariance


def estimate_apart(control: Sums, arm: Sums) -> Estimate | None:
    """For arms with users of their own, whose earlier spend is `x` and whose outcome is `y`.

    What earlier spend foretells is taken out of the outcomes, with one slope for both arms. This is CUPED
    (Deng, Xu, Kohavi and Walker, 2013). Gives None while there is too little to estimate from.
    """
    both = Sums(*(ours + theirs for ours, theirs in zip(control, arm, strict=True)))
    if min(control.size, arm.size) < 2 or not both.yy:
        return None
    earlier_spread = both.spread(1, 0)
    earlier_varies = earlier_spread > 1e-9 * both.xx  # by more than rounding errors
    slope = both.co_spread() / earlier_spread if earlier_varies else 0.0
    # Both means are moved to the average earlier spend, whose own error they therefore share.
    foretold, shared_variance = slope * both.x / both.size, both.variance_of_mean(slope, 0)
    return Estimate(
        control=max((control.y - slope * control.x) / control.size + foretold, 0.0),
        arm=max((arm.y - slope * arm.x) / arm.size + foretold, 0.0),
        control_variance=control.variance_of_mean(-slope, 1) + shared_variance,
        arm_variance=arm.variance_of_mean(-slope, 1) + shared_variance,
        covariance=shared_variance,
        pooled_variance=(both.spread(-slope, 1) + both.yy / both.active) / (control.size * arm.size),
        information=both.active * 4 * control.size * arm.size / both.size**2,
        slope_variance=shared_variance * (control.size - arm.size) ** 2 / (control.size * arm.size),
    )


def estimate_paired(users: Sums) -> Estimate | None:
    """For users who saw both arms, whose outcome is `x` from the control and `y` from the other arm."""
    squares = users.xx + users.yy
    if users.size < 2 or not squares:
        return None
    squared_differences = squares - 2 * users.xy
    return Estimate(
        control=max(users.x / users.size, 0.0),
        arm=max(users.y / users.size, 0.0),
        control_variance=users.variance_of_mean(1, 0),
        arm_variance=users.variance_of_mean(0, 1),
        covariance=users.co_spread() / (users.size * (users.size - 1)),
        pooled_variance=(squared_differences + squares / users.active) / users.size**2,
        information=users.active,
    )
