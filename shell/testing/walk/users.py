"""What users may do, in a walk."""

from collections.abc import Sequence

from attrs import evolve

from turnfold.core.context.request import system_prompt
from turnfold.core.formats import exports, imports
from turnfold.core.machine import intents, tree
from turnfold.core.machine.decider import has_work
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.config import HistoryMode, ToolSpec
from turnfold.core.values.messages import said
from turnfold.core.values.problem import Problem

from .. import samples
from ..samples import Dice, one_in
from .agents import AGENTS
from .effects import guards_say

_ACTS = (
    *["send"] * 8,
    *["crash", "resume", "window", "compact"] * 3,
    *["cancel", "transfer", "set", "schedule", "add", "judge", "resolve"] * 2,
    *["pause", "import", "fork", "reset", "end", "unschedule", "wait", "declare"],
)
_WHENS: Sequence[intents.When] = ("after_turn", "next_step", "next_step", "now")


def choose(dice: Dice, state: State) -> str:
    """At a standstill, it is often what the conversation waits for."""
    if has_work(state) or one_in(dice, 3):
        return dice.pick(_ACTS)
    if state.ended or state.paused:
        return "reset" if state.ended else "resume"
    awaited = [
        *["judge"] * 3 * bool(state.pending_approvals),
        *["resolve"] * 3 * bool(state.deferred_calls),
        *["unschedule", "wait"] * bool(state.timers),
    ]
    return dice.pick([*awaited, "send"])


def intent(dice: Dice, kind: str, state: State) -> intents.Intent:
    match kind:
        case "send" | "schedule":
            return _send(dice, state, state.at + 9_000 if kind == "schedule" else None)
        case "unschedule":
            return intents.unschedule(state, (state.timers and state.timers[0].key) or "")
        case "add":
            is_answer = one_in(dice, 2)
            text = said("assistant" if is_answer else "user", samples.words(dice))
            guarded = guards_say(dice, state, "output" if is_answer else "input")
            return intents.add_message(state, e.MessageAdded(text, "Grace", guarded=guarded))
        case "judge":
            return _judge(dice, state)
        case "resolve":
            calls = [(it, call) for _, it in tree.walk(state) for call in it.own_calls()]
            ids = [call.request.id for it, call in calls if it.can_resolve(call)]
            result = samples.tool_result(dice, dice.pick(ids or ["call_1"]))
            return intents.resolve(state, e.CallResolved(result))
        case "set":
            value = dice.pick([1, None, {"nested": [dice.text()]}])
            key = dice.pick(["count", "user.name"])
            return intents.set_value("metadata" if one_in(dice, 3) else "state", key, value)
        case "window":
            modes = [HistoryMode("last-n", dice.pick(range(1, 7))), HistoryMode("none")]
            return [e.HistoryModeSet(dice.pick([HistoryMode(), *modes]))]
        case "transfer":
            return intents.transfer(state, dice.pick(AGENTS))
        case "import":
            exported = exports.export(state, system_prompt(state), state.at)
            imported = imports.read_export(exported)
            return imported if isinstance(imported, Problem) else intents.restore(state, imported)
        case "declare":
            return [e.ClientToolsSet((ToolSpec("pick_a_date", client=True),))]
        case "fork":
            return intents.fork(state, "parent")
        case "crash" | "wait":
            return []
        case _:
            plain: intents.Intent = getattr(intents, kind)(state)
            return plain


def _send(dice: Dice, state: State, due_at: int | None) -> intents.Intent:
    message = evolve(samples.user_message(dice), source=samples.rarely(dice, "app"))
    key = f"key-{state.seq // 8}" if due_at or one_in(dice, 3) else None
    is_remote = one_in(dice, 2)  # and so leaves the guards to the driver
    guarded = None if is_remote else guards_say(dice, state, "input")
    return intents.send(state, message, dice.pick(_WHENS), key, due_at=due_at, guarded=guarded)


def _judge(dice: Dice, state: State) -> intents.Intent:
    id = dice.pick([call.id for call in state.pending_approvals] or ["call_1"])
    if one_in(dice, 4):
        return intents.judge(state, e.CallDenied(id, dice.text(), by="Grace"))
    edit = dice.pick([None, None, '{"order":5}', "{}"])
    return intents.judge(state, e.CallApproved(id, by=dice.pick([None, "Grace"]), arguments=edit))
