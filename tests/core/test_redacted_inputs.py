"""Which messages a redaction says that it has changed."""

from attrs import evolve

from turnfold.core.log.redaction import Redaction
from turnfold.core.values import events as e
from turnfold.core.values.messages import said


def test_they_are_named_by_the_events_that_brought_them():
    events = [
        e.Opened(),
        e.MessageAdded(said("user", "4111")),
        e.MessageAdded(said("user", "Hello")),
        e.ValueSet("state", "card", "4111"),
        e.InputQueued(said("user", "raw")),
        e.InputGuarded(e.Guarded("replaced"), 5, said("user", "4111, reworded")),
        e.TurnStarted(),
        e.ModelReplied(said("assistant", "4111 it is.")),
        e.TurnEnded(1),
    ]
    redaction = Redaction(lambda text: text.replace("4111", "#"))
    assert redaction.take([evolve(it, seq=seq) for seq, it in enumerate(events, 1)]) is None
    assert redaction.conclusion(0)[0].inputs == (2, 5)
