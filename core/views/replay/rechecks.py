"""What only an agent's own code can answer, and whether today's answer is the recorded one."""

from typing import NamedTuple, assert_never

from turnfold.core.formats.plain import to_data
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.config import GuardStage
from turnfold.core.values.copying import copy_with
from turnfold.core.values.messages import Message, ToolCall

from .comparing import Divergence, Ignored, differing, instructions, masked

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
