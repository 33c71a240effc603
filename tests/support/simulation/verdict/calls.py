"""Promises 3 and 4, from what really reached the tools."""

from collections import Counter

from ..tools import BLOCKED_ORDER, REPLACED_ORDER
from .notes import is_within_one_life, life_of, of_type, repeats, successes, unwrapped

_OURS = {"lookup", "charge", "refund", "discount", "export", "credit_check"}
_OURS |= {"sign_off", "audit", "track"}


def effects_happen_once(cluster, application):
    for life in cluster.disk.lives:
        effects = [it for it in cluster.effects if life_of(cluster, it) is life]
        yield from _of_one_log(life, effects, is_group="group" in cluster.features)


def _of_one_log(life, effects, is_group):
    steps = [(life.start + event.seq, unwrapped(event)) for event in life.events]
    starts = [(at, event.call_id) for at, event in steps if event.type == "tool_started"]
    runs = Counter()
    for name, call_id, key, _, written in effects:
        runs[key] += 1
        if runs[key] > (3 if name == "lookup" else 1):
            yield f"{name} ran {runs[key]} times for {call_id}"
        if runs[key] > sum(id == call_id and at <= written for at, id in starts):
            yield f"{name} ran for {call_id} before its start was stored"
    if is_group:  # where each speech has call ids of its own
        return
    keys = dict.fromkeys((it.call_id, it.key) for it in effects)
    yield from repeats((call_id for call_id, _ in keys), "changed its idempotency key, counting")
    yield from repeats((key for _, key in keys), "was a call's idempotency key")
    events, ran = [event for _, event in steps], {it.call_id for it in effects}
    names = {c.id: c.name for it in of_type(events, "model_replied") for c in it.message.tool_calls}
    for event in of_type(events, "tool_finished"):
        id, outcome = event.result.call_id, event.outcome
        if event.credit is not None:  # it has the result of an earlier call
            if id in ran or (names[id] in _OURS and event.credit not in ran):
                yield f"{id} spends the credit of {event.credit}, and the wrong one of them ran"
            continue
        says_it_ran = outcome == "ran" and "not run" not in event.result.content
        if names[id] in _OURS and outcome != "unknown" and says_it_ran != (id in ran):
            yield f"{id} ran: {id in ran}, and the model is told {outcome}: {event.result.content}"


def one_result_wins(cluster, application):
    acts = [it for it, _ in successes(application, "resolve") if is_within_one_life(cluster, it)]
    given = dict.fromkeys((act.subject, act.detail) for act in acts)
    yield from repeats((id for id, _ in given), "was resolved with another result, counting")
    for event in of_type(map(unwrapped, cluster.disk.lives[0].events), "tool_finished"):
        for id, score in given:
            is_closed = event.outcome == "unknown" and "guards" in cluster.features
            if id == event.result.call_id and event.result.content != score and not is_closed:
                yield f"{id} was given {score}, and the model is told {event.result.content}"


def _needs_approval(effect):
    is_large = effect.arguments["order"] > 1
    return effect.tool == "refund" or (effect.tool in ("discount", "export", "audit") and is_large)


def approvals_are_kept(cluster, application):
    approvals = [act for act in application.acts if act.kind == "approve"]
    for effect in cluster.effects:
        name, id, _, arguments, written = effect
        if arguments["order"] in (BLOCKED_ORDER, REPLACED_ORDER):
            yield f"{name} ran for {id} with arguments that a guard refuses"
        # Approval is asked again under an id that begins with the call's own.
        given = [it for it in approvals if it.subject.partition("-")[0] == id]
        given = [it.detail for it in given if it.written < written]
        if _needs_approval(effect) and not given:
            yield f"{name} ran for {id}, which nobody had approved"
        elif _needs_approval(effect) and not any(it.items() <= arguments.items() for it in given):
            yield f"{name} ran for {id} with {arguments}, and its approvers saw {given}"
    granted = {
        (act.kind, act.subject)
        for act, _ in successes(application, "approve", "deny")
        if is_within_one_life(cluster, act)
    }
    ran = {it.call_id for it in cluster.effects if life_of(cluster, it) is cluster.disk.lives[0]}
    for id in sorted(id for kind, id in granted if kind == "deny"):
        if ("approve", id) in granted or id.partition("-")[0] in ran:
            yield f"{id} was denied, and also approved or run"


def only_large_orders_are_approved(cluster, application):
    """That is the rule of the group's `approve`."""
    for effect in cluster.effects:
        if effect.tool == "refund" and effect.arguments["order"] == 1:
            yield f"refund ran for {effect.call_id}, which nobody had approved"
