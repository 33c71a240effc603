"""Promise 2: no accepted message is lost, and none gets round the guards."""

from ..agents import TAG
from ..tools import FORBIDDEN, SECRET
from .notes import of_type, repeats, successes


def _inputs(life):
    """Each message's tag, with the event that first stored it."""
    stored = of_type(life.events, "input_queued", "input_scheduled")
    first = (event for event in stored if not getattr(event, "timer", 0))
    return [(tag, event) for event in first for tag in TAG.findall(event.message.text)]


def none_is_lost(cluster, application):
    stored_at = {}
    for life in reversed(cluster.disk.lives):
        inputs = _inputs(life)
        stored_at |= {tag: life.start + event.seq for tag, event in reversed(inputs)}
        rewinds = of_type(life.events, "rewound")  # they free keys, as a dropped timer does
        freed = {key for event in rewinds for key in event.keys}
        fired = {event.timer for event in of_type(life.events, "input_queued")}
        freed |= {it.key for it in of_type(life.events, "input_scheduled") if it.seq not in fired}
        yield from repeats((tag for tag, _ in inputs if tag not in freed), "was stored")
        yield from repeats(TAG.findall(_lasting_answers(life)), "was answered")
    for serial, asked in enumerate(cluster.requests):
        for tag in TAG.findall(asked.body.decode()):
            if stored_at.get(tag, asked.written + 1) > asked.written:
                yield f"request #{serial} held {tag} before the log did"

    added = (it for life in cluster.disk.lives for it in of_type(life.events, "message_added"))
    by_people = {event.message.text for event in added if event.answers}  # during a pause
    for act, reply in successes(application, "send", "submit"):
        if act.subject not in stored_at:
            yield f"{act.subject} was accepted, and is not in the log"
        is_answered = reply and reply.status == "done" and reply.content not in by_people
        if is_answered and act.subject not in reply.content:
            yield f"the sender of {act.subject} got the answer to another message: {reply.content}"
    if application.has_caught_up:
        for caller in (each for each in application.callers if each.process.is_alive):
            unread = [caller.queue.get_nowait() for _ in range(caller.queue.qsize())]
            lost = [tag for tag in caller.typed if tag not in stored_at and tag not in unread]
            yield from (f"{tag} left the queue, and is not in the log" for tag in lost)
        yield from _unanswered(cluster.disk.lives[-1])


def _answers(life):
    said = [event.message.text for event in of_type(life.events, "model_replied")]
    return " ".join([*said, *(event.text for event in of_type(life.events, "answered"))])


def _lasting_answers(life):
    """No provider has accepted a final tool's answer yet, so a refusal may withdraw it."""
    answers, unseen = [], []
    for event in life.events:
        if event.type == "model_replied" and event.stop == "refused":
            unseen.append((event.seq, event.message.text))
        elif event.type == "model_replied":
            answers, unseen = [*answers, *unseen, (event.seq, event.message.text)], []
        elif event.type == "answered":
            unseen.append((event.seq, event.text))
        elif event.type == "withdrawn":
            unseen = []
        elif event.type == "rewound":
            answers, unseen = ([it for it in of if it[0] < event.since] for of in (answers, unseen))
    return " ".join(text for _, text in [*answers, *unseen])


def _unanswered(life):
    answers = _answers(life)
    for event in of_type(life.events, "input_queued"):
        for tag in TAG.findall(event.message.text):
            if tag not in answers and not _is_cut_off(event, life.events[event.seq :]):
                yield f"{tag} was never answered"


def _is_cut_off(queued, later):
    """Whether a message was dropped, or a turn that may have taken it failed: senders are told."""
    turns_begun = 0
    for event in later:
        turns_begun += event.type == "turn_started"
        if turns_begun > 1:
            return False
        if event.type in ("reset", "ended") or (event.type == "turn_ended" and event.problem):
            return True
        if event.type == "message_added" and event.answers and not turns_begun:  # by a person
            return True
        is_verdict = event.type == "input_guarded" and event.queued == queued.seq
        if is_verdict and event.guarded.action == "blocked":
            return True
    return False


def guards_are_not_bypassed(cluster, application):
    """Only a remote client that lacks the guards may store what they would refuse."""
    if "guards" not in cluster.features:
        return
    sent = (act for act in application.acts if act.kind in ("send", "submit"))
    unguarded = {act.subject for act in sent if not act.caller.has_guards}
    places = {f"request #{at}": it.body.decode() for at, it in enumerate(cluster.requests)}
    for line in cluster.disk.lines:
        is_input = '"type":"input_queued"' in line or '"type":"input_scheduled"' in line
        if not (is_input and unguarded.intersection(TAG.findall(line))):
            places[line] = line
    for act in (act for act in application.acts if act.kind == "watch"):
        places[f"the text that {act.caller.process.name} watched"] = "".join(
            item.text for item in act.detail.items if not hasattr(item, "seq")
        )
    for place, text in places.items():
        if SECRET in text or FORBIDDEN in text:
            yield f"what a guard refuses is in {place[:200]}"


def lines_are_kept(cluster, application):
    lines = [event.text for event in of_type(cluster.disk.events, "group_line_added")]
    yield from repeats(lines, "was stored")
    for act, _ in successes(application, "add_line"):
        if act.subject not in lines:
            yield f"{act.subject} was accepted, and is not in the log"
