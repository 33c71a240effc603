"""Reports and their comparisons."""

import pytest

from turnfold import LoopError
from turnfold.evals import Report


def report(*scores):
    return Report.from_scores({f"c{number}": each for number, each in enumerate(scores)})


def test_the_score_is_by_case_and_an_unscored_case_is_left_out():
    mixed = report([1, 1, 1, None], [0], [None])
    assert (mixed.score, mixed.unscored, mixed.cost, mixed.pass_k(3)) == (0.5, 2, None, 1)
    assert mixed.interval == report([1], [0]).interval
    with pytest.raises(ValueError, match="no case has 4 scored trials"):
        mixed.pass_k(4)


def test_a_comparison_is_paired_by_case():
    before = report([1, 1], [1, 0], [0, 0], [1, 1], [None])
    compared = report([1, 0], [1, 1], [None], [0, 0], [1]).against(before)
    assert (compared.worse, compared.better) == (["c3", "c0"], ["c1"])
    assert compared.difference == pytest.approx(-1 / 3) and compared.p_value == 3 / 8
    assert compared.interval[0] < compared.difference < compared.interval[1]


def test_cases_on_one_side_raise():
    with pytest.raises(ValueError, match="only the baseline has 'c1'"):
        report([1]).against(report([1], [1]))


@pytest.mark.parametrize(
    ("now", "before", "complaint"),
    [
        ([[0]] * 5 + [[1]] * 15, [[1]] * 20, "worse by 0.25"),
        ([[1]] * 17 + [[None]] * 3, [[1]] * 20, "3 of 20 trials went unscored"),
        ([[1]] * 20, [[None]] * 20, "in the baseline, 20 of 20"),
        ([[1]] * 4, [[1]] * 4, "too few cases"),
        ([], [], "no trials"),
    ],
)
def test_the_gate_fails_on_a_drop_or_where_it_could_show_none(now, before, complaint):
    with pytest.raises(AssertionError, match=complaint):
        report(*now).against(report(*before)).assert_not_worse()


def test_the_gate_passes_a_drop_that_chance_explains_and_says_what_it_could_find():
    compared = report(*[[0]] * 4, *[[1]] * 14, *[[None]] * 2).against(report(*[[1]] * 20))
    compared.assert_not_worse()
    assert "4 worse" in str(compared) and "four times in five is about 0.37" in str(compared)


def test_a_table_is_short_and_safe_on_a_terminal():
    text = str(Report.from_scores({f"\x1b[2J\n{number}": [1] for number in range(1000)}))
    assert "\x1b" not in text and len(text.splitlines()) == 33 and "and 970 more" in text


@pytest.mark.parametrize("scores", [{"a": [2]}, {"a": []}, {"a": 1}, {"a": ["1"]}])
def test_what_is_no_list_of_scores_raises(scores):
    with pytest.raises(ValueError, match="the case 'a'"):
        Report.from_scores(scores)


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b"[]",
        b'{"version":2}',
        b'{"version":1,"name":"","trials":[{"case":"a","outcome":{"score":7}}]}',
    ],
)
def test_a_file_that_is_no_report_is_named(tmp_path, content):
    path = tmp_path / "base.json"
    content is None or path.write_bytes(content)
    with pytest.raises(LoopError, match=r"base\.json"):
        Report.load(path)
