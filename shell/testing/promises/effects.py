"""Promise 3: no side effect is repeated, by the conversation's agent or by any subagent."""

from collections.abc import Iterable, Iterator

from attrs import define, evolve, field

from turnfold.core.machine import tree
from turnfold.core.values import events as e
from turnfold.core.values.config import Config, ToolSpec
from turnfold.core.values.messages import ToolCall, ToolResult

from .steps import Breach, with_configs

_MAX_ATTEMPTS = 3


@define
class _Open:
    call: ToolCall
    tool: ToolSpec | None
    starts: list[int] = field(factory=list)  # the driver of each attempt
    is_deferred: bool = False


class _Books:
    def __init__(self) -> None:
        self.drivers = 0
        self.calls: dict[str, _Open] = {}
        self.asked_as: dict[str, str] = {}  # the call that each new approval id stands for
        self.in_doubt: list[ToolCall] = []  # in the latest turn
        self.is_in_turn = False
        self.background: dict[str, list[ToolCall]] = {}  # each one's doubts, until a turn hears
        self.notices: dict[str, bool] = {}  # those in the inbox, and whether each steers

    def note(self, path: tree.Path, event: e.Event, config: Config) -> Iterator[str]:
        match event:
            case e.ModelReplied(message):
                for call in message.tool_calls:
                    self.calls[call.id] = _Open(call, config.tool(call.name))
            case e.CallScreened(id) | e.CallApproved(id) if id := self.asked_as.get(id, id):
                if isinstance(event, e.CallScreened) and event.new_id:
                    self.asked_as[event.new_id] = id
                if event.arguments is not None and id in self.calls:
                    self.calls[id].call = evolve(self.calls[id].call, arguments=event.arguments)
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

    def _follow_turns(self, event: e.Event) -> Iterator[str]:
        match event:
            case e.DriverStarted():
                self.drivers += 1
            case e.InputQueued(call_id=str(id)):
                if id in self.notices or id in self.calls or id not in self.background:
                    yield f"{id!r} has had its notice, or has not ended in the background"
                self.notices[id] = event.steers
            case e.TurnStarted() | e.Steered():
                if is_new := isinstance(event, e.TurnStarted):
                    self.in_doubt, self.is_in_turn = list(event.uncertain), True
                for id in [id for id, steers in self.notices.items() if steers or is_new]:
                    del self.notices[id]
                    self.in_doubt += self.background.pop(id, ())
            case e.TurnEnded() | e.Resumed(reopens=True):
                self.is_in_turn = isinstance(event, e.Resumed)
            case e.Reset() | e.Ended() | e.Forked():
                self.background, self.notices = {}, {}

    def _send_to_background(self, sent: _Open, config: Config) -> Iterator[str]:
        call, sent.tool = sent.call, config.tool(sent.call.name)
        if any(_is_same(call, self.calls[id].call) for id in self.background if id in self.calls):
            yield f"{call.id!r} repeats a call that is under way"
        yield from self._check_doubts(call)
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
        elif not earlier and not is_background:
            yield from self._check_doubts(call)
        earlier.append(self.drivers)

    def _check_doubts(self, call: ToolCall) -> Iterator[str]:
        doubts = [it for each in self.background.values() for it in each]
        if any(_is_same(call, it) for it in (*doubts, *self.in_doubt * self.is_in_turn)):
            yield f"{call.id!r} repeats a call whose outcome is unknown"

    def _finish(self, path: tree.Path, event: e.ToolFinished) -> Iterator[str]:
        ended = self.calls.pop(id := event.result.call_id)
        if bool(ended.starts) == (event.outcome == "not_run"):
            fact = "started" if ended.starts else "never started"
            yield f"{id!r} {fact}, and its outcome is given as {event.outcome!r}"
        if event.outcome == "unknown":
            owner = (e.served_call(path[0]) if path else None) or id
            self.background.get(owner, self.in_doubt).append(ended.call)


def effects_happen_once(events: Iterable[e.Event]) -> Iterator[Breach]:
    books = _Books()
    for logged, path, event, config in with_configs(events):
        yield from ((logged, how) for how in books.note(path, event, config))


def _is_same(call: ToolCall, other: ToolCall) -> bool:
    return call.name == other.name and call.arguments == other.arguments
