"""Checks of the promises, for any log.

`reduce` would vouch for itself, so these keep books of their own from the events. They use the
core only to rebuild the states and requests that they then judge.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from attrs import define, evolve, field
from returns.result import Failure, Success

from turnfold.core import groups
from turnfold.core.context.notices import as_sent
from turnfold.core.context.request import build_request
from turnfold.core.groups.events import GroupStep
from turnfold.core.kinds import kind_of
from turnfold.core.log.codec import decode_event, encode_event
from turnfold.core.machine import tree
from turnfold.core.machine.reducer import reduce
from turnfold.core.machine.state import State
from turnfold.core.machine.transitions import Impossible
from turnfold.core.values import events as e
from turnfold.core.values import owners
from turnfold.core.values.config import Config, ToolSpec
from turnfold.core.values.jsontext import is_object, parse
from turnfold.core.values.messages import Message, Text, ToolCall, ToolResult, said
from turnfold.core.values.programs import WAITS

from ..errors import LoopError
from ..logfiles import GivenLog, events_of

Breach = tuple[e.Event, str]  # the event as it is in the log, and what is wrong with it

_MAX_SHOWN = 10
_PROMISES = {
    1: "every request is valid",
    2: "no accepted message is lost",
    3: "no side effect is repeated",
    4: "an approval is spent once",
    5: "sending is safe in every state",
    6: "the log is the truth",
    8: "a conversation belongs to one agent",
}


def assert_promises(log: GivenLog) -> None:
    """Raise `AssertionError`, naming each promise and event, if a log breaks a promise."""
    __tracebackhide__ = True
    try:
        broken = broken_promises(events_of(log))
    except LoopError as error:
        raise AssertionError(str(error)) from None
    if broken:
        more = [f"and {len(broken) - _MAX_SHOWN} more"] if len(broken) > _MAX_SHOWN else []
        raise AssertionError("\n".join([*broken[:_MAX_SHOWN], *more]))


def broken_promises(events: Sequence[e.Event]) -> list[str]:
    check = _of_group if kind_of(events).name == "group" else _of_conversation
    found = [*check(events), *((6, breach) for breach in _reads_back(events))]
    return [
        f"promise {number} ({_PROMISES[number]}) is broken at event {event.seq} "
        f"({tree.unnest(event)[1].type}): {how}"
        for number, (event, how) in found
    ]


def _of_conversation(events: Sequence[e.Event]) -> Iterator[tuple[int, Breach]]:
    steps, rejection = replayed(events)
    by_promise = (
        (*calls_are_answered(events), *requests_are_paired(steps)),
        messages_arrive(steps),
        (*effects_happen_once(events), *lost_results_are_credited(events)),
        approvals_are_spent_once(events),
        _one_driver_at_a_time(events),
        rejection,
        _one_agent_answers(events),
    )
    for number, breaches in zip(_PROMISES, by_promise, strict=True):
        yield from ((number, breach) for breach in breaches)


def _of_group(events: Sequence[e.Event]) -> Iterator[tuple[int, Breach]]:
    """Each speech, and each request for a summary, is a conversation of its own."""
    state = groups.GroupState()
    episodes: dict[int, list[tuple[e.Event, e.Event]]] = {}
    for event in events:
        if isinstance(event, GroupStep) and (episode := state.episode) is not None:
            episodes.setdefault(episode.seq, []).append((groups.unwrap(episode, event), event))
        if isinstance(after := groups.step(state, event), Impossible):
            yield 6, (event, f"it cannot be replayed: {after.reason}")
            break
        state = after
    for steps in episodes.values():
        for number, (inner, how) in _of_conversation([inner for inner, _ in steps]):
            yield number, (steps[inner.seq - 1][1], how)


# A log as the checks read it: each event with the conversation or child that it belongs to.


class Step(NamedTuple):
    logged: e.Event
    path: tree.Path
    event: e.Event  # unwrapped
    root: State  # after it
    sent: Sequence[Message] | None  # the request, if it is a model call and not a program's step


def replayed(events: Sequence[e.Event]) -> tuple[list[Step], list[Breach]]:
    """The steps up to the first event that is rejected, and that rejection."""
    root = State()
    steps: list[Step] = []
    past: dict[tuple[tree.Path, int], State] = {}  # by its own `seq`, which `basis` names
    for logged in events:
        if isinstance(after := reduce(root, logged), Failure):
            return steps, [(logged, f"it cannot be replayed: {after.failure().reason}")]
        (path, event), before, root = tree.unnest(logged), root, after.unwrap()
        sent: Sequence[Message] | None = None
        state = tree.at_path(before, path) if isinstance(event, e.ModelCalled) else None
        if isinstance(event, e.ModelCalled) and state and not (state.turn and state.turn.run):
            is_earlier = 0 < event.basis < state.seq
            sent = build_request(past[path, event.basis] if is_earlier else state).messages
        past.update(((at, state.seq), state) for at, state in tree.walk(root))
        steps.append(Step(logged, path, event, root, sent))
    return steps, []


def with_configs(events: Iterable[e.Event]) -> Iterator[tuple[e.Event, tree.Path, e.Event, Config]]:
    """Each event, its path, the event unwrapped, and the config there."""
    configs: dict[tree.Path, Config] = {}
    for logged in events:
        path, event = tree.unnest(logged)
        if isinstance(event, e.Configured):
            configs[path] = event.config
        elif isinstance(event, e.ChildStarted):
            configs[*path, event.child] = event.config
        yield logged, path, event, configs.get(path) or Config()


# Promise 1: every request is valid.


def unpaired(messages: Iterable[Message]) -> Iterator[str]:
    """Every way in which the calls of a request lack exactly one result, in call order."""
    waiting: list[str] = []
    seen: set[str] = set()
    for message in messages:
        if (result := message.tool_result) is not None:
            if waiting[:1] != [result.call_id]:
                yield f"the result of {result.call_id!r} is out of place"
            waiting = [id for id in waiting if id != result.call_id]
            continue
        yield from (f"call {id!r} has no result straight after it" for id in waiting)
        waiting = [call.id for call in message.tool_calls]
        for id in waiting:
            if id in seen:
                yield f"the call id {id!r} is used twice"
            seen.add(id)
    yield from (f"call {id!r} has no result" for id in waiting)


def requests_are_paired(steps: Iterable[Step]) -> Iterator[Breach]:
    return ((step.logged, how) for step in steps for how in unpaired(step.sent or ()))


def calls_are_answered(events: Iterable[e.Event]) -> Iterator[Breach]:
    open_calls: dict[tree.Path, list[str]] = defaultdict(list)
    in_background: list[str] = []
    makers: dict[str, tree.Path] = {}
    programs: set[tree.Path] = set()  # those whose open calls are a program's
    for logged, path, event, config in with_configs(events):
        if not open_calls[path]:
            (programs.add if config.program else programs.discard)(path)
        match event:
            case e.ToolFinished(result) | e.CallBackgrounded(result):
                id = result.call_id
                holder = in_background if id in in_background and not path else open_calls[path]
                if id not in holder:
                    yield logged, f"{id!r} is no open call"
                    continue
                holder.remove(id)
                if isinstance(event, e.CallBackgrounded):
                    in_background.append(id)
                if left := open_calls.pop((*path, e.child_of(id)), None):
                    yield logged, f"its subagent's calls {left} have no result"
            case e.ModelCalled() | e.TurnEnded() | e.Steered() | e.Nudged() | e.Answered():
                if open_calls[path] and not (
                    path in programs and isinstance(event, e.ModelReplied)
                ):
                    yield logged, f"the calls {open_calls[path]} have no result"
                    open_calls[path] = []
                calls = event.message.tool_calls if isinstance(event, e.ModelReplied) else ()
                open_calls[path] += [call.id for call in calls]
                for id in (call.id for call in calls):
                    if makers.setdefault(id, path) != path:
                        yield logged, f"another agent of this log has used the call id {id!r}"
            case e.ChildStarted(child):
                open_calls.pop((*path, child), None)
            case e.Reset() | e.Ended() | e.Forked() if in_background:
                yield logged, f"the background calls {in_background} have no result"
                in_background = []


# Promise 2: no accepted message is lost.


def messages_arrive(steps: list[Step]) -> Iterator[Breach]:
    yield from _input_is_sent(steps)
    yield from _timers_fire_once(steps)
    yield from _added_messages_stay(steps)
    yield from _outages_are_waited_out(steps)


def _input_is_sent(steps: Iterable[Step]) -> Iterator[Breach]:
    """A message waits until a turn takes it, and is then in every request of that turn."""
    waiting: dict[int, e.InputQueued] = {}
    taken: dict[tree.Path, list[Message]] = {(): []}
    for seq, (logged, path, event, root, sent) in enumerate(steps, 1):
        match event:
            case e.ChildStarted(child, _, prompt):
                taken[*path, child] = [said("user", prompt)]
            case e.ModelCalled() if sent is not None:
                rest = iter(sent)
                if lost := next(
                    (it for it in taken[path] if not any(_holds(each, it) for each in rest)), None
                ):
                    yield logged, f"the model was not sent {lost.text[:80]!r}"
            case _ if path:
                pass
            case e.InputQueued():
                waiting[seq] = event
            case e.InputGuarded(guarded, queued, message) if queued in waiting:
                if guarded.action == "blocked":
                    del waiting[queued]
                elif message is not None:
                    waiting[queued] = evolve(waiting[queued], message=message)
            case e.TurnStarted():
                first = list(waiting)[: 1 if event.takes_one else None]
                taken[()] = [waiting.pop(at).message for at in first]
            case e.Steered(joined):
                if not all(each.joins for each in list(waiting.values())[:joined]):
                    yield logged, "it takes a message that was to wait for the next turn"
                steering = (
                    at for n, at in enumerate(list(waiting)) if n < joined or waiting[at].steers
                )
                taken[()] += [waiting.pop(at).message for at in steering]
            case e.Unqueued(seqs):  # by their sender, who is told so
                waiting = {at: each for at, each in waiting.items() if at not in seqs}
            case e.MessageAdded(answers=True):
                waiting = {at: each for at, each in waiting.items() if each.message.source}
            case e.Reset() | e.Ended() | e.Forked():  # their senders are told so
                waiting = {}
        expected = [each.message for each in waiting.values()]
        if [each.message for each in root.inbox] != expected:
            yield logged, f"the inbox should hold {[each.text[:80] for each in expected]}"
            return


def _holds(sent: Message, given: Message) -> bool:
    """Its words, that is. A note may stand for an attachment that no provider would take."""
    words = (part for part in as_sent(given).parts if isinstance(part, Text))
    return sent.role == given.role and all(part in sent.parts for part in words)


def _outages_are_waited_out(steps: Iterable[Step]) -> Iterator[Breach]:
    """A turn that was given time to wait for its provider is not given up before that is over."""
    since, last = dict[tree.Path, int](), dict[tree.Path, e.Event]()
    for logged, path, event, _, _ in steps:
        match event, last.get(path):
            case e.ModelFailed(retry_for_ms=patience), _ if patience:
                since.setdefault(path, logged.at)
            case e.TurnEnded(_, problem), e.ModelFailed(fault, retry_for_ms=patience) if (
                path in since
            ):
                if logged.at < since.pop(path) + patience and problem == fault.problem:
                    yield logged, "the turn was given up while its provider could still come back"
            case e.ModelReplied() | e.TurnEnded(), _:
                since.pop(path, None)
            case e.ChildStarted(child), _:
                since.pop((*path, child), None)
        last[path] = event


def _timers_fire_once(steps: Iterable[Step]) -> Iterator[Breach]:
    timers: dict[int, e.InputScheduled] = {}
    for seq, step in enumerate(steps, 1):
        match event := step.logged:
            case e.InputScheduled():
                timers[seq] = event
            case e.InputQueued(message) if event.timer:
                timer = timers.pop(event.timer, None)
                if timer is None or timer.message != message:
                    yield event, f"event {event.timer} left no timer with this message"
                elif 0 < event.at < timer.due_at:
                    yield event, f"its timer fired {timer.due_at - event.at} ms early"
            case e.Unscheduled(key):
                timers = {at: timer for at, timer in timers.items() if timer.key != key}
            case e.Reset() | e.Ended() | e.Forked():
                timers = {}
        if sorted(timer.seq for timer in step.root.timers) != list(timers):
            yield event, f"the timers should be those of the events {list(timers)}"
            return


def _added_messages_stay(steps: Iterable[Step]) -> Iterator[Breach]:
    """One that was added is in the history by the end of the running turn."""
    added: dict[int, Message] = {}
    for seq, step in enumerate(steps, 1):
        if isinstance(event := step.logged, e.MessageAdded):
            added[seq] = event.message
        elif isinstance(event, e.InputGuarded) and event.guarded.action != "passed":
            added.pop(event.queued, None)
        if added and step.root.turn is None:
            history = iter(step.root.messages)
            if lost := next((each for each in added.values() if each not in history), None):
                yield step.logged, f"the history lacks the added message {lost.text[:80]!r}"
            added = {}


# Promise 3: no side effect is repeated, by the conversation's agent or by any subagent.


_MAX_ATTEMPTS = 3


@define
class _Open:
    call: ToolCall
    tool: ToolSpec | None
    starts: list[int] = field(factory=list)  # the driver of each attempt
    is_deferred: bool = False
    has_idle_child: bool = False  # a subagent serves it, and has made no call
    warned_of: tuple[str, ...] = ()  # the earlier attempts, as its approver is or was told
    is_approved: bool = False  # since then


class _Books:
    def __init__(self) -> None:
        self.drivers = 0
        self.calls: dict[str, _Open] = {}
        self.asked_as: dict[str, str] = {}  # the call that each new approval id stands for
        self.in_doubt: list[ToolCall] = []  # in the latest turn
        self.is_in_turn = False
        self.unanswered: list[ToolCall] = []  # of ended turns, until the agent has answered
        self.answered: list[ToolCall] = []  # then, until someone other than a call has spoken
        self.background: dict[str, list[ToolCall]] = {}  # each one's doubts, until a turn hears
        self.notices: dict[str, bool] = {}  # those in the inbox, and whether each steers

    def note(self, path: tree.Path, event: e.Event, config: Config) -> Iterator[str]:
        match event:
            case e.ModelReplied(message):
                for call in message.tool_calls:
                    self.calls[call.id] = _Open(call, config.tool(call.name))
                if message.tool_calls and path and (served := self._served_by(path[-1])):
                    served.has_idle_child = False
            case e.ChildStarted(child) if served := self._served_by(child):
                served.has_idle_child = True
            case e.CallScreened(id) | e.CallApproved(id) if id := self.asked_as.get(id, id):
                if isinstance(event, e.CallScreened) and event.new_id:
                    self.asked_as[event.new_id] = id
                if id in self.calls:
                    self._note_screening(self.calls[id], event)
            case e.CallBackgrounded(result) if result.call_id in self.calls:
                yield from self._send_to_background(self.calls[result.call_id], config)
            case e.ToolStarted(id) if id not in self.calls:
                yield f"{id!r} is no open call"
            case e.ToolStarted(id):
                yield from self._start(self.calls[id], config)
            case e.CallDeferred(id) | e.CallResolved(ToolResult(id)) if id in self.calls:
                self.calls[id].is_deferred = True
            case e.ToolFinished(result) if result.call_id in self.calls:
                yield from self._finish(path, event)
            case e.Configured() if not path:
                for each in (self.calls[id] for id in self.background if id in self.calls):
                    if (tool := config.tool(each.call.name)) and tool.repeatable:
                        each.tool = tool
            case _ if not path:
                yield from self._follow_turns(event)

    def _served_by(self, child: str) -> _Open | None:
        return self.calls.get(e.served_call(child) or "")

    def _note_screening(self, open: _Open, event: e.CallScreened | e.CallApproved) -> None:
        if event.arguments is not None:
            open.call = evolve(open.call, arguments=event.arguments)
        if isinstance(event, e.CallApproved):
            open.is_approved = True
        elif event.needs_approval:
            open.warned_of, open.is_approved = event.repeats, False

    def _follow_turns(self, event: e.Event) -> Iterator[str]:
        match event:
            case e.DriverStarted():
                self.drivers += 1
            case e.InputQueued(call_id=str(id)):
                if id in self.notices or id in self.calls or id not in self.background:
                    yield f"{id!r} has had its notice, or has not ended in the background"
                self.notices[id] = event.steers
            case e.InputQueued():
                self.answered = []
            case e.TurnStarted() | e.Steered():
                if is_new := isinstance(event, e.TurnStarted):
                    self.in_doubt, self.is_in_turn = list(event.uncertain), True
                for id in [id for id, steers in self.notices.items() if steers or is_new]:
                    del self.notices[id]
                    self.in_doubt += self.background.pop(id, ())
            case e.TurnEnded(_, problem):
                self.is_in_turn, self.unanswered = False, self.unanswered + self.in_doubt
                if problem is None:
                    self.answered, self.unanswered = self.answered + self.unanswered, []
            case e.Resumed(reopens=True):
                self.is_in_turn = True
            case e.Imported(messages):  # its own word on these calls stands
                self._settle({call.id for message in messages for call in message.tool_calls})
            case e.Rewound(settled=scripts):  # their own calls are still held to the promise
                self._settle(set(scripts))
            case e.Reset() | e.Ended() | e.Forked():
                self.unanswered += [it for each in self.background.values() for it in each]
                self.background, self.notices = {}, {}

    def _settle(self, ids: set[str]) -> None:
        self.unanswered = [call for call in self.unanswered if call.id not in ids]
        self.answered = [call for call in self.answered if call.id not in ids]

    def _send_to_background(self, sent: _Open, config: Config) -> Iterator[str]:
        call, sent.tool = sent.call, config.tool(sent.call.name)
        if any(_is_same(call, self.calls[id].call) for id in self.background if id in self.calls):
            yield f"{call.id!r} repeats a call that is under way"
        if not sent.warned_of:  # or else it waits there for an approver who knows
            yield from self._check_doubts(sent, sent.tool)
        self.background[call.id] = []

    def _start(self, started: _Open, config: Config) -> Iterator[str]:
        call, earlier, is_background = (
            started.call,
            started.starts,
            started.call.id in self.background,
        )
        tool = started.tool if is_background else config.tool(call.name)
        if earlier and not (tool and tool.repeatable):
            yield f"{call.name} is not repeatable, and {call.id!r} started again"
        elif self.drivers in earlier or len(earlier) >= _MAX_ATTEMPTS:
            yield f"{call.id!r} started again without a crash, or too often"
        elif started.is_deferred:
            yield f"{call.id!r} started again, though it was deferred or resolved"
        elif not earlier and (started.warned_of or not is_background):
            yield from self._check_doubts(started, tool)
        earlier.append(self.drivers)

    def _check_doubts(self, made: _Open, tool: ToolSpec | None) -> Iterator[str]:
        call, known = made.call, made.warned_of if made.is_approved else ()
        doubts = [it for each in self.background.values() for it in each]
        doubts += self.in_doubt * self.is_in_turn
        doubts += () if tool and tool.repeatable else self.unanswered + self.answered
        if any(_is_same(call, it) and it.id not in known for it in doubts):
            yield f"{call.id!r} repeats a call whose outcome is unknown"

    def _finish(self, path: tree.Path, event: e.ToolFinished) -> Iterator[str]:
        ended = self.calls.pop(id := event.result.call_id)
        # A program's wait has no effect, and nor has a call whose tool refuses its arguments.
        is_refused = event.result.content.startswith("Invalid arguments")
        is_harmless = ended.call.name in WAITS or is_refused or ended.has_idle_child
        may_not_have_run = is_harmless or not ended.starts
        if not (may_not_have_run if event.outcome == "not_run" else ended.starts):
            fact = "started" if ended.starts else "never started"
            yield f"{id!r} {fact}, and its outcome is given as {event.outcome!r}"
        if event.outcome == "unknown":
            owner = (e.served_call(path[0]) if path else None) or id
            self.background.get(owner, self.in_doubt).append(ended.call)


def effects_happen_once(events: Iterable[e.Event]) -> Iterator[Breach]:
    books = _Books()
    for logged, path, event, config in with_configs(events):
        yield from ((logged, how) for how in books.note(path, event, config))


class _Done(NamedTuple):
    call: ToolCall  # as it was first written
    path: tree.Path
    seq: int


def lost_results_are_credited(events: Iterable[e.Event]) -> Iterator[Breach]:
    """What was done in a script that failed, or in a turn that was rewound, is not done again."""
    made: dict[str, tuple[ToolCall, list[str]]] = {}  # each with the credits that it could spend
    done: list[tuple[str, _Done]] = []  # by the id of the call that ran; again for each spending
    owed: dict[str, _Done] = {}
    scripts, ran, spent = set[str](), set[str](), set[str]()
    is_rewound = has_spoken = False  # until a person has spoken again, and been answered
    for seq, (logged, path, event, config) in enumerate(with_configs(events), 1):
        lost: list[tuple[str, _Done]] = []
        match event:
            case e.ModelReplied(message):
                for call in message.tool_calls:
                    made[call.id] = call, [id for id, it in owed.items() if _is_same(call, it.call)]
            case e.ChildStarted(child) if event.config.program == "script":
                scripts.add(child)
            case e.ToolStarted(id) if id in made and not owed.keys().isdisjoint(made[id][1]):
                if (tool := config.tool(made[id][0].name)) and not tool.repeatable:
                    yield logged, f"{id!r} repeats a call that was done, and has left a credit"
            case e.ToolFinished(result, credit=str(id)):
                if id not in ran or id in spent:
                    yield logged, f"{id!r} has left no credit, or that has been spent"
                spent.add(id)
                for each in [
                    at for at, it in owed.items() if at == id or e.child_of(id) in it.path
                ]:
                    done.append(
                        (each, owed[each]._replace(path=(*path, *owed.pop(each).path), seq=seq))
                    )
            case e.ToolFinished(result) if result.call_id in made:
                call, child = made[result.call_id][0], e.child_of(result.call_id)
                ran.update([call.id] if event.outcome == "ran" else ())
                tool = config.tool(call.name)
                if event.outcome == "ran" and not result.is_error and tool and not tool.repeatable:
                    done.append((call.id, _Done(call, path, seq)))
                elif result.is_error and child in scripts:
                    lost = [(id, it) for id, it in done if child in it.path]
                    spent.clear()
            case e.Rewound():
                lost, is_rewound = [(id, it) for id, it in done if it.seq >= event.since], True
                owed, spent, has_spoken = {}, set(), False
            case e.InputQueued(message) if message.source is None:
                has_spoken = True
            case e.TurnEnded(problem=None) if has_spoken and not path:
                is_rewound = False
            case e.TurnStarted() if not (path or is_rewound):
                owed = {}
            case e.Reset() | e.Imported():
                owed, done, is_rewound = {}, [], False
        owed.update(lost)


def _is_same(call: ToolCall, other: ToolCall) -> bool:
    return call.name == other.name and call.arguments == other.arguments


# Promise 4: an approval is spent once, on exactly the arguments that its approver saw.


@define
class _Screened:
    name: str = ""
    status: str = "new"
    asked_as: str | None = None  # the id that a verdict must name
    shown: str | None = None  # the arguments that the approver sees
    due_at: int | None = None


def approvals_are_spent_once(events: Iterable[e.Event]) -> Iterator[Breach]:
    calls: dict[str, _Screened] = defaultdict(_Screened)  # by its own id, and by any new one
    for logged, _, event, config in with_configs(events):
        how = None
        match event:
            case e.ModelReplied(message):
                calls.update({call.id: _Screened(call.name) for call in message.tool_calls})
            case e.CallScreened(id):
                how = _screen(calls[id], event, config, logged.at)
                calls[event.new_id or id] = calls[id]
            case e.CallApproved(id) | e.CallDenied(id):
                how = _judge(calls[id], event, logged.at)
            case e.ToolStarted(id):
                how = _start(calls[id], id, config)
            case e.ToolFinished(result):
                calls[result.call_id] = _Screened(status="finished")
        if how is not None:
            yield logged, how


def _screen(call: _Screened, event: e.CallScreened, config: Config, at: int) -> str | None:
    id, before, how = event.call_id, call.status, None
    was_asked = before in ("awaiting approval", "approved", "edited")
    has_changed = _parsed(call.shown) != _parsed(event.checked)
    if call.shown is None:  # it was edited, or its tool does not say what it would get
        has_changed = event.arguments is not None
    if not (was_asked or before in ("new", "cleared")):
        how = f"{id!r} is screened again, though it is {before}"
    elif was_asked and has_changed and not (event.new_id and event.needs_approval):
        how = f"{id!r} has other arguments than its approver saw, and is not asked about again"
    elif before == "awaiting approval" and not event.needs_approval:
        how = f"{id!r} was awaiting approval, and is cleared without one"
    if not was_asked and (tool := config.tool(call.name)):
        timeout = tool.approval_timeout
        call.due_at = None if timeout is None else at + round(timeout * 1000)
    elif event.new_id:  # under a release that may have another timeout
        call.due_at = None
    call.status = "approved" if was_asked else "cleared"
    if event.needs_approval:
        call.status, call.asked_as = "awaiting approval", event.new_id or call.asked_as or id
    call.shown = event.checked
    return how


def _parsed(arguments: str | None) -> object:
    return parse(arguments) if arguments and is_object(arguments) else arguments


def _judge(call: _Screened, event: e.CallApproved | e.CallDenied, at: int) -> str | None:
    id, before = event.call_id, call.status
    if isinstance(event, e.CallDenied):
        call.status = "denied"
    elif event.arguments is not None:
        call.status, call.shown = "edited", None  # so it has to be checked again
    else:
        call.status = "approved"
    if before != "awaiting approval":
        return f"{id!r} gets a verdict, though it is {before}"
    if id != call.asked_as:
        return f"{id!r} gets a verdict, though approval is now asked as {call.asked_as!r}"
    if call.status != "denied" and call.due_at is not None and at > call.due_at:
        return f"{id!r} is approved {at - call.due_at} ms too late"
    return None


def _start(call: _Screened, id: str, config: Config) -> str | None:
    status, call.status = call.status, "started"
    if status == "new" and not (config.program and call.name in WAITS):
        tool = config.tool(call.name)
        needs_screening = (tool and tool.guarded) or "call" in config.guards
        status = "not screened" if needs_screening else "cleared"
    is_allowed = status in ("new", "cleared", "approved", "started")
    return None if is_allowed else f"{id!r} starts, though it is {status}"


# Promises 5, 8 and 6: one driver at a time, one agent, and a log that reads back.


def _one_driver_at_a_time(events: Iterable[e.Event]) -> Iterator[Breach]:
    epoch = 0
    for seq, event in enumerate(events, 1):
        if isinstance(event, e.DriverStarted):
            epoch = seq
        elif event.epoch not in (0, epoch):
            yield event, f"the driver of event {event.epoch} wrote after that of event {epoch}"


def _one_agent_answers(events: Iterable[e.Event]) -> Iterator[Breach]:
    """Its owner, or one that the owner may transfer to. Only the application hands a log over."""
    owner, team = None, set[str]()  # older releases did not write the owner down
    for event in events:
        match event:
            case e.Transferred(agent, owner=heir) if owner and (heir or agent not in team):
                if event.epoch:
                    yield event, f"a driver hands the conversation to {agent!r}"
                owner, team = heir or agent, {agent}
            case e.Opened(owner=str(named)) if named != owners.NO_WORKER:
                owner, team = named, {owners.name_of(named)}
            case e.Configured(config, owner=named) if owner or named:
                if owner is None:
                    owner, team = named, {config.name}
                if named not in (None, owner) or config.name not in team:
                    yield event, f"{named or config.name!r} answers in a log of {owner!r}"
                team.update(config.team)


def _reads_back(events: Iterable[e.Event]) -> Iterator[Breach]:
    ids: set[str] = set()
    for event in events:
        if event.id and event.id in ids:
            yield event, "it was appended twice"
        ids.add(event.id)
        try:
            survives = decode_event(encode_event(event)) == Success(event)
        except (TypeError, ValueError):
            survives = False
        if not survives:
            yield event, "it does not read back as it was written"
