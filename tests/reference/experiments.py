"""A slow and obvious confidence sequence: it tries one lift after another, on every user's own figures."""

import numpy as np

RATIOS = np.geomspace(0.01, 100, 1500)


def boundary(information, error_rate):
    """The score at which the normal mixture's likelihood ratio reaches 1 / error_rate."""
    time, scores = information / 20, np.linspace(0, 30, 30_001)
    likelihood_ratios = np.exp(scores**2 * time / (2 * (1 + time))) / np.sqrt(1 + time)
    return scores[likelihood_ratios >= 1 / error_rate][0]


def ends(kept):
    return min(kept) - 1, max(kept) - 1


def lift_apart(control, arm, error_rate=0.05):
    """Each of `control` and `arm` is the earlier spend and the outcomes of all its users."""
    earlier, outcomes = np.concatenate([control, arm], axis=1)
    slope = np.polyfit(earlier, outcomes, 1)[0]
    a, b = (y - slope * (x - earlier.mean()) for x, y in (control, arm))
    active = outcomes[outcomes != 0]
    pooled = (np.concatenate([a, b]).var() * len(outcomes) + np.mean(active**2)) / len(a) / len(b)
    share = len(a) / len(outcomes)
    most = boundary(len(active) * 4 * share * (1 - share), error_rate)
    kept = []
    for ratio in RATIOS:
        own = b.var(ddof=1) / len(b) + ratio**2 * a.var(ddof=1) / len(a)
        own += ((1 - ratio) * slope) ** 2 * earlier.var(ddof=1) / len(earlier)
        if abs(b.mean() - ratio * a.mean()) <= most * np.sqrt(max(own, ratio * pooled)):
            kept.append(ratio)
    return ends(kept)


def lift_paired(a, b):
    is_active = (a != 0) | (b != 0)
    pooled = (np.sum((b - a) ** 2) + np.mean((a**2 + b**2)[is_active])) / len(a) ** 2
    most = boundary(is_active.sum(), 0.05)
    kept = []
    for ratio in RATIOS:
        gaps = b - ratio * a
        if abs(gaps.mean()) <= most * np.sqrt(max(gaps.var(ddof=1) / len(a), ratio * pooled)):
            kept.append(ratio)
    return ends(kept)
