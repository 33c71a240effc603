"""`assert_replays`: any recorded log as a regression test."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from turnfold.core import Redacted
from turnfold.core.views.replay.comparing import Ignored
from turnfold.core.views.replay.moments import Moment, unfold

from ..agent import Agent
from ..bridge import block
from ..dry_runs import first_divergence
from ..errors import LoopError, or_raise
from ..group import GroupFields
from ..logfiles import GivenLog, events_of

Pattern = str | re.Pattern[str]


def assert_replays(
    log: GivenLog,
    agent: Agent | Iterable[Agent] | GroupFields,
    *,
    run_tools: bool = False,
    deps: Any = None,
    ignore: Pattern | Iterable[Pattern] | None = (),
) -> None:
    """Raise `AssertionError`, with a diff, where today's agent would not have made this log.

    No model is called. With `run_tools`, calls that ran without approval run again, for real.
    `ignore` has regular expressions for text that is meant to vary, such as a date.
    """
    __tracebackhide__ = True
    ignored, moments = _patterns(ignore), _moments(log)
    if isinstance(moments, str):
        raise AssertionError(moments)
    work = first_divergence(moments, _agents(agent), ignored, run_tools, deps)
    if (divergence := block(work, shared=False)) is not None:
        raise AssertionError(str(divergence))


def _patterns(given: Pattern | Iterable[Pattern] | None) -> Ignored:
    is_several = isinstance(given, Iterable | None) and not isinstance(given, str | bytes)
    listed: list[Any] = list(given or ()) if is_several else [given]  # type: ignore[arg-type]
    for each in listed:
        if not isinstance(getattr(each, "pattern", each), str):
            raise TypeError(f"ignore takes regular expressions, as text or compiled, not {each!r}")
    try:
        return [re.compile(each) for each in listed]
    except re.error as error:
        raise ValueError(f"ignore has {error.pattern!r}, which is no pattern: {error}") from None


def _moments(log: GivenLog) -> list[Moment] | str:
    try:
        moments = or_raise(unfold(events := events_of(log)))
    except LoopError as error:
        return str(error)
    if any(isinstance(event, Redacted) for event in events):
        return "the log was redacted, so it no longer holds what its agent saw and did"
    return moments or "the log is empty, so there is nothing to replay"


def _agents(given: Agent | Iterable[Agent] | GroupFields) -> list[Agent]:
    several = given.agents if isinstance(given, GroupFields) else given
    several = several.values() if isinstance(several, Mapping) else several
    agents: list[Any] = list(several) if isinstance(several, Iterable) else [several]
    if not agents:
        raise ValueError("assert_replays needs at least one agent")
    return agents
