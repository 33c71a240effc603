"""Promises 1 to 6, judged by what the model, the tools and the callers saw."""

import json
from collections import Counter

from returns.result import Success

from support.wire_rules import violations
from turnfold.core import ModelFailed, ModelReplied, State, decode_event, reduce
from turnfold.core.context.request import build_request
from turnfold.core.formats.dialects import encode_request
from turnfold.testing.promises import broken_promises, unpaired

from .agents import SERIAL, TAG

# The failures that each kind of call may give, and the faults that excuse two more.
TURN_FAILURES = {"cancelled", "model_error", "truncated", "refused", "max_iterations"}
MAY_FAIL_WITH = {
    "send": TURN_FAILURES,
    "resume": TURN_FAILURES,
    "approve": {*TURN_FAILURES, "conflict", "invalid_input"},
    "deny": {*TURN_FAILURES, "conflict", "invalid_input"},
    "compact": {"busy", "model_error"},
}
EXCUSES = {
    "lock_lost": ["lost lock", "late append"],
    "store_error": ["long outage", "brief outage", "lost acknowledgement", "late append"],
}


def breaches(cluster, application):
    events = [decode_event(line).unwrap() for line in cluster.disk.lines]
    checks = [_requests, _messages, _effects, _approvals, _callers, _truth]
    found = [
        f"promise {number}: {breach}"
        for number, check in enumerate(checks, 1)
        for breach in check(cluster, application, events)
    ]
    return found + broken_promises(events)


def _of_type(events, type):
    return [event for event in events if event.type == type]


def _told(application, *kinds):
    """The calls that returned, in a process that lived to hear it."""
    for act in application.acts:
        if act.kind in kinds and act.was_heard and not act.task.exception():
            yield act, act.task.result()


def _requests(cluster, application, events):
    for serial, (body, request, _) in enumerate(cluster.requests):
        model = request.model
        wrong = violations(model.dialect, json.loads(body), model.provider)
        yield from (f"request #{serial}: {how}" for how in [*wrong, *unpaired(request.messages)])


def _messages(cluster, application, events):
    inputs = _of_type(events, "input_queued")
    stored_at = {event.message.text: event.seq for event in inputs}
    yield from _repeats((event.message.text for event in inputs), "was stored")
    for serial, (body, _, log_length) in enumerate(cluster.requests):
        for tag in TAG.findall(body.decode()):
            if stored_at.get(tag, log_length + 1) > log_length:
                yield f"request #{serial} held {tag} before the log did"

    for act, result in _told(application, "send", "submit"):
        if isinstance(result, Success) and act.subject not in stored_at:
            yield f"{act.subject} was accepted, and is not in the log"
        reply = result.value_or(None)
        if reply and reply.status == "done" and act.subject not in reply.content:
            yield f"the sender of {act.subject} got the answer to another message: {reply.content}"
    for caller in application.callers:
        if caller.process.is_alive and application.has_caught_up:
            unread = [caller.queue.get_nowait() for _ in range(caller.queue.qsize())]
            lost = [tag for tag in caller.typed if tag not in stored_at and tag not in unread]
            yield from (f"{tag} left the queue, and is not in the log" for tag in lost)

    answers = " ".join(event.message.text for event in _of_type(events, "model_replied"))
    yield from _repeats(TAG.findall(answers), "was answered")
    if application.has_caught_up:
        for event in inputs:
            if event.message.text not in answers and not _is_cut_off(events[event.seq :]):
                yield f"{event.message.text} was never answered"


def _is_cut_off(later):
    """Whether a message was dropped, or a turn that may have taken it failed: senders are told."""
    turns_begun = 0
    for event in later:
        turns_begun += event.type == "turn_started"
        if turns_begun > 1:
            return False
        if event.type in ("reset", "ended") or (event.type == "turn_ended" and event.problem):
            return True
    return False


def _repeats(items, what):
    return (f"{item} {what} {times} times" for item, times in Counter(items).items() if times > 1)


def _effects(cluster, application, events):
    starts, runs, keys = _of_type(events, "tool_started"), Counter(), {}
    for name, call_id, key, log_length in cluster.effects:
        runs[call_id] += 1
        if runs[call_id] > (3 if name == "lookup" else 1):
            yield f"{name} ran {runs[call_id]} times for {call_id}"
        if runs[call_id] > sum(it.call_id == call_id and it.seq <= log_length for it in starts):
            yield f"{name} ran for {call_id} before its start was stored"
        keys[call_id, key] = True
    yield from _repeats((call_id for call_id, _ in keys), "changed its idempotency key, counting")
    yield from _repeats((key for _, key in keys), "was a call's idempotency key")
    for event in _of_type(events, "tool_finished"):
        call_id = event.result.call_id
        if event.outcome != "unknown" and (event.outcome == "ran") != (call_id in runs):
            yield f"{call_id} ran {runs[call_id]} times, and the model is told {event.outcome}"


def _approvals(cluster, application, events):
    replies = _of_type(events, "model_replied")
    orders = {call.id: call.arguments["order"] for it in replies for call in it.message.tool_calls}
    approvals = [act for act in application.acts if act.kind == "approve"]
    for name, call_id, _, log_length in cluster.effects:
        is_approved = any(it.subject == call_id and it.log_length < log_length for it in approvals)
        if not is_approved and (name == "refund" or (name == "discount" and orders[call_id] > 1)):
            yield f"{name} ran for {call_id}, which nobody had approved"
    granted = {
        (act.kind, act.subject)
        for act, result in _told(application, "approve", "deny")
        if isinstance(result, Success)
    }
    for call_id in sorted(call_id for kind, call_id in granted if kind == "deny"):
        if ("approve", call_id) in granted or any(it[1] == call_id for it in cluster.effects):
            yield f"{call_id} was denied, and also approved or run"


def _callers(cluster, application, events):
    yield from (f"a task raised {error!r}" for error in cluster.loop.errors)
    excused = {kind for kind, faults in EXCUSES.items() if cluster.struck.keys() & faults}
    excused |= {"ended"} if _of_type(events, "ended") else set()
    for act in application.acts:
        if act.task.cancelled() and act.caller.process.is_alive and not act.was_cancelled:
            yield f"{act.kind} {act.subject} raised CancelledError, though nobody cancelled it"
        elif act.was_heard and (error := act.task.exception()):
            yield f"{act.kind} {act.subject} raised {error!r}"
        elif act.was_heard:
            error = act.task.result().swap().value_or(None)
            if error and error.kind not in excused | MAY_FAIL_WITH.get(act.kind, set()):
                yield f"{act.kind} {act.subject} failed with {error}"
    for caller in application.callers:
        for error in caller.errors if caller.process.is_alive else ():
            if error.kind not in excused | TURN_FAILURES:
                yield f"on_error was told {error}"


def _truth(cluster, application, events):
    states = [State()]
    for event in events:
        if (state := reduce(states[-1], event).value_or(None)) is None:
            return  # `broken_promises` says why
        states.append(state)
    for event in events:
        if isinstance(event, ModelReplied | ModelFailed):
            text = event.message.text if isinstance(event, ModelReplied) else str(event.fault)
            if serial := SERIAL.search(text):
                rebuilt = build_request(states[event.basis], event.model, stream=event.streamed)
                if encode_request(rebuilt) != cluster.requests[int(serial[1])][0]:
                    yield f"the request of event {event.seq} is not rebuilt as it was sent"
            else:
                yield f"event {event.seq} answers no request that the model received"
    for caller in application.callers:
        if caller.process.is_alive:
            live = caller.chat._handle.log.state
            if live.seq > len(events) or live != states[live.seq]:
                yield f"the state of {caller.process.name} is not the replay of the log"
            elif application.has_caught_up and caller.chat.events() != events:
                yield f"{caller.process.name} has other events than the log"
