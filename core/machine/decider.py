"""`decide`: what should happen next. All policy starts here, and the state is its only input.

A conversation does one thing at a time, and `decide` names it. Its children and its background
calls work beside it, and `agenda` names what each of those does too.
"""

from functools import partial
from itertools import takewhile

from attrs import evolve, frozen

from ..context import compaction
from ..values import commands as c
from ..values import events as e
from ..values.config import Config, GuardStage
from ..values.messages import Message, ToolResult, from_tool
from ..values.problem import ENDED, Problem
from .policy import answers, programs, scheduling
from .policy.answers import fail
from .policy.children import is_removed, next_for
from .policy.repeats import Inherited, close_background, of_child, of_root, over_limit
from .state import NO_CALLS, Call, Calls, State, Turn
from .transitions.inputs import is_unsigned
from .tree import Path

MAX_PAUSES = 10  # server-side pauses in a row
BURST_MS = 5_000  # from a turn's start, in which a line may still join it

_STAGES: dict[str, GuardStage] = {
    "user": "input",
    "assistant": "output",
    "tool_call": "output",
    "tool_result": "result",
}
_GO_ON = "Continue from where you stopped."


@frozen(eq=False)
class Action:
    """One item of the agenda: a command, and whose it is."""

    path: Path  # of the conversation or the child that it is for
    state: State  # that one's
    command: c.Command | c.StartChild | c.Remember
    is_background: bool = False

    @property
    def line(self) -> tuple[Path, bool]:
        """A conversation's turn, its background and each of its children go on by themselves."""
        return self.path, self.is_background

    def by_call(self) -> list["Action"]:
        """An action for each call of a `RunTools`, as each runs and ends by itself."""
        calls = self.command.calls if isinstance(self.command, c.RunTools) else ()
        if len(calls) == 1:
            return [self]
        return [evolve(self, command=c.RunTools((call,))) for call in calls]

    @property
    def call(self) -> Call | None:
        """The one that the command is about, or the first of them."""
        match self.command:
            case c.RunTools() as running:
                return self.state.call(running.calls[0].id)
            case c.ScreenCall(call) | c.Delegate(call) | c.GuardResult(call):
                return self.state.call(call.id)
            case _:
                return None


def decide(state: State) -> c.Command:
    command = next_in_turn(state)
    if state.background.count and isinstance(command, c.Idle):
        beside = next_in_background(state)
        return command if isinstance(beside, c.Idle) else beside
    return command


def needs_user_input(state: State) -> bool:
    return isinstance(decide(state), c.AwaitUser)


def has_work(state: State) -> bool:
    return not isinstance(decide(state), c.Idle)


def agenda(state: State) -> list[Action]:
    """All that there is to do, at any depth.

    What needs no effect comes first, so every unknown outcome is known before any call starts.
    """
    actions = _agenda(state, (), of_root(state))
    if len(actions) > 1:
        actions.sort(key=lambda action: not isinstance(action.command, c.Record))
    return actions


def next_in_turn(state: State) -> c.Command:
    return _next(state, of_root(state))


def next_in_background(state: State, call: Call | None = None) -> c.Command:
    """For all the calls there, or for one of them."""
    calls = state.background if call is None else NO_CALLS.plus([call])
    return _next_for_calls(state, calls, of_root(state))


def is_busy_in_background(state: State) -> bool:
    return bool(state.background) and not isinstance(next_in_background(state), c.Idle)


def background_call(action: Action, root: State) -> Call | None:
    """The one that this is work for: its own, or that of its subagent at any depth."""
    if action.path:
        return root.background.find(e.served_call(action.path[0]) or "")
    return action.call if action.is_background else None


def is_background_subagents(action: Action, root: State) -> bool:
    """Such work is part of a call that is running, and so is finished by a driver that stops."""
    return bool(action.path) and background_call(action, root) is not None


def _agenda(state: State, path: Path, inherited: Inherited) -> list[Action]:
    command = _next(state, inherited)
    actions = [] if isinstance(command, c.Idle) else [Action(path, state, command)]
    if isinstance(command, c.Job):
        name = e.SUMMARY if isinstance(command, c.Summarize) else e.DISTILLER
        step = next_for(state, command)
        actions = [Action(path, state, step)] if step else _below(state, path, name, inherited)
    # A program's children go on only once it has shown that it still asks for them.
    if not state.may_wait or isinstance(command, c.StepProgram):
        return actions
    if state.signals and _unguarded_signal(state):  # a child's wait would take it as it is
        return actions
    if state.background and not isinstance(beside := next_in_background(state), c.Idle):
        actions.append(Action(path, state, beside, True))
    for calls in (state.turn.calls if state.turn else NO_CALLS, state.background):
        for call in scheduling.at_work(state, calls, inherited) if calls else ():
            below = _below(state, path, e.child_of(call.request.id), inherited)
            if is_removed(state, call):  # its parent closes it, but may be busy first
                below = [action for action in below if isinstance(action.command, c.Record)]
            actions += below
    return actions


def _below(state: State, path: Path, name: str, inherited: Inherited) -> list[Action]:
    child = state.child(name)
    if child is None or child.state.turn is None:
        return []
    return _agenda(child.state, (*path, name), of_child(state, name, inherited))


def _next_for_calls(state: State, calls: Calls, inherited: Inherited) -> c.Command:
    return scheduling.next_for(state, calls, inherited, partial(_is_stalled, state, inherited))


def _is_stalled(state: State, inherited: Inherited, call: Call) -> bool:
    """Whether its subagent can do nothing but wait."""
    assert call.child is not None
    below = of_child(state, e.child_of(call.request.id), inherited)
    return isinstance(_next(call.child.state, below), c.Idle)


def _next(state: State, inherited: Inherited) -> c.Command:
    turn = state.turn
    if state.ended:
        return c.Stop("ended")
    if state.signals and (signal := _unguarded_signal(state)):
        return signal
    if turn is None:
        return _between_turns(state)
    if turn.run is not None:
        for_calls = partial(_next_for_calls, state, turn.calls, inherited)
        return programs.next_for(state, turn, turn.run, inherited, for_calls)
    if turn.calls.count:
        return _next_for_calls(state, turn.calls, inherited)
    if turn.step.answer is not None:
        return answers.after_answer(state, turn, turn.step.answer.text)
    return _toward_the_model(state, turn, inherited)


def _between_turns(state: State) -> c.Command:
    config, jobs = state.config, state.jobs
    if config.max_turns is not None and state.analytics.turn_count >= config.max_turns:
        return c.Record((*close_background(state, ENDED), e.Ended()))
    if state.paused:
        return c.Stop("paused")
    if (retry_at := state.retry_at) is not None:
        return c.AwaitRetry(retry_at)
    if state.inbox and state.setup.agent is not None and state.setup.agent != config.name:
        return c.Configure(state.setup.agent)  # whose guards are the ones to ask
    if config.guards and (added := _unguarded_history(state)):
        return added
    if jobs.compact_upto:
        return c.Summarize(jobs.compact_upto)
    if config.distill_every is not None and jobs.turns_undistilled >= config.distill_every:
        if jobs.distilled_upto < state.history.first_held:  # it was turned on after a snapshot
            return c.LoadHistory()
        return c.Distill(jobs.distilled_upto, state.history.length)
    if state.inbox:
        start = e.TurnStarted(takes_one=config.program is not None)
        return _unguarded(state) or c.StartTurn((*withdrawals(state), start))
    return c.AwaitUser()


def _unguarded(state: State) -> c.GuardInput | None:
    """A message that these very guards have not passed. A call's notice has passed its own."""
    for queued in state.inbox if "input" in state.config.guards else ():
        if queued.call_id is None and not state.has_passed(queued.guarded):
            return c.GuardInput(queued)
    return None


def _unguarded_signal(state: State) -> c.GuardAdded | None:
    """One that came without the agent's guards. They are asked at once, as no wait may take it."""
    for signal in state.signals if "result" in state.config.guards else ():
        if is_unsigned(signal.guarded):
            result = ToolResult("", signal.text, is_json=signal.is_json)
            return c.GuardAdded(signal.seq, (from_tool(result),))
    return None


def _unguarded_history(state: State) -> c.GuardAdded | None:
    """What a client without the agent's guards has added or imported, before any model sees it."""
    for added in state.history.unguarded:
        messages = () if added.is_held else state.history.between(added.start, added.stop)
        if any(stage_of(message) in state.config.guards for message in messages):
            return c.GuardAdded(added.seq, messages)
    return None


def stage_of(message: Message) -> GuardStage | None:
    """Which guards a message of a history is for."""
    return _STAGES.get(message.role)


def withdrawals(state: State) -> tuple[e.Withdrawn, ...]:
    """One bad message, sent again with every request, would end the conversation for good.

    This waits for the next turn, so that `resume` can send it again once the cause is mended.
    """
    failed, history = state.last_turn, state.history
    if failed is None or failed.ending is None or failed.problem is None:
        return ()
    start = stop = failed.ending.position
    fault = failed.step.fault
    if fault and fault.problem == failed.problem and fault.nature in ("rejected", "overflow"):
        start = history.accepted
    if failed.step.stop == "refused" and failed.problem.kind == "refused":
        start = history.accepted
    if failed.step.stop == "paused":  # a server-side turn left half done
        roles = [message.role for message in history.between(failed.start, stop)]
        spoken = len(roles)
        while roles and roles[-1] in ("assistant", "transfer"):
            roles.pop()
        start = min(start, stop - spoken + len(roles))
    # What people or the application added is spared, unless the provider has refused again.
    protected = history.protected
    if start < stop and history.has_withdrawn:
        start, protected = min((start, *protected)), ()
    spared = tuple(at for at in protected if start <= at < stop)
    spared = () if len(spared) == stop - start else spared
    end = None if stop == history.length else stop
    return (e.Withdrawn(start, stop=end, spared=spared),) if start < stop else ()


def _toward_the_model(state: State, turn: Turn, inherited: Inherited) -> c.Command:
    config, step = state.setup.config, turn.step
    if config.has_final_tools and (final := answers.final_answer(state, turn)):
        return final
    if inherited.paused:
        return c.Stop("paused")
    if (retry_at := state.retry_at) is not None:
        return c.AwaitRetry(retry_at)
    if problem := inherited.over_budget or _over_limit(config, turn):
        summary = _summary_to_finish(state, turn, inherited)
        return summary or fail(turn, problem.kind, problem.message)
    if state.setup.agent is not None and state.setup.agent != config.name:
        return c.Configure(state.setup.agent)
    if config.guards and (added := _unguarded_history(state)):
        return added
    if step.fault is not None and (trial := answers.try_without(state, step.fault)):
        return trial
    if make_room := compaction.next_for(state, turn):
        return make_room
    if step.fault is not None:
        return answers.after_fault(state, turn, step.fault)
    # A paused reply goes back as it came.
    if step.stop != "paused" and (news := _news(state, turn)):
        return news
    return c.CallModel(step.model)


def _summary_to_finish(state: State, turn: Turn, inherited: Inherited) -> c.Summarize | None:
    """One that has spent the budget. Dropped, it would spend that of every later turn too."""
    if inherited.over_budget or state.child(e.SUMMARY) is None:
        return None
    job = compaction.next_for(state, turn)
    return job if isinstance(job, c.Summarize) else None


def _news(state: State, turn: Turn) -> c.Record | c.GuardInput | None:
    """What the model should hear before it is called."""
    joined = joiners(state) if state.inbox else 0
    if joined or state.history.held or (state.inbox and any(it.steers for it in state.inbox)):
        return _unguarded(state) or c.Record((e.Steered(joined),))
    if (limit := state.setup.config.max_repeats) and (stuck := answers.stuck(state, turn, limit)):
        return stuck
    if state.history.ends_in_answer:
        return c.Record((e.Nudged(_GO_ON),))  # providers want the last word to be the user's
    return None


def joiners(state: State) -> int:
    """How many lines are the rest of the burst that began this turn, which has no reply yet."""
    turn = state.turn
    if turn is None or turn.steps or turn.step.fault or turn.run or state.paused:
        return 0
    until = turn.started_at + BURST_MS
    return sum(1 for _ in takewhile(lambda it: it.joins and it.at <= until, state.inbox))


def _over_limit(config: Config, turn: Turn) -> Problem | None:
    if turn.steps >= config.max_iterations:
        return Problem("max_iterations", f"no answer after {turn.steps} model calls")
    if turn.step.pauses > MAX_PAUSES:
        return Problem("max_iterations", f"the provider paused {turn.step.pauses} times in a row")
    return over_limit(config, turn)
