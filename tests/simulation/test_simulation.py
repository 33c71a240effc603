"""A quick batch of seeds, and proof that the simulation repeats and that it can fail."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from attrs import evolve

from support.simulation.cluster import FAULTS
from support.simulation.run import Failed, simulate
from turnfold.core.context import request
from turnfold.core.machine import intents, ledger, outcomes
from turnfold.core.machine.policy import scheduling
from turnfold.core.machine.transitions import Impossible, calls
from turnfold.core.values import events as e
from turnfold.engine import log, tool_calls

SWEEP = Path(__file__).with_name("sweep.py")


def test_a_batch_of_seeds_keeps_every_promise_through_every_fault():
    struck = Counter()
    for seed in range(1, 81):
        struck += simulate(seed).struck
    assert struck.keys() == FAULTS.keys()


def test_a_seed_gives_the_same_run_in_any_process():
    def trace(hash_seed):
        command = [sys.executable, SWEEP, "1", "6", "--trace"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    output = trace("1").stdout  # which ends in a digest of the logs
    assert output == trace("2").stdout
    assert "\n".join(simulate(6).trace) in output
    assert simulate(6).disk.lines == simulate(6).disk.lines != simulate(5).disk.lines


# Faults that a careless change could bring in. Each takes `monkeypatch.setattr`.


def window_cuts_anywhere(patch):
    def window_start(state):
        mode, history = state.setup.history_mode, state.history
        return max(0 if mode.mode == "full" else history.length - mode.limit, history.evicted)

    patch(request, "window_start", window_start)


def lost_race_counts_as_stored(patch):
    append = log.Log._append

    async def careless(self, draft):
        return await append(self, draft) or draft.changes[-1][1].type == "input_queued"

    patch(log.Log, "_append", careless)


def lost_acknowledgement_is_sent_again(patch):
    append = log.Log._append

    async def careless(self, draft):
        is_stored = await append(self, draft)
        was_heard = self.events[draft.state.seq - 1 :][:1] and self.state is draft.state
        return is_stored and bool(was_heard or draft.changes[-1][1].type != "input_queued")

    patch(log.Log, "_append", careless)


def crashed_calls_all_run_again(patch):
    settle = scheduling._settle

    def careless(state, call, *others):
        return None if call.status == "interrupted" else settle(state, call, *others)

    patch(scheduling, "_settle", careless)


def uncertain_calls_may_be_repeated(patch):
    patch(scheduling, "refusal_to_repeat", lambda *_: None)
    patch(tool_calls, "refusal_to_repeat", lambda *_: None)


def one_approval_clears_every_call(patch):
    judge = calls.judge

    def careless(state, event):
        after = judge(state, event)
        for call in () if isinstance(after, Impossible) else after.turn.calls.values():
            if call.status == "awaiting":
                after = calls.put(after, evolve(call, status="cleared"))
        return after

    patch(calls, "judge", careless)


def opposing_verdicts_both_succeed(patch):
    judge = intents.judge

    def careless(state, verdict):
        return [] if ledger.VERDICTS.get(state, verdict.call_id) else judge(state, verdict)

    patch(intents, "judge", careless)


def drivers_do_not_take_over_running_calls(patch):
    patch(calls, "take_over", lambda state, now: state)


def replies_forget_their_basis(patch):
    to_record = outcomes.to_record

    def careless(task, events, root):
        facts = to_record(task, events, root)
        return [evolve(it, basis=root.seq) if isinstance(it, e.ModelCalled) else it for it in facts]

    patch(outcomes, "to_record", careless)


@pytest.mark.parametrize(
    ("sabotage", "promise", "symptom"),
    [
        (window_cuts_anywhere, 1, "is out of place"),
        (lost_race_counts_as_stored, 2, "is not in the log"),
        (lost_acknowledgement_is_sent_again, 2, "was stored 2 times"),
        (crashed_calls_all_run_again, 3, "ran 2 times"),
        (uncertain_calls_may_be_repeated, 3, "repeats a call whose outcome is unknown"),
        (one_approval_clears_every_call, 4, "nobody had approved"),
        (opposing_verdicts_both_succeed, 4, "was denied, and also approved"),
        (drivers_do_not_take_over_running_calls, 5, "hang"),
        (replies_forget_their_basis, 6, "is not rebuilt as it was sent"),
    ],
)
def test_breaking_a_promise_is_caught(sabotage, promise, symptom, monkeypatch):
    sabotage(monkeypatch.setattr)
    for seed in range(1, 1001):
        try:
            simulate(seed)
        except Failed as failure:
            if any(
                it.startswith(f"promise {promise}") and symptom in it for it in failure.problems
            ):
                assert f"sweep.py {seed} {seed}" in str(failure)
                return
    pytest.fail("a thousand seeds did not notice")
