"""What a person who is watching a turn is told: progress, and text that stays true to the log."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from attrs import evolve, field, frozen

from ..machine import tree
from ..machine.decider import decide
from ..machine.policy.answers import next_attempt
from ..machine.state import State
from ..values import events as e
from ..values.commands import CallModel
from ..values.exchange import Delta
from ..values.frozen import copy_with
from ..values.messages import Message, ToolCall
from .replies import is_answering
from .said import sent_back

ProgressType = Literal["thinking", "tool_execution", "tool_result", "complete", "info", "error"]

_RESET = Delta("reset")


@frozen(slots=False)
class Progress:
    type: ProgressType
    message: str
    timestamp: int  # UTC milliseconds
    metadata: Mapping[str, Any] = field(factory=dict, hash=False)


def thinking(now: int) -> Progress:
    return Progress("thinking", "Thinking", now)


def of_running_tool(call: ToolCall, text: str, now: int) -> Progress:
    return Progress("info", text, now, _about(call) | {"from_tool": True})


def shown(before: State, logged: e.Event, after: State) -> Progress | Delta | None:
    """What a watcher of the root is shown, for an event at any depth."""
    path, event = tree.unnest(logged)
    event = copy_with(event, at=logged.at) if path else event
    if sent_back(before, logged):
        return _RESET
    if isinstance(event, e.Answered) and not path:
        return Delta("text", event.text)
    old, new = tree.at_path(before, path), tree.at_path(after, path)
    progress = progress_of(old, event, new) if old and new else None
    return progress and from_child(before, path, progress)


def from_child(root: State, path: tree.Path, progress: Progress) -> Progress | None:
    """A child's progress as its root shows it. That of a summary or the distiller is not shown."""
    if not path:
        return progress
    child, calls = tree.at_path(root, path), [e.served_call(name) for name in path]
    if child is None or None in calls:
        return None
    # The root's turn is neither complete nor failed when a subagent's is.
    kind = "info" if progress.type in ("complete", "error") else progress.type
    metadata = {"subagent": child.config.name, "parent_call_id": calls[-1], **progress.metadata}
    return evolve(progress, type=kind, metadata=metadata)


def progress_of(before: State, event: e.Event, after: State) -> Progress | None:
    def about_call(kind: ProgressType, id: str, text: str, **details: object) -> Progress:
        call = open_call(before, id)
        return Progress(kind, text.format(call.name), event.at, _about(call) | details)

    match event:
        case e.ToolStarted(id):
            return about_call("tool_execution", id, "Running {}")
        case e.ToolFinished(result):
            text = "{} failed" if result.is_error else "{} finished"
            details = {"result": result.content, "is_error": result.is_error}
            return about_call("tool_result", result.call_id, text, **details)
        case e.CallScreened(id, needs_approval=True):
            return about_call("info", id, "{} needs approval")
        case e.CallDeferred(id):
            return about_call("info", id, "{} is waiting for its result")
        case e.CallBackgrounded(result):
            return about_call("info", result.call_id, "{} goes on in the background")
        case e.ModelFailed(fault) if after.turn is not None:
            retry = next_attempt(after.config, after.turn.step, fault)
            if retry is None:
                return None
            plan = f"Trying {after.config.models[retry.model]} in {retry.delay_ms / 1000:.1f} s"
            cause = {"kind": fault.problem.kind, "delay_ms": retry.delay_ms}
            return Progress("info", f"{plan}, after: {fault.problem.message}", event.at, cause)
        case e.TurnEnded(problem=None):
            return Progress("complete", "Response ready", event.at, {"turn": event.turn})
        case e.TurnEnded(turn, problem) if problem is not None:
            return Progress(
                "error", problem.message, event.at, {"turn": turn, "kind": problem.kind}
            )
        case e.ProgramFailed(problem):
            return Progress("error", problem.message, event.at, {"kind": problem.kind})
        case e.Summarized():
            count = event.upto - before.history.evicted
            return Progress("info", f"Summarised {count} earlier messages", event.at)
        case e.SummaryFailed(problem):
            return Progress("info", f"The summary failed: {problem.message}", event.at)
        case e.ResultsShortened():
            text = "Cut a long result to fit" if event.chars else "Cleared older results"
            return Progress("info", text, event.at)
        case e.Distilled(problem=problem) if problem is not None:
            return Progress("info", f"Distilling facts failed: {problem.message}", event.at)
        case e.Transferred(agent):
            return Progress("info", f"Transferred to {agent}", event.at, {"agent": agent})
        case _:
            return None


def open_call(state: State, call_id: str) -> ToolCall:
    """The call that an accepted event names."""
    if (call := tree.own_call(state, call_id)) is None:
        raise KeyError(call_id)
    return call.request


def call_id_of(event: e.Event) -> str:
    """Of the call that the event is about; empty if there is none."""
    if isinstance(event, e.ToolFinished | e.CallResolved | e.CallBackgrounded):
        return event.result.call_id
    return getattr(event, "call_id", None) or ""


def added_messages(before: State, after: State) -> tuple[Message, ...]:
    """The messages that one event put at the end of the history."""
    is_restarted = before.setup.restarted_seq != after.setup.restarted_seq
    start, stop = 0 if is_restarted else before.history.length, after.history.length
    return after.history.between(start, stop) if stop > start else ()


def _about(call: ToolCall) -> dict[str, Any]:
    return {"tool_name": call.name, "call_id": call.id, "arguments": call.arguments}


def as_logged(before: State, event: e.Event, after: State, seq: int) -> Iterator[Progress]:
    """What the driver tells a local stream, as far as the log shows it."""
    if is_answering(before, seq) and isinstance(item := shown(before, event, after), Progress):
        yield item
    command = decide(after)
    if is_answering(after, seq) and isinstance(command, CallModel) and command != decide(before):
        yield thinking(event.at)


def ends_attempt(event: e.Event) -> bool:
    """Whether no model call of the root that began before this event can still be answered."""
    return isinstance(event, e.ModelCalled | e.TurnEnded | e.DriverStarted)


class ShownText(NamedTuple):
    """What a watcher has been shown of the latest model call."""

    text: str | None = None  # of the attempt in flight; None until any piece has been shown
    is_answer: bool = False  # the call is over, and gave an answer that may yet be sent back

    def plus(self, piece: Delta) -> "ShownText":
        if piece.type == "reset":
            return ShownText()
        return ShownText((self.text or "") + (piece.text if piece.type == "text" else ""))

    def before(self, event: e.Event) -> tuple["ShownText", list[Delta]]:
        """The deltas that must come before this event, and what has been shown after it."""
        match event:
            case e.ModelReplied(message, stop):
                is_answer = stop == "complete" and not message.tool_calls
                return ShownText(is_answer=is_answer), self._completed(message.text)
            case e.Answered(text):
                return ShownText(is_answer=True), self._completed(text)
            case e.Nudged() if self.is_answer:
                return ShownText(), [_RESET]
            case _ if ends_attempt(event):
                is_answer = self.is_answer and isinstance(event, e.DriverStarted)
                return ShownText(is_answer=is_answer), [] if self.text is None else [_RESET]
            case _:
                return self, []

    def _completed(self, whole: str) -> list[Delta]:
        shown = self.text or ""
        if not whole.startswith(shown):
            return [_RESET, *ShownText()._completed(whole)]
        return [Delta("text", whole[len(shown) :])] if whole != shown else []
