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
from turnfold.core.machine import calls, intents, turns
from turnfold.core.values import events as e
from turnfold.engine import driver, journal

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
        is_full = state.history_mode.mode == "full"
        return max(0 if is_full else state.length - state.history_mode.limit, len(state.archive))

    patch(request, "window_start", window_start)


def lost_race_counts_as_stored(patch):
    append = journal.Journal._append

    async def careless(self, draft):
        return await append(self, draft) or draft.changes[-1][1].type == "input_queued"

    patch(journal.Journal, "_append", careless)


def lost_acknowledgement_is_sent_again(patch):
    append = journal.Journal._append

    async def careless(self, draft):
        is_stored = await append(self, draft)
        was_heard = self.events[draft.state.seq - 1 :][:1] and self.state is draft.state
        return is_stored and bool(was_heard or draft.changes[-1][1].type != "input_queued")

    patch(journal.Journal, "_append", careless)


def crashed_calls_all_run_again(patch):
    settle = calls._settle

    def careless(state, turn, call, tool):
        return () if call.status == "interrupted" else settle(state, turn, call, tool)

    patch(calls, "_settle", careless)


def uncertain_calls_may_be_repeated(patch):
    patch(calls, "_is_same", lambda *_: False)


def one_approval_clears_every_call(patch):
    judge_call = turns.judge_call

    def careless(state, turn, event):
        after = judge_call(state, turn, event)
        if isinstance(after, str):
            return after
        opened = [
            evolve(call, status="cleared") if call.status == "awaiting" else call
            for call in after.turn.calls
        ]
        return evolve(after, turn=evolve(after.turn, calls=tuple(opened)))

    patch(turns, "judge_call", careless)


def opposing_verdicts_both_succeed(patch):
    judge = intents.judge

    def careless(state, verdict):
        return [] if verdict.call_id in state.verdicts else judge(state, verdict)

    patch(intents, "judge", careless)


def drivers_do_not_take_over_running_calls(patch):
    patch(turns, "take_over", lambda state: evolve(state, epoch=state.seq))


def replies_forget_their_basis(patch):
    perform = driver.perform

    async def careless(setting, command, state):
        facts = await perform(setting, command, state)
        now = setting.journal.state.seq
        return [evolve(it, basis=now) if isinstance(it, e.ModelCalled) else it for it in facts]

    patch(driver, "perform", careless)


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
