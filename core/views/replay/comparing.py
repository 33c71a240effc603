"""A recorded agent beside today's: its config, and what only its own code can answer.

What differs only by a change in turnfold is made the same, so that an upgrade fails no replay.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple, assert_never

import msgspec
from attrs import evolve

from ...context.prompts import without_builtin
from ...context.request import system_prompt
from ...log.codec import to_data
from ...machine.state import State
from ...schema.subsets import with_items
from ...values import commands as c
from ...values import events as e
from ...values import results
from ...values.config import Config, GuardStage, ToolSpec
from ...values.frozen import copy_with
from ...values.jsontext import dump, parse
from ...values.messages import Message, ToolCall

Ignored = Sequence[re.Pattern[str]]  # parts of a text that are meant to vary


class Today(NamedTuple):
    """One of today's agents."""

    config: Config
    builtin_names: frozenset[str]  # of the tools that we wrote
    is_dynamic: bool  # it has functions that shape its requests
    history: int  # how many of its parent's messages a subagent is shown


class Divergence(NamedTuple):
    seq: int
    subject: str
    recorded: str
    today: str

    def __str__(self) -> str:
        heading = f"the replay diverges at event {self.seq}, in {self.subject}"
        return f"{heading}\n{diff(self.recorded, self.today)}"


def differing(seq: int, subject: str, recorded: str, today: str) -> Divergence | None:
    return None if recorded == today else Divergence(seq, subject, recorded, today)


def masked(text: str, ignored: Ignored) -> str:
    for pattern in ignored:
        text = pattern.sub("", text)
    return text


def as_run(agent: Today, recorded: Config) -> Config:
    """The replies are recorded, so the model is beside the point; and so are a caller's options.

    Guards and `validate_output` are asked by themselves: one that was added may change nothing.
    """
    today = agent.config
    own = [_tool_as_run(it, agent, recorded.tool(it.name)) for it in today.tools]
    clients = [it for it in recorded.tools if it.client and today.tool(it.name) is None]
    return evolve(
        today,
        name=recorded.name,
        models=recorded.models,
        tools=(*own, *clients),
        max_turns=recorded.max_turns,
        compaction=recorded.compaction,
        distill_every=recorded.distill_every,
        foreground_only=recorded.foreground_only,
        guards=recorded.guards,
        validates_output=recorded.validates_output,
    )


def _tool_as_run(today: ToolSpec, agent: Today, recorded: ToolSpec | None) -> ToolSpec:
    if recorded is None:
        return today
    if today.name in agent.builtin_names:  # all but its approval rule is ours
        return evolve(recorded, guarded=today.guarded)
    if recorded.subagent is None:  # release 0.1.0 ran a subagent as any other tool
        return evolve(today, subagent=None)
    return today


def with_config(state: State, config: Config) -> State:
    return copy_with(state, setup=copy_with(state.setup, config=config))


def output_type(config: Config) -> str:
    if config.output_schema is None:
        return "text"
    return "native\n" * config.native_output + laid_out(_schema(config.output_schema))


def instructions(state: State, ignored: Ignored) -> str:
    """The system prompt, less what we add for tools and for the output type."""
    config = state.config
    own = evolve(config, instructions=without_builtin(config.instructions), output_schema=None)
    return masked(system_prompt(with_config(state, own)), ignored)


def tools(config: Config, ignored: Ignored) -> str:
    return "\n".join(
        f"{tool.name} | {line}"  # so that every line of a diff says whose it is
        for tool in config.tools
        if not tool.client
        for line in _lines(tool, ignored)
    )


def _lines(tool: ToolSpec, ignored: Ignored) -> Iterator[str]:
    yield from masked(tool.description, ignored).split("\n")
    yield f"repeatable: {tool.repeatable}"
    yield f"may need approval: {tool.guarded}"
    options = {
        "transfers to": tool.transfer_to,
        "approval timeout": tool.approval_timeout and f"{tool.approval_timeout:g} s",
        "background": tool.background,
        "exclusive": tool.exclusive,
        "searchable": tool.searchable,
        "final": tool.final,
        "asks for its approvals": tool.subagent and tool.subagent.asks,
    }
    yield from (f"{name}: {value}" for name, value in options.items() if value)
    yield from masked(laid_out(_schema(tool.schema)), ignored).split("\n")


def _schema(text: str) -> str:
    """As we write it today: every array has `items`. Where `required` stands does not count."""
    schema: dict[str, Any] = with_items(parse(text))
    required = schema.pop("required", None)
    return dump(_items_last(schema | {"required": required} if required else schema))


def _items_last(value: Any) -> Any:
    """An `items` that was added stands elsewhere among the keys than one that was written."""
    if isinstance(value, list):
        return [_items_last(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {key: _items_last(value[key]) for key in sorted(value, key=lambda it: it == "items")}


# What only an agent's own code can answer, and whether today's answer is the recorded one.


# Which agent: its name, and for a subagent each tool and agent on the way down to it.
Lineage = tuple[str, ...]

_INVALID = ("Invalid arguments", "The arguments are not a valid JSON object")


class Recheck(NamedTuple):
    """Perform `command` in `state`, and give the event that comes of it to `compare`."""

    seq: int
    lineage: Lineage
    root: State
    state: State
    command: c.ScreenCall | c.CheckAnswer | c.RunTools
    recorded: e.Event

    def compare(self, today: e.Event, ignored: Ignored) -> Divergence | None:
        match self.command:
            case c.ScreenCall(call):
                subject = f"the screening of {call.name}({call.arguments_json})"
            case c.RunTools(calls):
                subject = f"the result of {calls[0].name}({calls[0].arguments_json})"
            case c.CheckAnswer():
                subject = "the check of the answer"
            case _:
                assert_never(self.command)
        # Without a validator, a complaint is in our words.
        quotes = self.state.config.validates_output
        outcomes = (_outcome(it, ignored, quotes) for it in (self.recorded, today))
        return differing(self.seq, results.shorten(subject, 200), *outcomes)


class Prepare(NamedTuple):
    """Ask the agent's functions what the request from `state` is to hold."""

    seq: int
    lineage: Lineage
    root: State
    state: State
    recorded: State

    def compare(self, today: e.Event, ignored: Ignored) -> Divergence | None:
        """`today` is `Prepared` if they would change `state`, and `TurnEnded` if one fails."""
        old, setup = self.recorded, self.state.setup
        if isinstance(today, e.Prepared):
            text = setup.instructions if today.instructions is None else today.instructions
            setup = copy_with(setup, instructions=text, disabled_tools=today.disabled)
        now = instructions(copy_with(self.state, setup=setup), ignored)
        if isinstance(today, e.TurnEnded):
            now = str(today.problem)
        disabled = (
            "\n".join(f"{name} is not enabled" for name in it.disabled_tools)
            for it in (old.setup, setup)
        )
        changed = differing(self.seq, "the instructions", instructions(old, ignored), now)
        return changed or differing(self.seq, "the tools", *disabled)


class Reguard(NamedTuple):
    """Put to today's guards what the log holds just as it was. They must let it pass."""

    seq: int
    lineage: Lineage
    root: State
    stage: GuardStage
    value: Message | ToolCall

    def compare(self, today: e.Guarded | None) -> Divergence | None:
        value = self.value
        shown = value.content if isinstance(value, Message) else value.arguments_json
        subject = f"the {self.stage} guards, on {results.shorten(shown, 200)!r}"
        return differing(self.seq, subject, "passed", _verdict(today or e.Guarded()))


def is_invalid(event: e.Event) -> bool:
    """Whether it says that a call's arguments did not fit its tool."""
    result = event.result if isinstance(event, e.ToolFinished) else None
    return result is not None and result.is_error and result.content.startswith(_INVALID)


def _verdict(guarded: e.Guarded) -> str:
    return f"{guarded.action}: {guarded.reason}" if guarded.reason else guarded.action


def _outcome(event: e.Event, ignored: Ignored, quotes: bool) -> str:
    match event:
        case e.CallScreened():
            verdict = "needs approval" if event.needs_approval else "needs no approval"
            replaced = event.arguments and f"\nreplaced: {masked(event.arguments, ignored)}"
            return verdict + (replaced or "")
        case e.AnswerChecked(None):
            return "accepted"
        case e.AnswerChecked(str(complaint)):
            return f"refused: {masked(complaint, ignored)}" if quotes else "refused"
        case e.ToolFinished() if is_invalid(event):  # the rest is in our words
            return "error: invalid arguments"
        case e.ToolFinished(result):
            attachments = (f"\n{to_data(each)}" for each in result.attachments)
            return "".join(
                ["error: " * result.is_error, masked(result.content, ignored), *attachments]
            )
        case e.TurnEnded():
            return str(event.problem)
        case _:
            return event.type


# A difference between two texts, short enough to read in a failed test.


MAX_LINES = 60
MAX_LINE_CHARS = 300
_CONTEXT = 3
_MAX_COMPARED_LINES = 2_000  # `difflib` is quadratic at worst


def diff(recorded: str, today: str) -> str:
    """Lines marked `-` and `+`, from the first difference on, however long the texts are."""
    laid = laid_out(recorded), laid_out(today)
    old, new = (text.split("\n") for text in (laid if laid[0] != laid[1] else (recorded, today)))
    first = _first_difference(old, new)
    column = _first_difference(*("".join(lines[first : first + 1]) for lines in (old, new)))
    last = _first_difference(old[first:][::-1], new[first:][::-1])  # counted from the end
    start, spare = max(first - _CONTEXT, 0), max(last - _CONTEXT, 0)
    old, new = (lines[start : len(lines) - spare][:_MAX_COMPARED_LINES] for lines in (old, new))
    lines = ["--- recorded", "+++ today", *_hunks(old, new, start)]
    shown = [_excerpt(line, column) for line in lines[:MAX_LINES]]
    return "\n".join([*shown, "..."] if len(lines) > MAX_LINES else shown)


def _hunks(old: list[str], new: list[str], skipped: int) -> Iterator[str]:
    for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        yield f"@@ line {skipped + hunk[0][1] + 1} @@"
        for tag, old_start, old_stop, new_start, new_stop in hunk:
            yield from (f"{' ' if tag == 'equal' else '-'}{it}" for it in old[old_start:old_stop])
            yield from (f"+{it}" for it in new[new_start:new_stop] if tag != "equal")


def laid_out(text: str) -> str:
    """JSON with one value a line, so that a diff points at the change. Other text as it is."""
    try:
        return msgspec.json.format(text)
    except (ValueError, RecursionError):
        return text


def _first_difference(old: Sequence[str], new: Sequence[str]) -> int:
    return next((at for at, (one, other) in enumerate(zip_longest(old, new)) if one != other), 0)


def _excerpt(line: str, column: int) -> str:
    start = max(min(column - MAX_LINE_CHARS // 2, len(line) - MAX_LINE_CHARS), 1)
    stop = start + MAX_LINE_CHARS
    return line[0] + "..." * (start > 1) + line[start:stop] + "..." * (stop < len(line))
