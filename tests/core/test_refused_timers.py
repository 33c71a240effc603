"""A timer whose text a guard refuses after it has fired, so that the store overwrites it."""

import pytest
from attrs import evolve

from turnfold.core import State
from turnfold.core.log.redaction import overwritten
from turnfold.core.machine import intents, reducer
from turnfold.core.values import events as e
from turnfold.core.values.messages import said

SECRET = said("user", "4111")


@pytest.mark.parametrize(
    "verdict",
    [
        e.InputGuarded(e.Guarded("replaced"), 3, said("user", "****")),
        e.InputGuarded(e.Guarded("blocked", "no cards"), 3),
    ],
    ids=["replaced", "blocked"],
)
def test_a_retry_is_known_whether_the_log_was_read_before_or_after(verdict):
    events = [e.Opened(), e.InputScheduled(SECRET, 5, key="k"), e.InputQueued(SECRET, timer=2)]
    *earlier, verdict = (evolve(it, seq=seq) for seq, it in enumerate([*events, verdict], 1))
    before, after = (
        reducer.fold(reducer.step, State(), [*log, verdict]).unwrap()
        for log in (earlier, [earlier[0], *overwritten(earlier, [verdict])])
    )
    assert before.ledger.to_dict() == after.ledger.to_dict()
    for state in (before, after):
        assert intents.send(state, SECRET, when="after_turn", key="k", due_at=5) == []
        assert intents.send(state, SECRET, when="after_turn", key="k", due_at=6).kind == "conflict"
