"""Medians and ratios with 95% confidence intervals.

Run times have long tails, so all three methods go by rank: they assume no distribution, and one wild run cannot move
them. Each interval lies between two order statistics, whose rank comes from the normal approximation to its test.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_Z = 1.96
LEAST_RUNS = 6  # With fewer, even the smallest and the largest enclose the median less than 95% of the time.


class Estimate(NamedTuple):
    value: float
    low: float | None  # None, as is `high`, if there are too few runs for an interval.
    high: float | None


def median(values: Sequence[float]) -> Estimate:
    """By the sign test."""
    return _middle(values, len(values) / 4)


def paired_ratio(new: Sequence[float], old: Sequence[float]) -> Estimate:
    """For runs taken in pairs, so that what slows both of a pair cancels. Hodges-Lehmann, by the signed-rank test."""
    count = len(new)
    logs = np.log(np.asarray(new, float) / np.asarray(old, float))
    means = np.add.outer(logs, logs)[np.triu_indices(count)] / 2
    return _middle(np.exp(means), count * (count + 1) * (2 * count + 1) / 24)


def unpaired_ratio(new: Sequence[float], old: Sequence[float]) -> Estimate:
    """For runs taken at different times. Hodges-Lehmann, by the Mann-Whitney test."""
    ratios = np.divide.outer(np.asarray(new, float), np.asarray(old, float))
    return _middle(ratios, len(new) * len(old) * (len(new) + len(old) + 1) / 12)


def _middle(values: ArrayLike, variance: float) -> Estimate:
    ordered = np.sort(values, axis=None)
    rank = round(len(ordered) / 2 - _Z * math.sqrt(variance))
    value = float(np.median(ordered))
    return Estimate(value, float(ordered[rank - 1]), float(ordered[-rank])) if rank > 0 else Estimate(value, None, None)
