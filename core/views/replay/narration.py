"""A log in words, for people: what each event says, and what `decide` makes of it."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, assert_never

from turnfold.core.machine.groups import events as g
from turnfold.core.machine.tree import own_call
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Usage
from turnfold.core.values.messages import (
    Document,
    Image,
    Message,
    Opaque,
    Part,
    Text,
    ToolCall,
    ToolResult,
    Transfer,
)

from ..progress import added_messages
from .moments import Moment

Tone = Literal["user", "model", "tool", "wait", "bad", "plain"]


class Entry(NamedTuple):
    """One item of a readable transcript. A `note` is about the conversation, and not part of it."""

    seq: int
    tone: Tone
    style: Literal["prose", "data", "note"]
    label: str
    text: str = ""
    images: tuple[Image, ...] = ()


def entries(moment: Moment) -> Iterator[Entry]:
    """What this moment adds to the transcript."""
    seq, event, before, state = moment.seq, moment.event, moment.before, moment.state
    match event:
        case _ if moment.path and e.served_call(moment.path[-1]) is None:
            return  # a summary or the distiller at work; what it comes to is shown
        case e.Configured(config) if config.instructions != before.config.instructions:
            if moment.group is None:  # a group would repeat them before each speech
                yield Entry(seq, "plain", "prose", "instructions", config.instructions)
        case e.Imported() if moment.group is None:
            if before.history.length:
                yield Entry(seq, "plain", "note", "imported", "what follows replaces the history")
            if event.system:
                yield Entry(seq, "plain", "prose", "instructions", event.system)
            yield from _said(seq, event.messages, "assistant")
        case e.TurnStarted() | e.Steered():
            yield from _said(seq, added_messages(before, state), "user")
        case e.ModelReplied():
            yield from _said(seq, [event.message], state.config.name)
        case e.ToolFinished(result):
            yield _result(seq, result, _name_of(moment, result.call_id))
        case g.LineAdded():
            yield Entry(seq, "user", "prose", event.speaker, event.text)
        case g.EpisodeStarted():
            prompt = "[the transcript above]".join(event.prompt)
            yield Entry(seq, "user", "prose", f"to {event.speaker}", prompt)
        case e.Summarized():
            yield Entry(seq, "plain", "prose", "summary", event.text)
        case _ if isinstance(event, _NOTED) or tone_of(event) in ("wait", "bad"):
            label = event.type.removeprefix("group_").replace("_", " ")
            yield Entry(seq, tone_of(event), "note", label, gist(moment))


_NOTED = (
    *(e.Nudged, e.Withdrawn, e.Transferred, e.Resumed, e.Forked, e.Reset, e.Ended),
    *(g.TopicSet, g.GroupSummarized, g.GroupReset),
)


def _said(seq: int, messages: Iterable[Message], speaker: str) -> Iterator[Entry]:
    for message in messages:
        if result := message.tool_result:
            yield _result(seq, result, result.call_id)
            continue
        parts = [part for part in message.parts if not isinstance(part, ToolCall)]
        text, images = words(parts), _images(parts)
        if message.role in ("assistant", "tool_call"):
            if text or not message.tool_calls:
                yield Entry(seq, "model", "prose", speaker, text, images)
        else:
            tone: Tone = "user" if message.role == "user" else "plain"
            yield Entry(seq, tone, "prose", message.role, text, images)
        for call in message.tool_calls:
            yield Entry(seq, "model", "data", f"{speaker} calls {call.name}", call.arguments_json)


def _result(seq: int, result: ToolResult, name: str) -> Entry:
    text, images = words([result, *result.attachments]), _images(result.attachments)
    if result.is_error:
        return Entry(seq, "bad", "data", f"error from {name}", text, images)
    return Entry(seq, "tool", "data", f"result of {name}", text, images)


def _images(parts: Iterable[Part]) -> tuple[Image, ...]:
    return tuple(part for part in parts if isinstance(part, Image))


def words(parts: Iterable[Part]) -> str:
    return "\n".join(filter(None, map(_word, parts)))


def _word(part: Part) -> str:
    match part:
        case Text():
            return part.text
        case ToolCall():
            return f"{part.name}()"
        case ToolResult():
            return part.content
        case Image():
            return f"[image: {part.url or part.media_type}]"
        case Document():
            return f"[document: {part.name or part.url or part.media_type}]"
        case Transfer():
            return f"from {part.from_agent} to {part.to_agent}"
        case Opaque():
            return f"[{part.origin}'s own part, such as thinking]"
        case _:
            assert_never(part)


def _name_of(moment: Moment, call_id: str) -> str:
    call = own_call(moment.before, call_id)
    return call.request.name if call else call_id


def tone_of(event: e.Event) -> Tone:
    match event:
        case e.ModelFailed() | e.SummaryFailed() | e.CallDenied():
            return "bad"
        case e.TurnEnded() | e.Distilled() if event.problem:
            return "bad"
        case e.AnswerChecked() if event.error is not None:
            return "bad"
        case e.ToolFinished() if event.result.is_error:
            return "bad"
        case e.CallScreened(needs_approval=True) | e.CallApproved() | e.Paused():
            return "wait"
        case e.InputQueued() | g.LineAdded() | g.EpisodeStarted():
            return "user"
        case e.ModelReplied():
            return "model"
        case e.ToolStarted() | e.ToolFinished():
            return "tool"
        case _:
            return "plain"


def gist(moment: Moment) -> str:
    """What an event says beyond its type."""
    match event := moment.event:
        case e.InputQueued() | e.ModelReplied():
            return words(part for part in event.message.parts if not isinstance(part, Opaque))
        case e.ModelFailed():
            return event.fault.problem.message
        case e.CallScreened():
            needs = "needs approval" if event.needs_approval else "may run"
            return f"{_name_of(moment, event.call_id)} {needs}"
        case e.CallDenied() if event.reason:
            return f"{_name_of(moment, event.call_id)}: {event.reason}"
        case e.ToolStarted() | e.CallApproved() | e.CallDenied():
            return _name_of(moment, event.call_id)
        case e.ToolFinished():
            return _name_of(moment, event.result.call_id)
        case e.TurnEnded() | e.SummaryFailed() | e.Distilled() if event.problem:
            return str(event.problem)
        case e.AnswerChecked():
            return event.error or "valid"
        case e.Configured():
            return event.config.name
        case e.ValueSet():
            return f"{event.key} = {event.json}"
        case e.HistoryModeSet():
            return event.history_mode.mode
        case e.Withdrawn():
            return f"the history from message {event.start + 1} on is no longer sent"
        case e.Imported():
            return counted(len(event.messages), "message")
        case e.Transferred():
            return f"to {event.agent}"
        case e.Forked():
            return f"from {event.parent}"
        case e.Nudged() | e.Summarized() | g.LineAdded():
            return event.text
        case g.GroupSummarized():
            return f"the summary now stands for {counted(event.upto, 'line')}"
        case g.TopicSet():
            return event.topic
        case g.EpisodeStarted():
            return event.speaker
        case _:
            return ""


def meaning(command: c.Command) -> str:
    match command:
        case c.AwaitUser():
            return "wait for the user"
        case c.AwaitApproval(calls):
            return f"wait for approval of {_names(calls)}"
        case c.AwaitResults(calls):
            return f"wait for the result of {_names(calls)}"
        case c.Delegate(call):
            return f"start the subagent {call.name}"
        case c.GuardInput():
            return "ask the guards about a message"
        case c.GuardResult(call):
            return f"ask the guards about the result of {call.name}"
        case c.AwaitTools():
            return "wait for the running tools"
        case c.Stop(reason):
            return f"nothing: it is {reason}"
        case c.Record(events) | c.StartTurn(events):
            return f"append {', '.join(event.type for event in events)}"
        case c.Configure(agent):
            return f"hand over to {agent}"
        case c.CallModel(model, delay_ms):
            which = f"fallback model {model}" if model else "the model"
            return f"call {which} in {delay_ms} ms" if delay_ms else f"call {which}"
        case c.ScreenCall(call):
            return f"ask whether {call.name} needs approval"
        case c.RunTools(calls):
            return f"run {_names(calls)}"
        case c.CheckAnswer():
            return "check the answer against the output type"
        case c.Summarize(upto):
            return f"summarise the first {counted(upto, 'message')}"
        case c.Distill():
            return "put facts in memory"
        case _:
            assert_never(command)


def _names(calls: Iterable[ToolCall]) -> str:
    return ", ".join(call.name for call in calls)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def usage_of(moment: Moment) -> Usage:
    """The tokens so far, as the conversation or the group counts them."""
    return moment.root.analytics.usage if moment.group is None else moment.group.usage
