"""A random walk through the core, which leaves a valid log behind.

It plays both the driver, who does what `decide` says, and the users, who act through the intents.
An effect takes two moves, one to begin and one to land, so that input can come between them.
"""

from collections.abc import Sequence
from typing import assert_never

from returns.result import Failure

from turnfold.core.context.request import build_request, system_prompt
from turnfold.core.formats import exports, imports
from turnfold.core.machine import intents
from turnfold.core.machine.decider import Task, decide, has_work
from turnfold.core.machine.outcomes import is_overtaken
from turnfold.core.machine.policy.closing import lost_track
from turnfold.core.machine.reducer import reduce
from turnfold.core.machine.state import State
from turnfold.core.toolkit import record_reply
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.config import HistoryMode, ToolSpec
from turnfold.core.values.copying import copy_with
from turnfold.core.values.problem import Problem

from . import samples
from .samples import AGENTS, Dice, one_in

_ACTS = (
    *["send"] * 8,
    *["crash", "resume", "window", "compact"] * 3,
    *["cancel", "transfer", "set"] * 2,
    *["pause", "import", "fork", "reset", "end"],
)
Effect = c.CallModel | c.ScreenCall | c.CheckAnswer | c.Summarize | c.Distill
_PROBLEM = Problem("model_error", "the model is away")


class Walk:
    def __init__(self) -> None:
        self.state = State()
        self.events: list[e.Event] = []
        self._in_flight: tuple[State, Effect] | None = None
        self._is_driving = False

    def move(self, dice: Dice) -> None:
        """Mostly the driver's, if it has work."""
        if not self.events:
            config = samples.config(dice, AGENTS[0])
            self._intend(
                intents.introduce(self.state, dice.pick([None, "ada"]), config, HistoryMode())
            )
        elif has_work(self.state) and not one_in(dice, 6):
            self.drive(dice)
        else:
            self.act(dice)

    def act(self, dice: Dice) -> None:
        """What a user does. At a standstill, that is often what it waits for."""
        state = self.state
        kind = dice.pick(_ACTS)
        if not has_work(state) and not one_in(dice, 3):
            kind = "judge" if state.pending_approvals else "send"
            kind = "reset" if state.ended else "resume" if state.paused else kind
        if kind in ("crash", "fork"):
            self._in_flight, self._is_driving = None, False
        self._intend(intents.unless_ended(state, _intent(dice, kind, state)))

    def drive(self, dice: Dice) -> None:
        """What the driver does next. There must be work."""
        state = self.state
        if not self._is_driving:
            self._is_driving = True
            self._append([e.DriverStarted()], epoch=0)
            if state.acting_agent != state.config.name or one_in(dice, 8):  # a new release
                self._record([e.Configured(samples.config(dice, state.acting_agent or AGENTS[0]))])
        elif self._in_flight is not None:
            (began, effect), self._in_flight = self._in_flight, None
            if not is_overtaken(Task((), began, effect), state):
                self._record([_outcome(dice, effect, began)])
        else:
            self._follow(dice, decide(state))
        if self._in_flight is None and not has_work(self.state):
            self._is_driving = False

    def _follow(self, dice: Dice, command: c.Command) -> None:
        match command:
            case c.Record(events) | c.StartTurn(events):
                self._record(events)
            case c.Configure(agent):
                self._record([e.Configured(samples.config(dice, agent))])
            case c.RunTools(calls):
                self._record([e.ToolStarted(call.id) for call in calls])
            case c.AwaitTools():
                self._record([_finish_a_call(dice, self.state)])
            case _ if isinstance(command, Effect):
                self._in_flight = (self.state, command)

    def _intend(self, intent: intents.Intent) -> None:
        if not isinstance(intent, Problem):
            self._append(intent, epoch=0)

    def _record(self, events: Sequence[e.Event]) -> None:
        self._append(events, self.state.epoch)

    def _append(self, events: Sequence[e.Event], epoch: int) -> None:
        for event in events:
            seq = len(self.events) + 1
            stamped = copy_with(event, seq=seq, id=f"{seq:016x}", at=1000 * seq, epoch=epoch)
            if isinstance(after := reduce(self.state, stamped), Failure):
                raise AssertionError(f"the core proposed what it rejects: {after.failure()}")
            self.events.append(stamped)
            self.state = after.unwrap()


def _intent(dice: Dice, kind: str, state: State) -> intents.Intent:
    match kind:
        case "send":
            whens: Sequence[intents.When] = ["after_turn", "next_step", "next_step", "now"]
            key = dice.pick([None, None, f"key-{state.seq // 8}"])
            return intents.send(state, samples.user_message(dice), dice.pick(whens), key)
        case "judge":
            id = dice.pick(state.pending_approvals).id
            denial = e.CallDenied(id, dice.text()) if one_in(dice, 3) else None
            return intents.judge(state, denial or e.CallApproved(id))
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
        case "fork":
            return intents.fork(state, "parent")
        case "crash":
            return []
        case _:
            intent: intents.Intent = getattr(intents, kind)(state)
            return intent


def _outcome(dice: Dice, effect: Effect, state: State) -> e.Event:
    match effect:
        case c.CallModel(model):
            if one_in(dice, 5):
                jitter = dice.pick([0.0, 0.5, 1.0])
                return e.ModelFailed(samples.fault(dice), jitter, model=model, basis=state.seq)
            reply = samples.response(dice, build_request(state, model))
            return record_reply(state, reply, model)
        case c.ScreenCall(call):
            return e.CallScreened(call.id, needs_approval=not one_in(dice, 4))
        case c.CheckAnswer():
            return e.AnswerChecked(dice.pick([None, "It holds no JSON."]))
        case c.Summarize(upto):
            failure = e.SummaryFailed(_PROBLEM) if one_in(dice, 4) else None
            return failure or e.Summarized(samples.words(dice), upto)
        case c.Distill(_, upto):
            return e.Distilled(upto, problem=dice.pick([None, _PROBLEM]))
        case _:
            assert_never(effect)


def _finish_a_call(dice: Dice, state: State) -> e.Event:
    calls = state.turn.calls.values() if state.turn else ()
    call = dice.pick([call.request for call in calls if call.status == "running"])
    if one_in(dice, 5):
        return lost_track(call, state.config.tool(call.name) or ToolSpec(call.name), "it timed out")
    return e.ToolFinished(samples.tool_result(dice, call.id))
