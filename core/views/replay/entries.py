"""The items of a readable transcript, and those that one event gives."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Literal, NamedTuple

from turnfold.core.machine import tree
from turnfold.core.machine.groups import events as g
from turnfold.core.values import events as e
from turnfold.core.values.messages import Image, Message, Part, ToolCall, ToolResult, is_from_model

from .gists import Tone, call_of, cut_off, gist, tone_of, verdict_of
from .moments import Moment
from .narration import words


class Entry(NamedTuple):
    """One item of a readable transcript. A `note` is about the conversation, and not part of it."""

    seq: int
    tone: Tone
    style: Literal["prose", "data", "note"]
    label: str
    text: str = ""
    images: tuple[Image, ...] = ()
    about: str = ""  # which call it is, and who decided on it
    needs_about: bool = False  # without that, it could be taken for another call's
    cost: Decimal | None = None
    path: tree.Path = ()  # of the subagent whose step it is
    arrived: int = 0  # the `seq` at which a message was queued, if a turn took it at once


_NOTED = (
    *(e.Nudged, e.Withdrawn, e.Transferred, e.Resumed, e.Forked, e.Reset, e.Ended),
    *(e.Unscheduled, e.ToolsFound, e.ResultsShortened, e.ReplyDiscarded),
    *(g.TopicSet, g.GroupSummarized, g.GroupReset),
)
_SOURCES = {"app": "notice", "loop": "nudge"}


def entries(moment: Moment) -> Iterator[Entry]:
    """What an event says by itself. Queued messages take two events, and are not here."""
    seq, event, before, state = moment.seq, moment.event, moment.before, moment.state
    if verdict := verdict_of(event):
        yield _guard(moment, verdict)
    match event:
        case e.Configured(config) if config.instructions != before.config.instructions:
            if moment.group is None:  # a group would repeat them before each speech
                yield Entry(seq, "plain", "prose", "instructions", config.instructions)
        case e.Prepared():
            if event.instructions is not None:
                yield Entry(seq, "plain", "prose", "prepared instructions", event.instructions)
            if event.disabled != before.setup.disabled_tools:
                yield Entry(seq, "plain", "note", "disabled", ", ".join(event.disabled) or "none")
        case e.Imported() if moment.group is None:
            if before.history.length:
                yield Entry(seq, "plain", "note", "imported", "what follows replaces the history")
            if event.system:
                yield Entry(seq, "plain", "prose", "instructions", event.system)
            yield from said(seq, event.messages, "assistant")
        case e.InputGuarded(message=Message() as message):
            yield from (it._replace(label="in its place") for it in said(seq, [message]))
        case e.MessageAdded():
            added = f"added by {event.author}" if event.author else "added"
            for entry in said(seq, [event.message]):
                yield entry._replace(label=f"{entry.label}, {added}")
        case e.ModelReplied():
            yield from said(seq, [event.message], state.config.name)
        case e.Answered():
            yield Entry(seq, "model", "prose", "answer", event.text)
        case e.ToolFinished() if call := call_of(moment):
            entry = _result(seq, event.result, call.request.name)
            is_unknown = event.outcome == "unknown"
            yield (
                entry._replace(label=f"outcome unknown of {call.request.name}")
                if is_unknown
                else entry
            )
        case e.ToolStarted() if (call := call_of(moment)) and call.attempts:
            yield Entry(seq, "wait", "note", "run again", gist(moment))
        case e.DriverStarted() if cut_off(moment):
            yield Entry(seq, "bad", "note", "crash", gist(moment))
        case e.ChildStarted():
            yield Entry(seq, "plain", "prose", f"to {event.config.name}", event.prompt)
        case g.LineAdded():
            yield Entry(seq, "user", "prose", event.speaker, event.text)
        case g.EpisodeStarted():
            prompt = "[the transcript above]".join(event.prompt)
            yield Entry(seq, "user", "prose", f"to {event.speaker}", prompt)
        case e.Summarized():
            yield Entry(seq, "plain", "prose", "summary", event.text)
        case e.InputGuarded() | e.CallScreened(needs_approval=False):
            pass  # the verdict says it all
        case _ if isinstance(event, _NOTED) or tone_of(event) in ("wait", "bad"):
            label = event.type.removeprefix("group_").replace("_", " ")
            yield Entry(seq, tone_of(event), "note", label, gist(moment))


def _guard(moment: Moment, verdict: e.Guarded) -> Entry:
    match moment.event:
        case e.CallScreened():
            what = "the arguments"
        case e.ToolFinished(outcome="not_run"):
            what = "the call"
        case e.ToolFinished() | e.CallResolved():
            what = "the result"
        case e.ModelReplied():
            what = "the reply"
        case _:
            what = "a message"
    tone: Tone = "bad" if verdict.action == "blocked" else "wait"
    return Entry(moment.seq, tone, "note", f"a guard {verdict.action} {what}", verdict.reason)


def said(seq: int, messages: Iterable[Message], speaker: str = "assistant") -> Iterator[Entry]:
    for message in messages:
        if result := message.tool_result:
            yield _result(seq, result, result.call_id)
            continue
        parts = [part for part in message.parts if not isinstance(part, ToolCall)]
        text, images, calls = words(parts), _images(parts), message.tool_calls
        if is_from_model(message):
            if text or not calls:
                yield Entry(seq, "model", "prose", speaker, text, images)
        else:
            label = _SOURCES.get(message.source or "", message.role)
            yield Entry(seq, "user" if label == "user" else "plain", "prose", label, text, images)
        for call in calls:
            entry = Entry(seq, "model", "data", f"{speaker} calls {call.name}", call.arguments_json)
            yield entry._replace(about=call.id, needs_about=len(calls) > 1)


def _result(seq: int, result: ToolResult, name: str) -> Entry:
    text, images = words([result, *result.attachments]), _images(result.attachments)
    if result.is_error:
        return Entry(seq, "bad", "data", f"error from {name}", text, images)
    return Entry(seq, "tool", "data", f"result of {name}", text, images)


def _images(parts: Iterable[Part]) -> tuple[Image, ...]:
    return tuple(part for part in parts if isinstance(part, Image))
