"""The result of an eval or a backtest, its file, and its comparison with another."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, reduce
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from attrs import frozen

from turnfold.core.evals import statistics
from turnfold.core.evals.statistics import FEWEST_CASES, Interval, mean
from turnfold.core.log.codec import decode_event, encode_event, from_data, to_data
from turnfold.core.machine import reducer
from turnfold.core.machine.state import State
from turnfold.core.values import text
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import NO_BILL, Bill
from turnfold.core.values.jsontext import clean
from turnfold.core.views.replay.narration import counted, dollars
from turnfold.core.views.replies import Reply, reply_of_turn

from ..checks import check_count
from ..errors import LoopError, loop_error, unwrap
from ..logfiles import write_whole
from ..terminal_text import one_line, table
from .trials import Case, Change, Trial

MOST_UNSCORED = 0.1  # of the trials, for a comparison to stand

_ROWS = 30
_NAMED = 5


@frozen(eq=False, repr=False)
class Report:
    """Printed, it is a table with the worst cases first."""

    trials: Sequence[Trial]
    name: str = ""

    @classmethod
    def from_scores(cls, scores: Mapping[str, Iterable[float | None]]) -> "Report":
        """From each case's scores, made elsewhere. None stands for an unscored trial."""
        trials = []
        for id, each in scores.items():
            if not (listed := list(each) if isinstance(each, Iterable) else []):
                raise ValueError(f"the case {id!r} needs a list of scores, one for each trial")
            if odd := [it for it in listed if it is not None and not is_score(it)]:
                raise ValueError(f"the case {id!r} has {odd[0]!r}, which is no score from 0 to 1")
            case = Case(str(id), ())
            trials += [Trial(case=case, score=None if it is None else float(it)) for it in listed]
        return cls(trials)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Report":
        """What `save` wrote. Of a case, that is only its id; and a trial has no `deps`."""
        try:
            saved = msgspec.json.decode(text.decode(Path(path).read_bytes()), type=_SavedReport)
            trials = [it.outcome.trial(Case(it.case, ()), it.read_events()) for it in saved.trials]
        except OSError as error:
            raise LoopError("invalid_input", f"cannot read {path}: {error.strerror}") from None
        except (ValueError, TypeError, RecursionError, LoopError) as error:
            raise LoopError("invalid_input", f"{path} is no report of an eval: {error}") from None
        return cls(trials, saved.name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As JSON, with each trial's log. The file is replaced whole or not at all."""
        trials = [_SavedTrial.of(trial) for trial in self.trials]
        write_whole(Path(path), [msgspec.json.encode(_SavedReport(1, self.name, trials)), b"\n"])

    @property
    def score(self) -> float:
        """The mean over cases. If nothing was scored it is NaN, which passes no threshold."""
        return mean(self._means)

    @property
    def interval(self) -> Interval:
        """95%, by case."""
        return statistics.interval_of_score(self._means)

    def pass_k(self, k: int) -> float:
        """The chance that `k` trials of a case all pass, over the cases with so many scored."""
        check_count("k", k)
        if math.isnan(chance := statistics.pass_k(self.scores.values(), k)):
            raise ValueError(f"no case has {k} scored trials: run it with trials={k} or more")
        return chance

    @property
    def unscored(self) -> int:
        return sum(trial.score is None for trial in self.trials)

    @property
    def cost(self) -> Decimal | None:
        """In dollars. None where a price is unknown."""
        bills = (trial.bill for trial in self.trials)
        return reduce(lambda total, it: total.plus(it.usage, it.cost), bills, NO_BILL).cost

    @property
    def changes(self) -> list[Change]:
        """The steps of a backtest that do not agree, for each trial in which they did not."""
        return [change for trial in self.trials for change in trial.changes]

    def against(self, baseline: "Report") -> "Comparison":
        """Paired by case. Raises `ValueError` if the two have other cases."""
        if not isinstance(baseline, Report):
            raise TypeError(f"the baseline is a Report, not {type(baseline).__name__}")
        here, there = ({it.case.id: it.source for it in each.trials} for each in (self, baseline))
        odd = {
            "only this one has": [id for id in here if id not in there],
            "only the baseline has": [id for id in there if id not in here],
            "other logs stand at": [id for id in here if here[id] != there.get(id, here[id])],
        }
        if any(odd.values()):
            which = "; ".join(f"{how} {_some(ids)}" for how, ids in odd.items() if ids)
            raise ValueError(f"the two reports are of different cases: {which}")
        return Comparison(self, baseline)

    @cached_property
    def cases(self) -> dict[str, list[Trial]]:
        by_id: dict[str, list[Trial]] = {}
        for trial in self.trials:
            by_id.setdefault(trial.case.id, []).append(trial)
        return by_id

    @cached_property
    def scores(self) -> dict[str, list[float]]:
        """Of each case that has a scored trial."""
        listed = {
            id: [it.score for it in each if it.score is not None] for id, each in self.cases.items()
        }
        return {id: scores for id, scores in listed.items() if scores}

    @property
    def objection(self) -> str | None:
        """Why its score cannot be relied on, if too much is unscored."""
        if not self.trials:
            return "there are no trials"
        if self.unscored <= MOST_UNSCORED * len(self.trials):
            return None
        cause = next((it.problem for it in self.trials if it.score is None and it.problem), None)
        share = f"{self.unscored:,} of {counted(len(self.trials), 'trial')} went unscored"
        return f"{share}, the first by {one_line(cause, 200)}" if cause else share

    @property
    def _means(self) -> list[float]:
        return [mean(scores) for scores in self.scores.values()]

    def __repr__(self) -> str:
        return f"<Report: {self._summary()}>"

    def __str__(self) -> str:
        worst_first = sorted(self.cases, key=lambda id: mean(self.scores.get(id, [-1])))
        rows = [self._row(id) for id in worst_first[:_ROWS]]
        return "\n".join(
            [*_table(("CASE", "SCORE", "PASSED", "WHY"), rows, len(self.cases)), self._summary()]
        )

    def _row(self, id: str) -> list[str]:
        scores = self.scores.get(id, [])
        worst = min(self.cases[id], key=lambda it: 0.999 if it.score is None else it.score)
        score = f"{mean(scores):.2f}" if scores else "-"
        return [id, score, f"{scores.count(1)} of {len(scores)}", flaw_of(worst)]

    def _summary(self) -> str:
        low, high = self.interval
        score = f"score {self.score:.2f} (95%: {low:.2f} to {high:.2f})"
        facts = [
            f"{score} over {counted(len(self.scores), 'case')}" if self.scores else "no score",
            counted(len(self.trials), "trial"),
            f"{self.unscored:,} unscored" if self.unscored else "",
            "" if self.cost is None else dollars(self.cost),
        ]
        return ", ".join(filter(None, facts))


@frozen(eq=False, repr=False)
class Comparison:
    """A report against a baseline, over the cases that both have scored."""

    report: Report
    baseline: Report

    @cached_property
    def differences(self) -> dict[str, float]:
        """By case. Below 0 is worse."""
        now, before = self.report.scores, self.baseline.scores
        return {id: statistics.difference(now[id], before[id]) for id in now if id in before}

    @property
    def difference(self) -> float:
        return mean(self._values)

    @property
    def interval(self) -> Interval:
        """95%, by case."""
        return statistics.interval_of_difference(self._values)

    @cached_property
    def p_value(self) -> float:
        """How often a drop this large would be seen if the two agents were alike."""
        return statistics.p_of_drop(self._values)

    @property
    def worse(self) -> list[str]:
        """The largest drop first. Some cases differ between any two runs of one agent."""
        return sorted(
            (id for id, it in self.differences.items() if it < 0), key=self.differences.__getitem__
        )

    @property
    def better(self) -> list[str]:
        return sorted(
            (id for id, it in self.differences.items() if it > 0),
            key=lambda id: -self.differences[id],
        )

    @property
    def is_worse(self) -> bool:
        return self.p_value <= statistics.LEVEL

    @property
    def objection(self) -> str | None:
        """Why `assert_not_worse` fails, if it does."""
        if self.is_worse:
            return f"it is worse by {-self.difference:.2f}"
        if lacking := self.report.objection:
            return lacking
        if lacking := self.baseline.objection:
            return f"in the baseline, {lacking}"
        if (cases := len(self.differences)) < FEWEST_CASES:
            return f"too few cases for any drop to show: {cases}, where it takes {FEWEST_CASES}"
        return None

    @property
    def smallest_drop_found(self) -> float | None:
        """About how large a drop would be found four times in five."""
        trials = sum(len(self.report.scores[id]) for id in self.differences)
        return statistics.smallest_drop_found(self._values, trials)

    def assert_not_worse(self) -> None:
        """Fail on a drop that is significant at 5%, or if this comparison could not show one."""
        __tracebackhide__ = True
        if self.objection is not None:
            raise AssertionError(f"{self.objection}\n{self}")

    @property
    def _values(self) -> list[float]:
        return list(self.differences.values())

    def __repr__(self) -> str:
        return f"<Comparison: {self._summary()}>"

    def __str__(self) -> str:
        changed, sides = [*self.worse, *self.better], (self.baseline.scores, self.report.scores)
        rows = [
            [id, *(f"{mean(it[id]):.2f}" for it in sides), f"{self.differences[id]:+.2f}"]
            for id in changed[:_ROWS]
        ]
        lines = [*_table(("CASE", "BEFORE", "NOW", "CHANGE"), rows, len(changed)), self._summary()]
        now, before = (_checks_of(it) for it in (self.report, self.baseline))
        if now and before and now != before:
            lines.append(f"only one side was scored by {_some(sorted(now ^ before))}")
        if (drop := self.smallest_drop_found) is not None:
            lines.append(
                f"the smallest drop that it would find four times in five is about {drop:.2f}"
            )
        return "\n".join(lines)

    def _summary(self) -> str:
        if not self.differences:
            return "no case was scored on both sides"
        low, high = self.interval
        return (
            f"difference {self.difference:+.2f} (95%: {low:+.2f} to {high:+.2f}) over "
            f"{counted(len(self.differences), 'case')}, {len(self.worse):,} worse and "
            f"{len(self.better):,} better; p = {self.p_value:.2g} for a drop"
        )


def _checks_of(report: Report) -> set[str]:
    return {name for trial in report.trials for name in trial.scores}


def is_score(value: object) -> bool:
    return isinstance(value, Real | Decimal) and 0 <= float(value) <= 1


def flaw_of(trial: Trial) -> str:
    """Why it did not pass, in a few words."""
    if trial.problem is not None:
        return trial.problem if trial.score is not None else f"unscored: {trial.problem}"
    if trial.changes:
        return f"changes at event {', '.join(str(it.seq) for it in trial.changes)}"
    failed = (name for name, score in trial.scores.items() if score < 1)
    return "; ".join(": ".join(filter(None, (it, trial.reasons.get(it)))) for it in failed)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> list[str]:
    lines = [table(headings, ([one_line(it, 80) for it in row] for row in rows))] if rows else []
    return [*lines, f"and {total - len(rows):,} more"] if total > len(rows) else lines


def _some(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else ""
    return ", ".join(map(repr, ids[:_NAMED])) + more


# What is stored. These fields are a format: a later release reads them.


_Score = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Outcome(msgspec.Struct, omit_defaults=True):
    """All of a trial but its case and its log. It is in a report's file, and in a trial's log."""

    score: _Score | None
    scores: dict[str, _Score] = {}
    reasons: dict[str, str] = {}
    problem: str | None = None
    changes: list[dict[str, Any]] = []
    bill: dict[str, Any] = {}
    source: str = ""

    @classmethod
    def of(cls, trial: Trial) -> "Outcome":
        changes = [to_data(change) for change in trial.changes]
        reasons = {name: clean(reason) for name, reason in trial.reasons.items()}
        problem, bill = trial.problem and clean(trial.problem), to_data(trial.bill)
        return cls(trial.score, dict(trial.scores), reasons, problem, changes, bill, trial.source)

    def trial(self, case: Case, events: Sequence[Event]) -> Trial:
        return Trial(
            case=case,
            events=events,
            reply=_last_reply(events),
            score=self.score,
            scores=self.scores,
            reasons=self.reasons,
            problem=self.problem,
            changes=[from_data(Change, change) for change in self.changes],
            bill=from_data(Bill, self.bill),
            source=self.source,
        )


class _SavedTrial(msgspec.Struct, omit_defaults=True):
    case: str
    outcome: Outcome
    events: list[msgspec.Raw] = []

    @classmethod
    def of(cls, trial: Trial) -> "_SavedTrial":
        lines = [msgspec.Raw(encode_event(event)) for event in trial.events]
        return cls(trial.case.id, Outcome.of(trial), lines)

    def read_events(self) -> list[Event]:
        return [unwrap(decode_event(bytes(line)).alt(loop_error)) for line in self.events]


class _SavedReport(msgspec.Struct):
    version: Literal[1]
    name: str
    trials: list[_SavedTrial]


def _last_reply(events: Sequence[Event]) -> Reply | None:
    folded = reducer.fold(reducer.step, State(), events)
    state = unwrap(folded.alt(lambda rejected: LoopError("corrupt_log", str(rejected))))
    reply = reply_of_turn(state, state.turns_begun) if state.turns_begun else None
    return reply if isinstance(reply, Reply) else None
