"""A quick batch of seeds, and proof that the simulation repeats and that it can fail."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.simulation.cluster import FAULTS, FEATURES, Cluster
from support.simulation.planted import PLANTED, hunt
from support.simulation.run import simulate

SWEEP = Path(__file__).with_name("sweep.py")


@pytest.mark.parametrize("seed", range(1, 11))
def test_a_seed_keeps_every_promise(seed):
    simulate(seed)


@pytest.mark.slow
def test_a_batch_of_seeds_keeps_every_promise_through_every_fault():
    unseen = {*FAULTS, *FEATURES}
    for seed in range(1, 201):
        if 10 < seed <= 30 or unseen & {*(cluster := Cluster(seed)).chances, *cluster.features}:
            unseen -= {*(cluster := simulate(seed)).struck, *cluster.features}
    assert not unseen


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1002718, id="a listener's burst waits behind unguarded input"),
        pytest.param(1003808, id="a listener has claimed a log that is deleted"),
        pytest.param(1002112, id="a refused verdict lets go of its claim, with work waiting"),
        pytest.param(155, id="a message that joined after a failed script is rewound"),
    ],
)
def test_a_rare_case_keeps_every_promise(seed):
    simulate(seed)


def test_a_seed_gives_the_same_run_again():
    assert simulate(2).disk.lines == simulate(2).disk.lines != simulate(1).disk.lines


@pytest.mark.slow
def test_a_seed_gives_the_same_run_in_any_process():
    def trace(hash_seed):
        command = [sys.executable, SWEEP, "1", "3", "--trace"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    output = trace("1").stdout  # which ends in a digest of the logs
    assert output == trace("2").stdout
    assert "'two apps'" in output and "\n".join(simulate(2).trace) in output


def test_a_sweep_stops_at_its_time_limit_and_says_how_far_it_got():
    command = [sys.executable, SWEEP, "7", "1000000", "--minutes", "1e-9"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "1 seeds, 7 to 7; 0 failed" in output


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot be sent these signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_sweep_that_is_stopped_says_what_it_ran(number):
    command = [sys.executable, SWEEP, "1", "1000000", "--every", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sweep:
        first = sweep.stdout.readline()
        sweep.send_signal(number)
        *_, totals = lines = [first, *sweep.stdout]
    assert first.startswith("1 seeds, 1 to 1; 0 failed;") and " events" in first
    ran = sum("s of CPU" in line for line in lines)
    assert totals.startswith(f"{ran} seeds, 1 to {ran}; 0 failed; logs ")
    assert sweep.returncode == 128 + number


# Those that few seeds find. `plant.py` tries them all.
QUICKEST = [
    "every_interrupted_call_runs_again",
    "gather_gives_its_values_backwards",
    "opposing_verdicts_both_succeed",
]
QUICK = [
    "a_cut_inside_a_turn_drops_its_request",
    "a_listing_ignores_its_agent",
    "a_rewind_leaves_no_credits",
    "a_subagents_refund_is_repeated_after_a_crash",
    "stopping_a_worker_cancels_its_turn",
    "a_watcher_skips_events_that_came_together",
    "workers_are_not_told_of_deadlines",
]


@pytest.mark.parametrize(
    "fault", [*QUICKEST, *(pytest.param(it, marks=pytest.mark.slow) for it in QUICK)]
)
def test_a_planted_fault_is_found(fault):
    seed = hunt(fault, range(1, 501))
    assert seed, "500 seeds did not notice"
    simulate(seed)  # which passes without the fault


@pytest.mark.parametrize("fault", PLANTED)
def test_every_fault_can_still_be_planted(fault):
    assert hunt(fault, seeds=[]) is None
