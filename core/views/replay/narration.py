"""A log's values in words, for people: messages, commands, counts, times and costs."""

from collections.abc import Iterable
from decimal import Decimal
from typing import assert_never

from turnfold.core.values import commands as c
from turnfold.core.values.exchange import Usage
from turnfold.core.values.messages import (
    Document,
    Image,
    Opaque,
    Part,
    Text,
    ToolCall,
    ToolResult,
    Transfer,
)

from .moments import Moment

_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1_000))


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


def brief(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[:chars]}…"


def dollars(cost: Decimal) -> str:
    """One call may cost a fraction of a cent, which must not read as nothing."""
    places = min(max(2 - cost.adjusted(), 2), 6) if cost else 2
    whole, _, fraction = f"{cost:,.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def duration(ms: int) -> str:
    for unit, size in _UNITS:
        if ms >= size:
            return f"{ms / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{ms} ms"
