"""A log in words, for people: its events, messages, commands, counts, times and costs."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Literal, assert_never

from ...groups import events as g
from ...machine import tree
from ...machine.state import Call
from ...values import commands as c
from ...values import events as e
from ...values.exchange import Usage
from ...values.jsontext import dump, parse
from ...values.messages import Document, Image, Opaque, Part, Text, ToolCall, ToolResult, Transfer
from ...values.results import duration
from ..progress import call_id_of
from .moments import Moment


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
        case c.AwaitRetry():
            return "wait for the provider to come back"
        case c.LoadHistory():
            return "load the whole history"
        case c.GuardInput() | c.GuardAdded():
            return "ask the guards about a message"
        case c.GuardResult(call):
            return f"ask the guards about the result of {call.name}"
        case c.AwaitTools():
            return "wait for the running tools"
        case c.Stop(reason):
            return f"nothing: it {'has' if reason == 'failed' else 'is'} {reason}"
        case c.Record(events) | c.StartTurn(events):
            return f"append {', '.join(event.type for event in events)}"
        case c.Configure(agent):
            return f"hand over to {agent}"
        case c.CallModel(model, delay_ms):
            which = f"fallback model {model}" if model else "the model"
            return f"call {which} in {delay_ms} ms" if delay_ms else f"call {which}"
        case c.StepProgram():
            return "run the program"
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


def brief(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[:chars]}…"


def dollars(cost: Decimal) -> str:
    """One call may cost a fraction of a cent, which must not read as nothing."""
    places = min(max(2 - cost.adjusted(), 2), 6) if cost else 2
    whole, _, fraction = f"{cost:,.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


# One event in a few words, and in a tone that a page or a terminal turns into a colour.


Tone = Literal["user", "model", "tool", "wait", "bad", "plain"]


def call_of(moment: Moment) -> Call | None:
    """The call that the event is about, as it was before."""
    return tree.own_call(moment.before, call_id_of(moment.event))


def cut_off(moment: Moment) -> list[Call]:
    """The tools that were running, at any depth, when their process stopped."""
    states = tree.walk(moment.before) if isinstance(moment.event, e.DriverStarted) else ()
    return [call for _, it in states for call in it.own_calls() if call.is_running_tool]


def verdict_of(event: e.Event) -> e.Guarded | None:
    """The guards' verdict, unless they let it pass."""
    guarded: e.Guarded | None = getattr(event, "guarded", None)
    return guarded if guarded and guarded.action != "passed" else None


def tone_of(event: e.Event) -> Tone:
    match event:
        case _ if (verdict := verdict_of(event)) and verdict.action == "blocked":
            return "bad"
        case e.ModelFailed() | e.SummaryFailed() | e.CallDenied() | e.ProgramFailed():
            return "bad"
        case e.TurnEnded() | e.Distilled() if event.problem:
            return "bad"
        case e.AnswerChecked() if event.error is not None:
            return "bad"
        case e.ToolFinished() if event.result.is_error:
            return "bad"
        case e.CallScreened(needs_approval=True) | e.CallApproved() | e.Paused():
            return "wait"
        case e.TurnPostponed() | e.Signalled():
            return "wait"
        case e.CallDeferred() | e.CallResolved() | e.CallBackgrounded() | e.InputScheduled():
            return "wait"
        case e.InputQueued() | e.MessageAdded() | g.LineAdded() | g.EpisodeStarted():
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
        case e.CallEvent() if call := call_of(moment):
            return _of_call(event, call)
        case e.InputQueued() | e.MessageAdded() | e.ModelReplied():
            return words(part for part in event.message.parts if not isinstance(part, Opaque))
        case e.InputScheduled():
            when = f"in {duration(event.due_at - event.at)}" if event.due_at > event.at else "now"
            return f"due {when}: {words(event.message.parts)}"
        case e.InputGuarded():
            return ": ".join(filter(None, (event.guarded.action, event.guarded.reason)))
        case e.ModelFailed():
            return event.fault.problem.message
        case e.TurnPostponed():
            return f"tries again in {duration(max(event.due_at - event.at, 0))}: {event.problem}"
        case e.ProgramFailed():
            return str(event.problem)
        case e.ProgramRan() if event.unasked:
            return f"it does not ask for {', '.join(event.unasked)}"
        case e.Signalled():
            return f"{event.name}: {event.text}"
        case e.Rewound():
            return f"the message from event {event.queued} is taken back, with all that followed"
        case e.Unqueued():
            return f"what was queued at event {', '.join(map(str, event.inputs))} is taken back"
        case e.LeftOut():
            return f"tries again without the {event.what.replace('_', ' ')}"
        case e.ReplyDiscarded():
            return f"{event.model} replied after the turn was cancelled"
        case e.TurnEnded() | e.SummaryFailed() | e.Distilled() if event.problem:
            return str(event.problem)
        case e.DriverStarted() if calls := cut_off(moment):
            return f"the process stopped while it ran {', '.join(it.request.name for it in calls)}"
        case e.AnswerChecked():
            return event.error or "valid"
        case e.Nudged() | e.Summarized() | e.Answered() | g.LineAdded():
            return event.text
        case g.GroupSummarized():
            return f"the summary now stands for {counted(event.upto, 'line')}"
        case g.TopicSet():
            return event.topic
        case g.EpisodeStarted():
            return event.speaker
        case _:
            return _of_setup(event)


def _of_call(event: e.CallEvent, call: Call) -> str:
    name = call.request.name
    match event:
        case e.CallScreened(needs_approval=True, new_id=str(id)):
            return f"{name} needs approval again, as {id}"
        case e.CallScreened():
            return f"{name} {'needs approval' if event.needs_approval else 'may run'}"
        case e.CallApproved(arguments=str(edited)):
            return ", ".join([name, *_changes(call.request.checked_arguments, parse(edited))])
        case e.CallDenied() if event.reason:
            return f"{name}: {event.reason}"
        case e.ToolStarted() if call.attempts:
            return f"{name}, attempt {call.attempts + 1}"
        case e.CallDeferred(timeout_ms=int(ms)):
            return f"{name} waits up to {duration(ms)} for its result"
        case e.CallDeferred():
            return f"{name} waits for its result"
        case e.CallResolved(expired=True):
            return f"{name} has waited its time"
        case e.CallResolved() if event.signal:
            return f"{name} takes the signal from event {event.signal}"
        case e.ToolFinished(credit=str(id)):
            return f"{name} did not run, and got the result of {id}"
        case e.CallResolved():
            return f"{name} got its result from outside"
        case e.CallBackgrounded():
            return f"{name} goes on in the background"
        case e.ToolFinished(outcome="unknown"):
            return f"{name}, outcome unknown"
        case _:
            return name


def _changes(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    for name in {**old, **new}:
        was, now = (dump(it[name]) if name in it else "nothing" for it in (old, new))
        if was != now:
            yield f"{name} {was}, changed to {now}"


def _of_setup(event: e.Event) -> str:
    """Events that change what the model will be sent, or who it will be."""
    match event:
        case e.Configured() | e.ChildStarted():
            return event.config.name
        case e.Prepared():
            tools = f"without {', '.join(event.disabled)}" if event.disabled else "with every tool"
            return tools if event.instructions is None else f"new instructions, {tools}"
        case e.ToolsFound():
            return ", ".join(event.names)
        case e.ResultsShortened():
            how = f"cut to {counted(event.chars, 'character')}" if event.chars else "cleared"
            return f"in requests, results in messages {event.start + 1} to {event.upto} are {how}"
        case e.Withdrawn():
            end = "on" if event.stop is None else f"to {event.stop}"
            return f"the history from message {event.start + 1} {end} is no longer sent"
        case e.ValueSet():
            return f"{event.key} = {event.json}"
        case e.HistoryModeSet():
            return event.history_mode.mode
        case e.Unscheduled():
            return event.key
        case e.Imported():
            return counted(len(event.messages), "message")
        case e.Transferred():
            return f"to {event.agent}"
        case e.Forked():
            return f"from {event.parent}"
        case _:
            return ""
