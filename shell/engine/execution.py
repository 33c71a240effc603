"""A program in this process, kept level with its run in the log.

Each call that the program makes is matched with a logged one. Outcomes reach it one at a time, the
earliest in the log first, so a replay takes the path that the first run took. Only when none is
left to deliver are the calls that found no match judged to be new.

All of this blocks. The engine calls it on a thread, where no event loop is running.
"""

import contextvars
import heapq
import threading
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from attrs import define, frozen
from returns.result import Failure, Result

from turnfold.adapters.tools import RunContext
from turnfold.core.machine import tree
from turnfold.core.machine.policy import deploys
from turnfold.core.machine.state import Calls, State
from turnfold.core.schema import Schema
from turnfold.core.values.config import ModelSpec, ProgramKind
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.frozen import JsonObject
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import ToolCall
from turnfold.core.values.problem import Problem
from turnfold.core.values.programs import Outcome, Reading, Run, Tools, signature

from .clock import Clock

_EPOCH = datetime.fromtimestamp(0, UTC)


@frozen(eq=False)
class Ask:
    """A call that a program waits for. It has no id until it is logged."""

    call: ToolCall


class Answer(NamedTuple):
    text: str
    is_json: bool = False


@define(eq=False)
class Failed(Exception):
    """How a program ends without an answer."""

    problem: Problem
    call_id: str | None = None  # the call whose own failure this came of
    handled_by: tuple[str, ...] = ()  # the calls that were made while that was being handled


# A running program. Whenever it can go no further, it yields the calls that it has made since the
# last time, and is sent the outcome of one call.
Process = Generator[Sequence[Ask], tuple[Ask, Outcome], Answer]


class Program(ABC):
    """What stands in the place of an agent's model."""

    kind: ProgramKind
    spec: ModelSpec
    # As a tool: its one parameter, and that one's JSON Schema if it is not text.
    parameter = "task"
    schema: Schema | None = None
    result_type: Any = str

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        """For a summary or a distilling, which have the agent's model unless they are given one."""
        return Failure(Fault(Problem("model_error", f"a {self.kind} has no model to ask")))

    @abstractmethod
    def start(self, execution: "Execution") -> Process:
        """It may raise nothing but `Failed`."""

    def checked(self, argument: str) -> Problem | None:
        """Why no run can begin with this text, if none can."""
        return None

    def argument_in(self, call: ToolCall) -> str | Problem:
        """What a run begins with, if it serves this call."""
        given = call.arguments.get(self.parameter)
        if self.schema is not None:
            return self.checked(text := dump(given)) or text
        if isinstance(given, str) and given.strip():
            return given
        return Problem("invalid_input", f"give `{self.parameter}`, as text")

    def output(self, value: Any) -> Any:
        """A run's result as its type, from its text or JSON data. Raises `ValueError`."""
        return value


class Step(NamedTuple):
    """What a program has made of the outcomes so far."""

    calls: tuple[ToolCall, ...] = ()  # the new ones
    unasked: tuple[str, ...] = ()  # the open or newly ended calls that it has not asked for
    readings: tuple[Reading, ...] = ()  # those that the log lacks
    end: Answer | Failed | None = None
    undelivered: tuple[str, ...] = ()  # those that the log lacks


class Execution:
    def __init__(self, program: Program, run: Run, user: RunContext, *, hides_errors: bool) -> None:
        self.user, self.hides_errors = user, hides_errors
        self.run = run  # as of the latest step
        # By branch: a failure that the program will meet once the branches beside it have ended.
        self.held: dict[object, Failed] = {}
        self._process = program.start(self)
        self._context, self._lock = contextvars.copy_context(), threading.Lock()
        self._tools: Tools = {}
        self._values: JsonObject | None = None
        self._end: Answer | Failed | None = None
        self._has_begun = False

        self._calls_read = self._outcomes_read = 0
        self._names: set[str] = set()  # of the logged calls
        # By signature, in order. A call is in one of these two, or else is matched.
        self._logged: defaultdict[str, deque[ToolCall | None]] = defaultdict(deque)
        self._new: defaultdict[str, deque[Ask]] = defaultdict(deque)
        self._unlogged: dict[Ask, None] = {}  # the new ones, in the order asked
        self._signatures: dict[tuple[str, str], str] = {}  # theirs, to be worked out only once
        self._matched: dict[str, Ask] = {}  # by id, until its outcome is known
        self._unclaimed: dict[str, int] = {}  # by id, where an unmatched call's outcome is
        self._deliverable: list[tuple[int, Ask]] = []  # a heap; no two have one position
        self._undelivered: list[str] = []
        self._signs_of_another_sleep = 0

        self._at, self._position = run.started_at, 0
        self._readings: list[Reading] = []

    # What a program may ask while it runs.

    def now(self) -> datetime:
        return _EPOCH + timedelta(milliseconds=self._at)

    def may_call(self, name: str) -> bool:
        """A tool that has left its server still has its logged calls."""
        return name in self._tools or name in self._names

    def state(self) -> str:
        """The conversation's state, as JSON. A replay reads what the first run read."""
        assert self._values is not None
        at = bisect_right(self._readings, self._position, key=lambda it: it.position)
        last = self._readings[at - 1] if at else None
        is_past = self._position <= self.run.seen or at < len(self._readings)
        if last and (is_past or last.position == self._position or last.json == self._values.text):
            return last.json
        self._readings.insert(at, Reading(self._position, self._values.text))
        return self._values.text

    def note_undelivered(self, call_id: str, cause: str) -> None:
        """The value that is being delivered cannot be read. Raises `Failed` if it once could."""
        if problem := deploys.unreadable(self.run, call_id, self._position - 1, cause):
            raise Failed(problem)
        self._undelivered.append(call_id)

    # What the engine asks.

    def step(self, run: Run, open_calls: Calls, tools: Tools, values: JsonObject) -> Step:
        with self._lock:
            self.run, self._tools, self._values = run, tools, values
            self._read_log()
            if self._end is None:
                self._context.run(self._deliver)
            is_level = len(self._readings) == len(run.readings)
            readings = () if is_level else tuple(sorted(set(self._readings) - set(run.readings)))
            unmatched = [call for calls in self._logged.values() for call in calls if call]
            end, calls = self._end, [ask.call for ask in self._unlogged]
            if (unmatched or self._signs_of_another_sleep) and not isinstance(end, Failed):
                allowed = self._skipped_sleep(unmatched) or deploys.may_be_made(
                    run, calls, unmatched, open_calls, tools
                )
                if isinstance(allowed, Problem):
                    end = Failed(allowed)
                else:
                    calls = allowed
            self._undelivered = [id for id in self._undelivered if id not in run.undelivered]
            unasked = [
                it.id for it in unmatched if self._unclaimed.get(it.id, run.seen) >= run.seen
            ]
            new = () if end else tuple(calls)
            return Step(new, tuple(unasked), readings, end, tuple(self._undelivered))

    def close(self) -> None:
        with self._lock:
            self._context.run(self._process.close)

    def _skipped_sleep(self, unmatched: list[ToolCall]) -> Problem | None:
        still_open = (call for call in unmatched if call.id not in self._unclaimed)
        return deploys.skipped_sleep(self._signs_of_another_sleep, still_open)

    def _read_log(self) -> None:
        run = self.run
        if not self._has_begun:
            self._readings = sorted(run.readings)
        struck = {each.index for each in run.struck}
        for index in range(self._calls_read, len(run.calls)):
            call = run.calls[index]
            self._names.add(call.name)
            key = self._signatures.pop((call.name, call.arguments_json), None) or signature(call)
            if (ask := _pop(self._new, key)) is not None:
                del self._unlogged[ask]
                self._matched[call.id] = ask
            else:  # one that is struck out only keeps its place
                self._logged[key].append(None if index in struck else call)
        for position in range(self._outcomes_read, len(run.outcomes)):
            id = run.outcomes[position].result.call_id
            if (ask := self._matched.pop(id, None)) is not None:
                heapq.heappush(self._deliverable, (position, ask))
            else:
                self._unclaimed[id] = position
        self._calls_read, self._outcomes_read = len(run.calls), len(run.outcomes)

    def _deliver(self) -> None:
        try:
            if not self._has_begun:
                self._has_begun = True
                self._match(next(self._process))
            while self._deliverable:
                position, ask = heapq.heappop(self._deliverable)
                outcome = self.run.outcomes[position]
                self._at, self._position = outcome.at, position + 1
                self._match(self._process.send((ask, outcome)))
        except StopIteration as returned:
            self._end = returned.value
        except Failed as failed:
            self._end = failed

    def _match(self, asks: Sequence[Ask]) -> None:
        for ask in asks:
            logged = _pop(self._logged, key := signature(ask.call))
            if logged is None:
                self._new[key].append(ask)
                self._unlogged[ask] = None
                self._signatures[ask.call.name, ask.call.arguments_json] = key
                continue
            if (position := self._unclaimed.pop(logged.id, None)) is not None:
                heapq.heappush(self._deliverable, (position, ask))
            else:
                self._matched[logged.id] = ask
            had_ended = position is not None and position < self._position
            signs = deploys.signs_of_another_sleep(ask.call, logged, had_ended=had_ended)
            self._signs_of_another_sleep = max(self._signs_of_another_sleep, signs)


def _pop(queues: dict[str, deque[Any]], key: str) -> Any:
    """The first of a queue, or None. An empty queue goes, so that a step need not look at it."""
    if (queue := queues.get(key)) is None:
        return None
    if len(queue) == 1:
        del queues[key]
    return queue.popleft()


class Executions:
    """Those that a driver keeps alive, so that a step costs the same however many came before."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._alive: dict[tree.Path, Execution] = {}
        self._sweep_at = 0

    def take(self, path: tree.Path, run: Run) -> Execution | None:
        """The one that can go on with this run, if there is one. It is the caller's from now on."""
        execution = self._alive.pop(path, None)
        if execution is None or run.extends(execution.run):
            return execution
        self.close(execution)
        return None

    def keep(self, path: tree.Path, execution: Execution, root: State) -> None:
        if (other := self._alive.pop(path, None)) is not None:
            self.close(other)
        if len(self._alive) >= self._sweep_at:  # for those whose turn was cut short
            for over in [it for it in self._alive if tree.at_path(root, it) is None]:
                self.close(self._alive.pop(over))
            self._sweep_at = 2 * len(self._alive) + 1
        self._alive[path] = execution

    def close(self, execution: Execution) -> None:
        self._clock.on_thread(execution.close)

    def close_all(self) -> None:
        while self._alive:
            self.close(self._alive.popitem()[1])
