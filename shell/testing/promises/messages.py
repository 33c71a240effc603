"""Promise 2: no accepted message is lost."""

from collections.abc import Iterable, Iterator

from attrs import evolve

from turnfold.core.context.notices import as_sent
from turnfold.core.machine import tree
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message, said

from .steps import Breach, Step


def messages_arrive(steps: list[Step]) -> Iterator[Breach]:
    yield from _input_is_sent(steps)
    yield from _timers_fire_once(steps)
    yield from _added_messages_stay(steps)


def _input_is_sent(steps: Iterable[Step]) -> Iterator[Breach]:
    """A message waits until a turn takes it, and is then in every request of that turn."""
    waiting: dict[int, e.InputQueued] = {}
    taken: dict[tree.Path, list[Message]] = {(): []}
    for seq, (logged, path, event, root, sent) in enumerate(steps, 1):
        match event:
            case e.ChildStarted(child, _, prompt):
                taken[*path, child] = [said("user", prompt)]
            case e.ModelCalled():
                rest = iter(sent)
                if lost := next((it for it in taken[path] if as_sent(it) not in rest), None):
                    yield logged, f"the model was not sent {lost.text[:80]!r}"
            case _ if path:
                pass
            case e.InputQueued():
                waiting[seq] = event
            case e.InputGuarded(guarded, queued, message) if queued in waiting:
                if guarded.action == "blocked":
                    del waiting[queued]
                elif message is not None:
                    waiting[queued] = evolve(waiting[queued], message=message)
            case e.TurnStarted():
                taken[()], waiting = [each.message for each in waiting.values()], {}
            case e.Steered():
                taken[()] += [each.message for each in waiting.values() if each.steers]
                waiting = {at: each for at, each in waiting.items() if not each.steers}
            case e.Reset() | e.Ended() | e.Forked():  # their senders are told so
                waiting = {}
        expected = [each.message for each in waiting.values()]
        if [each.message for each in root.inbox] != expected:
            yield logged, f"the inbox should hold {[each.text[:80] for each in expected]}"
            return


def _timers_fire_once(steps: Iterable[Step]) -> Iterator[Breach]:
    timers: dict[int, e.InputScheduled] = {}
    for seq, step in enumerate(steps, 1):
        match event := step.logged:
            case e.InputScheduled():
                timers[seq] = event
            case e.InputQueued(message) if event.timer:
                timer = timers.pop(event.timer, None)
                if timer is None or timer.message != message:
                    yield event, f"event {event.timer} left no timer with this message"
                elif 0 < event.at < timer.due_at:
                    yield event, f"its timer fired {timer.due_at - event.at} ms early"
            case e.Unscheduled(key):
                timers = {at: timer for at, timer in timers.items() if timer.key != key}
            case e.Reset() | e.Ended() | e.Forked():
                timers = {}
        if sorted(timer.seq for timer in step.root.timers) != list(timers):
            yield event, f"the timers should be those of the events {list(timers)}"
            return


def _added_messages_stay(steps: Iterable[Step]) -> Iterator[Breach]:
    """One that was added is in the history by the end of the running turn."""
    added: list[Message] = []
    for step in steps:
        if isinstance(step.logged, e.MessageAdded):
            added.append(step.logged.message)
        if added and step.root.turn is None:
            history = iter(step.root.messages)
            if lost := next((each for each in added if each not in history), None):
                yield step.logged, f"the history lacks the added message {lost.text[:80]!r}"
            added = []
