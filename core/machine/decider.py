"""`decide`: what should happen next. All policy starts here, and the state is its only input."""

from ..context.compaction import summary_due
from ..values import commands as c
from ..values import events as e
from ..values.problem import Problem
from .calls import next_for_calls
from .retry import next_attempt
from .state import State, Turn

MAX_PAUSES = 10  # server-side pauses in a row
MAX_COMPLAINTS = 2  # answers sent back for not being of the output type

_GO_ON = "Continue from where you stopped."


def decide(state: State) -> c.Command:
    turn = state.turn
    if state.ended:
        return c.Stop("ended")
    if turn is None:
        return _between_turns(state)
    if turn.calls:
        return next_for_calls(state, turn)
    if turn.answer is not None:
        return _after_answer(state, turn, turn.answer.text)
    return _toward_the_model(state, turn)


def needs_user_input(state: State) -> bool:
    return isinstance(decide(state), c.AwaitUser)


def has_work(state: State) -> bool:
    return not isinstance(decide(state), c.Idle)


def is_overtaken(began: State, now: State) -> bool:
    """Whether an effect that was decided in `began` has lost its point, as after a cancel."""
    return (
        (began.turn and began.turn.number) != (now.turn and now.turn.number)
        or began.epoch != now.epoch
        or began.restarted_seq != now.restarted_seq
        or now.ended
    )


def _between_turns(state: State) -> c.Command:
    config = state.config
    if config.max_turns is not None and state.tally.turns >= config.max_turns:
        return c.Record((e.Ended(),))
    if state.paused:
        return c.Stop("paused")
    if upto := summary_due(state):
        return c.Summarize(upto)
    if config.distill_every is not None and state.turns_undistilled >= config.distill_every:
        return c.Distill(state.distilled_upto, state.length)
    if state.inbox:
        return c.StartTurn((*withdrawals(state), e.TurnStarted()))
    return c.AwaitUser()


def withdrawals(state: State) -> tuple[e.Withdrawn, ...]:
    """One bad message, sent again with every request, would end the conversation for good.

    This waits for the next turn, so that `resume` can send it again once the cause is mended.
    """
    failed = state.last_turn
    if failed is None or failed.problem is None:
        return ()
    start = state.length
    fault = failed.fault
    if fault and fault.problem == failed.problem and fault.nature in ("rejected", "overflow"):
        start = state.accepted
    if failed.stop == "paused":  # a server-side turn left half done
        roles = [message.role for message in state.history(failed.start, state.length)]
        while roles and roles[-1] in ("assistant", "transfer"):
            roles.pop()
        start = min(start, failed.start + len(roles))
    return (e.Withdrawn(start),) if start < state.length else ()


def _after_answer(state: State, turn: Turn, text: str) -> c.Command:
    if turn.stop == "truncated":
        return _fail(turn, "truncated", "the reply was cut off at the model's token limit")
    if turn.stop == "refused":
        return _fail(turn, "refused", f"the model refused: {text}" if text else "the model refused")
    if state.config.output_schema is not None and not turn.checked:
        return c.CheckAnswer(text)
    if turn.complaint is None:
        return c.Record((e.TurnEnded(turn.number),))
    if turn.complaints > MAX_COMPLAINTS:
        return _fail(turn, "invalid_output", f"no answer was of the output type: {turn.complaint}")
    return c.Record((e.Nudged(turn.complaint),))


def _toward_the_model(state: State, turn: Turn) -> c.Command:
    if state.paused:
        return c.Stop("paused")
    if over_limit := _over_limit(state, turn):
        return over_limit
    if state.agent is not None and state.agent != state.config.name:
        return c.Configure(state.agent)
    if upto := summary_due(state):
        return c.Summarize(upto)
    if turn.fault is not None:
        if turn.fault.nature == "mistake":
            return c.Record(
                (e.Nudged(f"Your tool call was refused: {turn.fault.problem.message}"),)
            )
        retry = next_attempt(state.config, turn, turn.fault)
        return retry or c.Record((e.TurnEnded(turn.number, turn.fault.problem),))
    if turn.stop != "paused":  # a paused reply goes back exactly as it came
        if state.inbox and any(queued.steers for queued in state.inbox):
            return c.Record((e.Steered(),))
        if (items := state.timeline.items) and items[-1].role == "assistant":
            return c.Record((e.Nudged(_GO_ON),))  # providers want the last word to be the user's
    return c.CallModel(turn.model)


def _over_limit(state: State, turn: Turn) -> c.Record | None:
    config = state.config
    if turn.steps >= config.max_iterations:
        return _fail(turn, "max_iterations", f"no answer after {turn.steps} model calls")
    if turn.pauses > MAX_PAUSES:
        return _fail(turn, "max_iterations", f"the provider paused {turn.pauses} times in a row")
    if config.max_total_tokens is not None and turn.tokens >= config.max_total_tokens:
        spent = f"{turn.tokens} tokens of its {config.max_total_tokens}"
        return _fail(turn, "budget_exceeded", f"the turn has used {spent}")
    if config.max_tool_calls is not None and turn.tools_asked > config.max_tool_calls:
        limit = config.max_tool_calls
        return _fail(turn, "budget_exceeded", f"the turn asked for more than {limit} tool calls")
    return None


def _fail(turn: Turn, kind: str, message: str) -> c.Record:
    return c.Record((e.TurnEnded(turn.number, Problem(kind, message)),))
