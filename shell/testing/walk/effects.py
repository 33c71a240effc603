"""What may come of each effect, in a walk."""

from decimal import Decimal
from typing import assert_never, cast

from attrs import evolve

from turnfold.core.context.request import build_request
from turnfold.core.machine import outcomes
from turnfold.core.machine.decider import Action
from turnfold.core.machine.policy.closing import lost_track
from turnfold.core.machine.policy.sameness import default_arguments
from turnfold.core.machine.state import Call, State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.config import GuardStage, ToolSpec
from turnfold.core.values.exchange import Fault, Response
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import checked_json, reworded, said, with_checked
from turnfold.core.values.problem import Problem

from .. import samples
from ..samples import Dice, one_in
from . import agents

_VERDICTS = (*[e.Guarded()] * 4, e.Guarded("replaced"), e.Guarded("blocked", "not allowed"))


def guards_say(dice: Dice, state: State, stage: GuardStage) -> e.Guarded | None:
    return dice.pick(_VERDICTS) if stage in state.config.guards else None


def outcome(dice: Dice, action: Action) -> list[e.Event]:
    state = action.state
    match command := cast(c.Question | c.RunTools | c.Remember, action.command):
        case c.CallModel(model):
            return _prepared(dice, state) or [_answer(dice, action, model)]
        case c.RunTools():
            return _ran(dice, state, cast(Call, action.call))
        case c.ScreenCall():
            return [_screened(dice, state, cast(Call, action.call))]
        case c.Delegate(call):
            config = agents.config(dice, agents.AGENTS[0], len(action.path) + 1)
            started = e.ChildStarted(e.child_of(call.id), config, samples.words(dice))
            return [e.ToolStarted(call.id), started]
        case c.CheckAnswer():
            return [e.AnswerChecked(dice.pick([None, "It holds no JSON."]))]
        case c.GuardInput(queued):
            guarded = dice.pick(_VERDICTS)
            other = reworded(queued.message, "[hidden]") if guarded.action == "replaced" else None
            return [e.InputGuarded(guarded, queued.seq, other)]
        case c.GuardResult(_, finished):
            return [evolve(finished, guarded=dice.pick(_VERDICTS))]
        case c.Remember(_, done):
            return [evolve(done, problem=dice.pick([None, Problem("store_error", "it is full")]))]
        case _:
            assert_never(command)


def _prepared(dice: Dice, state: State) -> list[e.Event]:
    if (state.turn and state.turn.step.is_prepared) or not one_in(dice, 12):
        return []
    return outcomes.of_preparing(state, dice.text(), dice.pick([(), ("charge",)]))


def _answer(dice: Dice, action: Action, model: int) -> e.Event:
    state, guarded = action.state, None
    answer: Response | Fault
    if one_in(dice, 6):
        answer = samples.fault(dice)
    elif action.path and e.served_call(action.path[-1]) is None and not one_in(dice, 4):
        answer = Response(said("assistant", samples.words(dice)))  # a summary, or facts
    else:
        answer = samples.response(dice, build_request(state, model))
        guarded = guards_say(dice, state, "output") if answer.stop != "paused" else None
        if guarded is not None and guarded.action == "blocked":
            answer = Response(said("assistant", ""), usage=answer.usage)
        elif guarded is not None and guarded.action == "replaced":
            answer = evolve(answer, message=reworded(answer.message, "[hidden]"))
    cost = Decimal("0.01") if state.config.max_cost else None
    jitter = dice.pick([0.0, 0.5, 1.0]) if isinstance(answer, Fault) else 0.0
    return outcomes.of_model(state, answer, model, jitter=jitter, cost=cost, guarded=guarded)


def _screened(dice: Dice, state: State, call: Call) -> e.Event:
    request, tool = call.request, state.tool_of(call) or ToolSpec(call.request.name)
    guarded = guards_say(dice, state, "call") if checked_json(request) is None else None
    if guarded is not None and guarded.action == "blocked":
        return e.ToolFinished(results.blocked(request, guarded.reason), "not_run", guarded=guarded)
    if guarded is not None and guarded.action == "replaced":
        request = evolve(request, arguments={"order": 3})
    request = with_checked(request, dump(default_arguments(tool) | request.arguments))
    needs_approval = tool.guarded and not one_in(dice, 4)
    return outcomes.of_screening(state, call, request, needs_approval, guarded)


def _ran(dice: Dice, state: State, call: Call) -> list[e.Event]:
    request = call.request
    match dice.pick(["returns", "returns", "returns", "sets a value", "defers", "is lost"]):
        case "defers":
            return [e.CallDeferred(request.id, dice.pick([None, 10_000]))]
        case "is lost":
            tool = state.tool_of(call) or ToolSpec(request.name)
            return [lost_track(request, tool, "it timed out")]
        case how:
            result, guarded = (
                samples.tool_result(dice, request.id),
                guards_say(dice, state, "result"),
            )
            values = [e.ValueSet("state", "count", "2")] if how == "sets a value" else []
            return [*values, e.ToolFinished(result, guarded=guarded)]
