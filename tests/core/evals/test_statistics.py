"""The statistics of evals, against values worked out another way, and by simulation."""

import itertools
import math
import random
from fractions import Fraction

import pytest

from turnfold.core.evals import statistics as stats


def test_the_interval_of_passes_and_fails_is_agresti_and_coulls():
    # For 15 of 20: n = 23.8415, p = 16.9207 / n = 0.70972, and 1.96 sqrt(p (1 - p) / n) = 0.18219.
    assert stats.interval_of_score([1] * 15 + [0] * 5) == pytest.approx((0.5275, 0.8919), abs=1e-4)


def test_the_interval_of_paired_passes_and_fails_is_bonett_and_prices():
    gained, lost = 3 / 52, 10 / 52  # 2 and 9 of 50, with one more of each
    error = math.sqrt((gained + lost - (gained - lost) ** 2) / 52)
    expected = gained - lost - 1.96 * error, gained - lost + 1.96 * error
    found = stats.interval_of_difference([1] * 2 + [-1] * 9 + [0] * 39)
    assert found == pytest.approx(expected, abs=1e-4)


def test_cases_that_all_agree_leave_doubt():
    low, high = stats.interval_of_score([1] * 20)
    assert high == 1 and 0.78 < low < 0.025 ** (1 / 20)  # Clopper and Pearson's bound
    assert stats.interval_of_score([0] * 20) == pytest.approx((0, 1 - low))
    assert stats.interval_of_difference([0] * 20)[0] < -0.1
    assert stats.interval_of_score([]) == (0, 1)


@pytest.mark.parametrize("truth", [0.03, 0.2, 0.5, 0.9, 0.97])
@pytest.mark.parametrize("is_by_case", [True, False], ids=["cases differ", "trials differ"])
def test_the_interval_holds_the_truth_with_20_cases(truth, is_by_case):
    dice = random.Random(1)

    def case():
        trials = [dice.random() < truth for _ in range(1 if is_by_case else 4)]
        return sum(trials) / len(trials)

    intervals = [stats.interval_of_score([case() for _ in range(20)]) for _ in range(600)]
    assert sum(low <= truth <= high for low, high in intervals) / 600 >= 0.93


def test_pass_k_is_the_share_of_choices_of_k_trials_that_all_pass():
    trials = [1, 0, 1, 1, 0.5]
    choices = list(itertools.combinations(trials, 2))
    expected = sum(choice == (1, 1) for choice in choices) / len(choices)
    assert stats.pass_k([trials, [1, 1], [1]], 2) == pytest.approx((expected + 1) / 2)
    assert math.isnan(stats.pass_k([[1]], 2))


@pytest.mark.parametrize("seed", range(10))
def test_the_p_value_is_that_of_trying_every_sign(seed):
    dice = random.Random(seed)
    exact = [Fraction(dice.randint(-7, 5), dice.choice([7, 9, 10])) for _ in range(8)]
    signs = list(itertools.product((1, -1), repeat=len(exact)))
    as_low = sum(sum(map(Fraction.__mul__, exact, each)) <= sum(exact) for each in signs)
    assert stats.p_of_drop([float(it) for it in exact]) == as_low / len(signs)


def test_with_one_trial_a_case_it_is_the_sign_test():
    expected = sum(math.comb(11, gains) for gains in range(3)) / 2**11
    assert stats.p_of_drop([1] * 2 + [-1] * 9 + [0] * 39) == expected
    assert stats.p_of_drop([0] * 9) == stats.p_of_drop([]) == 1


def test_scores_that_never_tie_get_a_seeded_test_near_the_normal_one():
    dice = random.Random(2)
    differences = [dice.gauss(0.05, 0.2) for _ in range(60)]
    z = sum(differences) / math.sqrt(sum(it * it for it in differences))
    p = stats.p_of_drop(differences)
    assert p == pytest.approx(math.erfc(-z / math.sqrt(2)) / 2, abs=0.015) and 0.01 < p < 0.99
    assert p == stats.p_of_drop(differences[::-1])


def test_rounding_is_no_difference():
    assert stats.difference([0.1, 0.2], [0.15, 0.15]) == 0
    assert stats.difference([1, 0], [1]) == -0.5


def runs(count, rates):
    """The differences of so many comparisons, each of 50 cases of four trials."""
    dice = random.Random(3)

    def trials(rate):
        return [dice.random() < rate for _ in range(4)]

    for _ in range(count):
        yield [stats.difference(*map(trials, rates(dice))) for _ in range(50)]


def alike(now, before):
    return lambda dice: (now, before)


def unlike(now, before):
    """Some cases are much harder than others, for both agents."""
    return lambda dice: ((rate := dice.betavariate(before, 1 - before)) * now / before, rate)


@pytest.mark.slow
@pytest.mark.parametrize("cases", [alike, unlike])
def test_the_gate_seldom_alarms_without_a_change_and_mostly_finds_a_drop(cases):
    def alarms(now):
        return sum(stats.p_of_drop(it) <= stats.LEVEL for it in runs(800, cases(now, 0.42))) / 800

    assert 0.02 <= alarms(0.42) <= 0.06
    assert alarms(0.29) >= 0.8


def test_the_smallest_drop_is_about_the_one_that_is_found_four_times_in_five():
    drop = stats.mean([stats.smallest_drop_found(it, 200) for it in runs(50, alike(0.5, 0.5))])
    found = sum(stats.p_of_drop(it) <= stats.LEVEL for it in runs(400, alike(0.5 - drop, 0.5)))
    assert 0.7 <= found / 400 <= 0.9


def test_even_among_quiet_cases_several_must_fail():
    assert stats.smallest_drop_found([0] * 4, 4) is None and stats.p_of_drop([-1] * 4) > 0.05
    drop = stats.smallest_drop_found([0] * 100, 100)
    fewer_than_five = sum(math.comb(100, n) * drop**n * (1 - drop) ** (100 - n) for n in range(5))
    assert 1 - fewer_than_five == pytest.approx(0.8, abs=0.02)
