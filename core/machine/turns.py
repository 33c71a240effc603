"""The transitions of the inbox, the turn and its calls. Each gives a state, or why it cannot."""

from collections.abc import Iterable

from pyrsistent import pmap, pvector

from ..values import events as e
from ..values.copying import copy_with
from ..values.messages import Document, Image, Message, Text, from_tool, said
from ..values.problem import Problem
from .history import count_usage
from .state import Call, State, Turn


def queue(state: State, event: e.InputQueued) -> State | str:
    message = event.message
    if message.role != "user" or not all(
        isinstance(part, Text | Image | Document) for part in message.parts
    ):
        return "input is a user message of text, images and documents"
    if _is_blank(message):
        return "the message is empty"
    if event.key is not None and event.key in state.keys:
        return f"the key {event.key!r} has been used"
    keys = state.keys if event.key is None else state.keys.set(event.key, state.seq)
    return copy_with(state, inbox=state.inbox.append(copy_with(event, seq=state.seq)), keys=keys)


def drop_inbox(state: State, kind: str, reason: str) -> State:
    fate = Problem(kind, f"{reason} before this message was answered")
    fates = state.fates.update({queued.seq: fate for queued in state.inbox})
    return copy_with(state, inbox=pvector(), fates=fates)


def leave_parent(state: State) -> State:
    """A fork inherits the history, and nothing that its parent may still act on."""
    state = drop_inbox(state, "cancelled", "the conversation was forked")
    return copy_with(state, keys=pmap(), verdicts=pmap(), paused=False, ended=False, compact_upto=0)


def start_turn(state: State, event: e.TurnStarted) -> State | str:
    if not state.inbox and not state.timeline.items:
        return "there is nothing to answer"
    turn = Turn(len(state.turns) + 1, state.length, state.at, uncertain=event.uncertain)
    started = copy_with(state, turn=turn, exchanges=state.exchanges.extend((turn.start,)))
    return _take(started, turn, state.inbox, leaving=())


def steer(state: State, turn: Turn) -> State | str:
    steering = [queued for queued in state.inbox if queued.steers]
    if not steering:
        return "no queued message steers"
    waiting = [queued for queued in state.inbox if not queued.steers]
    return _take(copy_with(state, turn=_unanswered(turn)), turn, steering, leaving=waiting)


def _take(
    state: State, turn: Turn, taken: Iterable[e.InputQueued], leaving: Iterable[e.InputQueued]
) -> State:
    fates, messages = state.fates, []
    for queued in taken:
        fates = fates.set(queued.seq, turn.number)
        messages.append(queued.message)
    return copy_with(
        state,
        inbox=pvector(leaving),
        fates=fates,
        timeline=state.timeline.append(*messages),
        tally=copy_with(state.tally, user_messages=state.tally.user_messages + len(messages)),
    )


def nudge(state: State, turn: Turn, event: e.Nudged) -> State:
    timeline = state.timeline.append(said("user", event.text))
    return copy_with(state, timeline=timeline, turn=copy_with(_unanswered(turn), fault=None))


def _unanswered(turn: Turn) -> Turn:
    return copy_with(turn, answer=None, stop="complete", checked=False, complaint=None)


def end_turn(state: State, turn: Turn, event: e.TurnEnded) -> State | str:
    if event.problem is None:
        if turn.answer is None:
            return "the turn has no answer"
        tally = copy_with(
            state.tally,
            turns=state.tally.turns + 1,
            assistant_messages=state.tally.assistant_messages + 1,
            response_ms=state.tally.response_ms + max(state.at - turn.started_at, 0),
        )
        state = copy_with(state, tally=tally, turns_undistilled=state.turns_undistilled + 1)
    answered_by = (state.config.name, str(state.config.models[turn.model]))
    ended = copy_with(turn, problem=event.problem, answered_by=answered_by)
    if turn.number <= len(state.turns):  # it was reopened
        return copy_with(state, turn=None, turns=state.turns.set(turn.number - 1, ended))
    return copy_with(state, turn=None, turns=state.turns.extend((ended,)))


def reopen_turn(state: State) -> State | str:
    failed = state.last_turn
    if failed is None or failed.problem is None:
        return "the last turn did not fail"
    turn = copy_with(
        Turn(failed.number, failed.start, state.at),
        made=failed.made,
        uncertain=failed.uncertain,
        usage=failed.usage,
        stop="paused" if failed.stop == "paused" else "complete",
    )
    # A summary that was asked for meanwhile must leave the reopened turn whole.
    upto = state.compact_upto if state.compact_upto <= turn.start else 0
    return copy_with(state, turn=turn, paused=False, compact_upto=upto)


def take_reply(state: State, turn: Turn, event: e.ModelReplied) -> State | str:
    message, requests = event.message, event.message.tool_calls
    if message.role != ("tool_call" if requests else "assistant") or message.tool_result:
        return "a reply is an assistant message, or a tool_call message with calls"
    if requests and event.stop != "complete":
        return "an unfinished reply cannot hold calls"
    call_ids, calls = state.call_ids, []
    for number, request in enumerate(requests, turn.tools_asked + 1):
        grown = call_ids.add(request.id)
        if not request.id or len(grown) == len(call_ids):
            return f"the call id {request.id!r} is empty or taken"
        call_ids = grown
        calls.append(Call(request, f"{event.id}-{number}", number))

    timeline = state.timeline if _is_blank(message) else state.timeline.append(message)
    length = len(state.archive) + len(timeline.items)
    if 0 < event.basis < state.edited_seq:  # the prefix changed while the model was thinking
        signed_from = length
    else:
        signed_from = state.signed_from if event.window == state.window else state.length
    usage, tally = event.usage, state.tally
    context = (event.context_tokens or usage.input_tokens) + usage.output_tokens
    is_paused = event.stop == "paused"
    return copy_with(
        state,
        timeline=timeline,
        call_ids=call_ids,
        accepted=length,
        signed_from=signed_from,
        window=event.window,
        estimate_error=context - timeline.token_estimate if usage.input_tokens else 0,
        tally=copy_with(tally, tool_calls=tally.tool_calls + len(calls), usage=tally.usage + usage),
        turn=copy_with(
            turn,
            calls=tuple(calls),
            made=turn.made.extend(requests),
            usage=turn.usage + usage,
            model=event.model,
            answer=None if calls or is_paused else message,
            stop=event.stop,
            checked=False,
            complaint=None,
            fault=None,
            failures=0,
            steps=turn.steps + 1,
            tokens=turn.tokens + usage.total_tokens,
            tools_asked=turn.tools_asked + len(calls),
            pauses=turn.pauses + 1 if is_paused else 0,
            overflow_handled=False,
        ),
    )


def _is_blank(message: Message) -> bool:
    for part in message.parts:  # noqa: SIM110 (a generator costs more, on every step)
        if not isinstance(part, Text) or part.text.strip():
            return False
    return True


def note_fault(state: State, turn: Turn, event: e.ModelFailed) -> State:
    failed = copy_with(
        turn,
        model=event.model,
        fault=event.fault,
        failures=turn.failures + 1 if event.model == turn.model else 1,
        jitter=event.jitter,
        steps=turn.steps + (event.fault.nature == "mistake"),
    )
    return copy_with(state, turn=failed)


def note_check(state: State, turn: Turn, event: e.AnswerChecked) -> State:
    complaints = turn.complaints + (event.error is not None)
    checked = copy_with(turn, checked=True, complaint=event.error, complaints=complaints)
    return copy_with(state, turn=checked)


def take_over(state: State) -> State:
    turn = state.turn
    if turn is not None and turn.calls:
        calls = (
            copy_with(call, status="interrupted") if call.status == "running" else call
            for call in turn.calls
        )
        turn = copy_with(turn, calls=tuple(calls))
    return copy_with(state, epoch=state.seq, turn=turn)


def screen_call(state: State, turn: Turn, event: e.CallScreened) -> State | str:
    call = turn.call(event.call_id)
    if call is None or call.status != "new":
        return f"call {event.call_id!r} is not new"
    screened = copy_with(call, status="awaiting" if event.needs_approval else "cleared")
    return copy_with(state, turn=copy_with(turn, calls=_replace(turn, call, screened)))


def judge_call(state: State, turn: Turn, event: e.CallApproved | e.CallDenied) -> State | str:
    call = turn.call(event.call_id)
    if call is None or call.status != "awaiting":
        return f"call {event.call_id!r} is not awaiting approval"
    if isinstance(event, e.CallApproved):
        judged = copy_with(call, status="cleared")
    else:
        judged = copy_with(call, status="denied", denial=event.reason)
    return copy_with(
        state,
        turn=copy_with(turn, calls=_replace(turn, call, judged)),
        verdicts=state.verdicts.set(event.call_id, (judged.status == "cleared", turn.number)),
    )


def start_call(state: State, turn: Turn, event: e.ToolStarted) -> State | str:
    call = turn.call(event.call_id)
    if call is None or call.status not in ("new", "cleared", "interrupted"):
        return f"call {event.call_id!r} is not ready to start"
    calls = _replace(turn, call, copy_with(call, status="running", attempts=call.attempts + 1))
    return copy_with(state, turn=copy_with(turn, calls=calls))


def finish_call(state: State, turn: Turn, event: e.ToolFinished) -> State | str:
    call = turn.call(event.result.call_id)
    if call is None or call.status == "finished":
        return f"call {event.result.call_id!r} is not open"
    if event.outcome == "ran" and call.status != "running":
        return f"call {call.request.id!r} is not running"
    if event.outcome == "unknown":
        turn = copy_with(turn, uncertain=(*turn.uncertain, call.request))
    if event.usage.total_tokens:
        state = count_usage(copy_with(state, turn=turn), event.usage)
        turn = state.turn or turn
    calls = _replace(turn, call, copy_with(call, status="finished", result=event.result))
    results = [from_tool(each.result) for each in calls if each.result is not None]
    if len(results) < len(calls):
        return copy_with(state, turn=copy_with(turn, calls=calls))
    timeline = state.timeline.append(*results, *state.deferred)
    return copy_with(state, timeline=timeline, deferred=(), turn=copy_with(turn, calls=()))


def _replace(turn: Turn, old: Call, new: Call) -> tuple[Call, ...]:
    return tuple([new if call is old else call for call in turn.calls])
