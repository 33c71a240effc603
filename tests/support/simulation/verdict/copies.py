"""Imports, rewinds and forks take a history, and none of the work that was open in it."""

from turnfold.core import replay
from turnfold.testing.promises import broken_promises

from ..agents import TAG
from .notes import is_as_written, life_of, request_for, steps_of, successes


def an_import_replaces_the_history(cluster, application):
    """No model hears of an earlier message again, and no call that came with it is run."""
    for life in cluster.disk.lives:
        sent, gone, imported_calls = set(), set(), set()
        for seq, _, event in steps_of(life):
            if event.type == "input_queued":
                sent.update(TAG.findall(event.message.text))
            elif event.type == "imported":
                gone |= sent
                imported_calls.update(call.id for it in event.messages for call in it.tool_calls)
            elif event.type == "tool_started" and event.call_id in imported_calls:
                yield f"event {seq} starts {event.call_id}, which was imported"
            elif event.type == "model_replied" and (asked := request_for(cluster, event)):
                for tag in sorted(gone.intersection(TAG.findall(asked.body.decode()))):
                    yield f"the request of event {seq} held {tag}, from before an import"


def a_rewind_takes_its_message_back(cluster, application):
    """The agent is not sent it again, unless its sender sends it again."""
    for life in cluster.disk.lives:
        gone = set()
        for seq, path, event in steps_of(life):
            if event.type == "rewound":
                gone.update(TAG.findall(life.events[event.inputs[0] - 1].message.text))
            elif event.type == "input_queued" and not path:
                gone.difference_update(TAG.findall(event.message.text))
            elif event.type == "model_replied" and (asked := request_for(cluster, event)):
                said = (TAG.match(it.text) for it in asked.request.messages if it.role == "user")
                for tag in sorted(gone.intersection(it[0] for it in said if it)):
                    yield f"the request of event {seq} held {tag}, which was taken back"


def a_fork_inherits_no_work(cluster, application):
    disk = cluster.disk
    for effect in (it for it in cluster.effects if life_of(cluster, it) is None):
        yield f"{effect.tool} ran in a fork, which nobody had resumed"
    for act, _ in successes(application, "fork"):
        if act.subject not in disk.forks:
            yield f"the fork {act.subject} was made, and is not in the store"
    for act in (it for it in application.acts if it.kind == "fork" and it.subject in disk.forks):
        events, at, name = disk.forks[act.subject], act.detail, f"the fork {act.subject}"
        if not any(is_as_written(events[:at], life, 0, at) for life in disk.lives):
            yield f"{name} does not begin with the first {at} events"
        if broken := broken_promises(events):
            yield f"in {name}, {broken[0]}"
            continue
        state = replay(events).unwrap()
        waits = state.pending_approvals or state.deferred_calls or state.timers
        if waits or state.turn or state.inbox or state.background or state.children:
            yield f"{name} has work that its parent may still do"
