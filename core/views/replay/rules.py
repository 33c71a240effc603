"""A recorded log beside the rules: which effects they call for, and which events answer them."""

from collections.abc import Iterator

from turnfold.core.context.request import window_start
from turnfold.core.formats.plain import to_data
from turnfold.core.machine.decider import decide, next_in_background, next_in_turn
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.config import GuardStage
from turnfold.core.values.copying import copy_with
from turnfold.core.values.messages import Message, ToolCall, from_tool, said

from ..progress import taken_inputs
from .comparing import Divergence, differing
from .moments import Moment
from .narration import meaning

_PASSED = e.Guarded()
_STAGES: dict[str, GuardStage] = {"user": "input", "tool_result": "result"}


def unexplained(moment: Moment) -> Divergence | None:
    """An effect that the recorded agent does not allow, as in a log that was edited."""
    seq, event, before = moment.seq, moment.event, moment.before
    if isinstance(event, e.ToolStarted):
        # Which calls are the same as an uncertain one is ours to say, and may change.
        is_in_doubt = before.turn is not None and before.turn.uncertain
        command = _next_for(before, event.call_id)
        if not (_starts(command, event.call_id) or (is_in_doubt and isinstance(command, c.Record))):
            return Divergence(seq, "what happens next", f"run {event.call_id}", decision(command))
    elif moment.basis is not None:
        state = moment.basis.state
        if not (isinstance(command := decide(state), c.CallModel) or _is_upkeep(command)):
            return Divergence(seq, "what happens next", "call the model", decision(command))
        if isinstance(event, e.ModelReplied):
            windows = (f"sent from message {at + 1}" for at in (event.window, window_start(state)))
            return differing(seq, "the history", *windows)
    return None


def _is_upkeep(command: c.Command) -> bool:
    """When to make room or to nudge the model is ours to say, and may change."""
    events = command.events if isinstance(command, c.Record) else ()
    is_ours = any(isinstance(it, e.Nudged | e.ResultsShortened) for it in events)
    return is_ours or isinstance(command, c.Summarize)


def _next_for(state: State, call_id: str) -> c.Command:
    call = state.call(call_id)
    if call and (tool := state.tool_of(call)) and tool.subagent:
        # Others may have written to the log while its task was being prepared.
        return next_in_background(copy_with(state, paused=False), call)
    return next_in_background(state, call) if call and call.background else next_in_turn(state)


def _starts(command: c.Command, call_id: str) -> bool:
    match command:
        case c.RunTools(calls):
            return any(each.id == call_id for each in calls)
        case c.Delegate(due):
            return due.id == call_id
        case _:
            return False


def decision(command: c.Command) -> str:
    events = command.events if isinstance(command, c.Record) else ()
    return "\n".join([meaning(command), *(f"  {to_data(event)}" for event in events)])


def answered(event: e.Event, before: State) -> c.ScreenCall | c.CheckAnswer | None:
    """The question for the agent's own code that this event answers, if any."""
    match event:
        case e.AnswerChecked() | e.TurnEnded(problem=None) if turn := before.turn:
            is_unasked = isinstance(event, e.TurnEnded) and turn.step.checked
            return None if is_unasked else c.CheckAnswer(turn.answer_text)
        case e.CallScreened() if call := before.call(event.call_id):
            return c.ScreenCall(call.request)
        case e.ToolFinished(result, "not_run") if call := before.call(result.call_id):
            # A pause that came meanwhile did not stop the screening.
            due = _next_for(copy_with(before, paused=False), result.call_id)
            is_due = due == (command := c.ScreenCall(call.request))
            is_blocked = result.content.startswith(results.blocked(call.request, "").content)
            # A cancel, a deadline or a rule of ours answered in the screening's place.
            is_closed = result.content.startswith("This call was not run") and not is_blocked
            return command if is_due and not is_closed else None
        case _:
            return None


def unchanged(moment: Moment) -> Iterator[tuple[GuardStage, Message | ToolCall]]:
    """What a guard passed, or would have been asked about. What one stopped is not in the log."""
    event, before = moment.event, moment.before
    messages: list[Message] = []
    match event:
        case e.InputQueued(timer=0) | e.InputScheduled() if event.guarded == _PASSED:
            messages = [event.message]
        case e.InputGuarded() if event.guarded == _PASSED:
            messages = [it.message for it in before.inbox if it.seq == event.queued]
        case e.TurnStarted() | e.Steered():
            taken = taken_inputs(before, moment.state)
            messages = [it.message for it in taken if it.guarded is None and it.call_id is None]
        case e.MessageAdded() | e.ModelReplied() if event.guarded in (None, _PASSED):
            messages = [event.message]
        case e.Imported() if event.guarded in (None, _PASSED) and moment.group is None:
            messages = [it for it in event.messages if it.role not in ("system", "transfer")]
        case e.ChildStarted() if event.guarded in (None, _PASSED):
            messages = [said("user", event.prompt)]
        case e.ToolFinished(result, "ran") if event.guarded in (None, _PASSED):
            is_whole = len(result.content) < before.config.max_result_chars
            messages = [from_tool(result)] if is_whole else []
        case e.ToolStarted() if (call := before.call(event.call_id)) and call.status == "new":
            yield "call", call.request
    yield from ((_STAGES.get(it.role, "output"), it) for it in messages)
