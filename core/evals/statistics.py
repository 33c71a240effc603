"""What scores from 0 to 1 come to, and whether one agent's are lower than another's.

The unit is the case. Trials of one case resemble each other, so only their mean is evidence, and
two agents are compared by the difference on each case, which leaves out how hard that case is.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from hashlib import shake_128
from itertools import compress
from math import ceil, comb, fsum, log2, sqrt

Interval = tuple[float, float]

LEVEL = 0.05  # how often a drop is reported where there is none
# With fewer, even a drop on every case is likelier than that by chance.
FEWEST_CASES = ceil(-log2(LEVEL))

_Z = 1.959964  # a normal variable lies within so many deviations 95% of the time
_Z_TO_FIND = 1.644854 + 0.841621  # a drop of so many standard errors is found four times in five
_DROPS_TO_FIND = 6.72  # the mean of a Poisson count that is `FEWEST_CASES` four times in five
_SAME = 1e-9  # sums that are closer than this differ only by rounding
_MOST_EXACT_STEPS = 300_000
_DRAWS = 9_999


def mean(values: Sequence[float]) -> float:
    """Not a number if there are none, so that no comparison with it is true."""
    return fsum(values) / len(values) if values else float("nan")


def difference(now: Sequence[float], before: Sequence[float]) -> float:
    """Between the means of one case's trials."""
    change = mean(now) - mean(before)
    return change if abs(change) > _SAME else 0.0


def pass_k(cases: Iterable[Sequence[float]], k: int) -> float:
    """The chance that `k` trials of a case all pass, over the cases that have so many."""
    enough = [trials for trials in cases if len(trials) >= k]
    return mean([comb(trials.count(1), k) / comb(len(trials), k) for trials in enough])


def interval_of_score(means: Sequence[float]) -> Interval:
    """95%. For cases that pass or fail, this is Agresti and Coull's."""
    centre, error = _padded(means, (0, 1), _Z**2 / 2)
    return max(centre - _Z * error, 0.0), min(centre + _Z * error, 1.0)


def interval_of_difference(differences: Sequence[float]) -> Interval:
    """95%. For cases that pass or fail, this is Bonett and Price's."""
    centre, error = _padded(differences, (-1, 1), 1)
    return max(centre - _Z * error, -1.0), min(centre + _Z * error, 1.0)


def _padded(values: Sequence[float], ends: Interval, weight: float) -> tuple[float, float]:
    """The mean and its standard error, as if `weight` more cases lay at each end of the range.

    A few cases that all agree show no spread at all, though the next one may well differ.
    """
    size = len(values) + 2 * weight
    centre = (fsum(values) + weight * sum(ends)) / size
    squares = fsum((it - centre) ** 2 for it in values)
    squares += weight * sum((it - centre) ** 2 for it in ends)
    return centre, sqrt(squares) / size


def p_of_drop(differences: Sequence[float]) -> float:
    """How often a drop this large would be seen if the two agents were alike.

    Each case's difference could then as well have had the other sign. So this is the share of all
    choices of signs in which the gains add up to no more than they did.
    """
    sizes = sorted(abs(it) for it in differences if it)
    gained = fsum(it for it in differences if it > 0) + _SAME
    if (sums := _sums_of_subsets(sizes, gained)) is not None:
        return sum(sums.values()) / (1 << len(sizes))
    as_low = sum(sum(compress(sizes, signs)) <= gained for signs in _seeded_signs(len(sizes)))
    return (as_low + 1) / (_DRAWS + 1)


def _sums_of_subsets(sizes: Sequence[float], limit: float) -> Counter[float] | None:
    """How many subsets have each sum up to `limit`. None if there are too many sums to list."""
    sums, steps = Counter({0.0: 1}), 0
    exact = {0.0: 0.0}  # each sum before it was rounded, so that rounding does not build up
    for size in sizes:
        if (steps := steps + len(sums)) > _MOST_EXACT_STEPS:
            return None
        for so_far, ways in list(sums.items()):
            if (total := exact[so_far] + size) <= limit:
                exact.setdefault(key := round(total, 9), total)
                sums[key] += ways
    return sums


def _seeded_signs(length: int) -> Iterator[bytes]:
    """Rows of 0 and 1 that pass for random, and are the same on every run."""
    lowest_bit = bytes(byte & 1 for byte in range(256))
    for draw in range(_DRAWS):
        yield shake_128(b"%d" % draw).digest(length).translate(lowest_bit)


def smallest_drop_found(differences: Sequence[float], trials: int) -> float | None:
    """About how large a drop the test would find four times in five. None if it can find none.

    `trials` counts those of the new agent. However quiet the cases, several must fail.
    """
    if (cases := len(differences)) < FEWEST_CASES:
        return None
    centre = mean(differences)
    error = sqrt(fsum((it - centre) ** 2 for it in differences) / (cases - 1) / cases)
    return min(max(_Z_TO_FIND * error, _DROPS_TO_FIND / trials), 1.0)
