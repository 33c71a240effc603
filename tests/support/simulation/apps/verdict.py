"""The promises of two apps on one store, judged by what their tools, models and callers saw."""

import json
from collections import defaultdict

from turnfold.session import session_of
from turnfold.testing.promises import broken_promises

from ..verdict.notes import of_type, repeats, successes
from ..verdict.told import EXCUSES
from .agents import SLEEP, TICKET, is_blocked
from .store import is_ticket

_OF_A_TURN = {"cancelled", "model_error", "program_error", "diverged"}
_DRIVING = ("send", "resume", "approve", "deny")
_MAY_FAIL_WITH = {
    "send": _OF_A_TURN,
    "resume": _OF_A_TURN,
    "approve": {*_OF_A_TURN, "conflict", "invalid_input"},
    "deny": {*_OF_A_TURN, "conflict", "invalid_input"},
    "rewind": {"busy", "invalid_input"},
    "redact": {"busy"},
    "intrude": {"not_found", "unknown_agent", "invalid_input"},
}


def each_app_keeps_to_its_own(cluster, apps):
    for log in cluster.disk.logs:
        for event, process in zip(log.events, log.writers, strict=True):
            if process and process.app != log.app:
                yield f"{process.app.title} wrote {event.type} in the log {log.id}"
                break
    for text, process, _ in cluster.requests:
        if others := {title for title, _ in TICKET.findall(text)} - {process.app.title}:
            yield f"the model of {process.app.title} was sent a ticket of {others.pop()}"
    for act, seen in successes(apps, "intrude"):
        if seen:
            yield f"{act.caller.process.app.title} was let into {act.subject}"
    for act, listed in successes(apps, "list"):
        title = act.caller.process.app.title
        yield from (f"{title} lists {it.id}" for it in listed if not it.id.startswith(title))


def _ticket_of(queued):
    return TICKET.search(queued.message.text)[0]


def _turns(log):
    """Each turn's end or halt, who wrote that, and the tickets it had taken, by their senders."""
    waiting, taken = [], []
    for event, process in zip(log.events, log.writers, strict=True):
        if event.type == "input_queued":
            waiting.append(event)
        elif event.type == "turn_started":
            count = 1 if log.app.is_workflow else len(waiting)
            taken, waiting = waiting[:count], waiting[count:]
        elif event.type == "steered":
            taken += [it for at, it in enumerate(waiting) if at < event.joined or it.steers]
            waiting = [it for it in waiting if it not in taken]
        elif event.type in ("turn_ended", "program_failed"):
            tickets = filter(is_ticket, taken)
            yield event, process, [(_ticket_of(it), log.writers[it.seq - 1]) for it in tickets]


def tickets_are_answered(cluster, apps):
    """An outage is shorter than an hour, so it may fail only a turn that its own sender drives."""
    stored = set()
    for log in cluster.disk.logs:
        sent = {_ticket_of(it) for it in log.events if is_ticket(it)}
        stored |= sent
        answers = " ".join(it.message.text for it in of_type(log.events, "model_replied"))
        for event, process, taken in _turns(log):
            if event.problem and event.problem.kind == "model_error":
                for ticket in (ticket for ticket, sender in taken if sender is not process):
                    yield f"{ticket} was left to a worker, and was failed in an outage"
            if event.problem and event.type == "turn_ended":
                sent -= {ticket for ticket, _ in taken}
        if apps.has_caught_up or log.is_expired:
            how = "expired before it was answered" if log.is_expired else "was never answered"
            yield from (f"{ticket} {how}" for ticket in sorted(sent) if ticket not in answers)
    for act, _ in successes(apps, "send", "submit"):
        if act.subject not in stored:
            yield f"{act.subject} was accepted, and is in no log"


def senders_drive_their_own_turns(cluster, apps):
    """No worker starts one, while its sender has the agent and is the only such caller to wait."""
    if cluster.struck.keys() & {"lost lock", "brief outage", "long outage"}:
        return  # in which a claim may be lost, or not be had
    workers = {act.caller.process for act in apps.acts if act.kind == "serve"}
    waits = [it for it in apps.acts if it.kind in _DRIVING and not it.caller.is_remote]
    for act in (it for it in waits if it.kind == "send" and not it.was_cancelled):
        others = (it for it in waits if it is not act and it.caller.id == act.caller.id)
        if any(it.began_at <= act.ended_at and act.began_at <= it.ended_at for it in others):
            continue
        for log in (it for it in cluster.disk.logs if it.id == act.caller.id):
            is_queued = may_join = False
            in_background = 0  # whoever runs such a call drives all turns
            for event, process, at in zip(log.events, log.writers, log.times, strict=True):
                if event.type == "call_backgrounded":
                    in_background += 1
                elif is_ticket(event):
                    if _ticket_of(event) == act.subject and at >= act.began_at:
                        is_queued, may_join = True, event.steers or event.joins
                elif event.type == "steered":  # into a turn that was under way, as it asked
                    is_queued = is_queued and not may_join
                elif event.type == "input_queued":
                    in_background -= 1
                elif event.type == "turn_started" and is_queued and at < act.ended_at:
                    is_queued = False
                    if process in workers and not in_background:
                        yield f"a worker took a turn while {act.subject} had its sender waiting"


def orders_are_settled_once(cluster, apps):
    """Through mended scripts, rewinds and deploys. After a failed turn a model may ask anew.

    So it may if the order's log has expired, just as its customer sent the ticket again.
    """
    deeds = defaultdict(list)
    for deed in (it for it in cluster.effects if it.tool in ("refund", "charge")):
        deeds[deed.tool, deed.order].append(deed)
    for (name, order), (first, *later) in deeds.items():
        logs = [log for log in cluster.disk.logs if log.app == first.process.app]
        failures = [
            log.places[event.seq - 1]
            for log in logs
            for event in of_type(log.events, "turn_ended")
            if event.problem and not log.app.is_workflow
        ]
        ends = [
            log.places[-1]
            for log in logs
            if log.is_expired
            and any(is_ticket(it) and _ticket_of(it).endswith(f" {order}>") for it in log.events)
        ]
        if later and not any(first.written <= it <= later[-1].written for it in failures + ends):
            yield f"{name} ran {len(later) + 1} times for the order {order}"


def rules_are_those_of_the_release(cluster, apps):
    """Whichever release had screened the call, the one that runs it has its own rules obeyed."""
    approvals = [act for act in apps.acts if act.kind == "approve"]
    for name, order, process, _, written in cluster.effects:
        is_strict = process.release.is_strict
        is_approved = any(it.detail == (name, order) and it.written < written for it in approvals)
        if (name == "refund" or (name == "charge" and is_strict)) and not is_approved:
            yield f"{process.name} ran {name}({order}), which nobody had approved"
        if name == "refund" and is_strict and is_blocked(order):
            yield f"{process.name} ran {name}({order}), which its guard refuses"


def runs_keep_their_waits(cluster, apps):
    """A signal is taken once, a sleep is slept, and what a run reports is what was done."""
    charged = {it.order: it.at for it in cluster.effects if it.tool == "charge"}
    for log in (it for it in cluster.disk.logs if it.app.is_workflow):
        replies = (it.message for it in of_type(log.events, "model_replied"))
        results = [json.loads(it.text) for it in replies if not it.tool_calls]
        if not all(isinstance(it["parcels"], list) for it in results):
            yield f"gather gave its values out of order: {results}"
            continue
        parcels = [scan for it in results for scan in it["parcels"]]
        yield from repeats(parcels, "is a signal that was taken")
        if parcels != sorted(
            parcels, key=[it.text for it in of_type(log.events, "signalled")].index
        ):
            yield f"the signals were taken in the order {parcels}"
        for result in results:
            order, status = int(TICKET.search(result["ticket"])[2]), result["charge"]
            sent_at = next(it.began_at for it in apps.acts if it.subject == result["ticket"])
            if status != "unknown" and (status == "done") != (order in charged):
                yield f"{result['ticket']} was charged: {order in charged}; its run says {status}"
            if charged.get(order, float("inf")) < sent_at + SLEEP - 0.001:
                yield f"{result['ticket']} was charged before its sleep was over"


def redacted_text_is_gone(cluster, apps):
    """From the store, from every object that has read on, and from what drivers then send."""
    for act, _ in successes(apps, "redact"):
        card, log = act.subject, cluster.disk.log_with(act.subject)
        if card in repr(log.stored) and not log.is_expired:
            yield f"{card} is still in the store"
        if (seq := log.redactions.get(card)) is None:
            continue
        caught_up = dict(zip(log.writers[: seq - 1 : -1], log.places[: seq - 1 : -1], strict=True))
        for text, process, written in cluster.requests:
            if card in text and caught_up.get(process, written) < written:
                yield f"{process.name} sent {card} to the model after it had read the redaction"
        for seat in (it for it in apps.callers if it.id == log.id and it.process.is_alive):
            client = session_of(seat.chat).log
            held = repr((client.events, list(client.state.history.items)))
            if client.state.seq >= seq and card in held:
                yield f"{seat.process.name} still holds {card}"


def no_surprise(cluster, apps):
    yield from (f"a task raised {error!r}" for error in cluster.loop.errors)
    excused = {kind for kind, faults in EXCUSES.items() if cluster.struck.keys() & faults}
    excused |= {"store_error"} if any(it.is_expired for it in cluster.disk.logs) else set()
    for error in cluster.logged:
        is_ours = "crashed" in str(error) or "the bank is down" in str(error)
        if not (is_ours or getattr(error, "kind", None) in excused):
            yield f"{error!r} was logged"
    may_clash = not any(app.is_named for app in apps.apps)
    for act in (it for it in apps.acts if it.was_heard):
        error = act.task.exception() or act.task.result().swap().value_or(None)
        allowed = excused | _MAY_FAIL_WITH.get(act.kind, set())
        if not act.caller.process.app.is_named and (act.caller.is_remote or may_clash):
            allowed = allowed | {"unknown_agent"}  # neither a worker nor a new log can tell which
        is_raised = act.task.exception() and act.kind != "serve"
        if is_raised or (error and getattr(error, "kind", None) not in allowed):
            yield f"{act.kind} {act.subject} failed with {error!r}"


_CHECKS = [
    ("promise 8", each_app_keeps_to_its_own),
    ("promise 8", senders_drive_their_own_turns),
    ("promise 2", tickets_are_answered),
    ("promise 3", orders_are_settled_once),
    ("promise 4", rules_are_those_of_the_release),
    ("promise 5", no_surprise),
    ("workflows", runs_keep_their_waits),
    ("redaction", redacted_text_is_gone),
]


def breaches(cluster, apps):
    seen = [f"{name}: {how}" for name, check in _CHECKS for how in check(cluster, apps)]
    return seen + [how for log in cluster.disk.logs for how in broken_promises(log.stored)]
