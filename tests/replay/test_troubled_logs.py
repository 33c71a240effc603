"""Logs full of crashes, cancels and rival writers, from the simulation of the real driver."""

from itertools import takewhile

import pytest
from attrs import evolve

from support.recordings import model_calls
from support.simulation import agents
from support.simulation.run import simulate
from turnfold import tool
from turnfold.core import request_at, request_body
from turnfold.core.views.replay.moments import unfold
from turnfold.inspector import page
from turnfold.testing import assert_replays


def outside_the_simulation(agent):
    """The simulated approval rule waits on a virtual clock, which a replay does not have."""
    discount = tool(
        agents.discount.__wrapped__, needs_approval=lambda it: it.arguments["order"] > 1
    )
    return evolve(agent, tools=[*agents.TOOLS[:-1], discount])


@pytest.mark.parametrize("seed", range(8))
def test_it_replays_and_each_request_is_one_that_was_sent(seed):
    cluster = simulate(seed)
    events, sent = cluster.disk.events, {body for body, *_ in cluster.requests}
    billing = outside_the_simulation(agents.BILLING)
    support = evolve(outside_the_simulation(agents.SUPPORT), transfers=[billing])
    ours = (support.instructions, billing.instructions)  # some callers bring another version
    same_agents = takewhile(
        lambda it: it.type != "configured" or it.config.instructions in ours, events
    )
    assert_replays(same_agents, support)
    assert {request_body(request_at(events, seq).unwrap()) for seq in model_calls(events)} <= sent
    assert "turn_ended" in page(unfold(events), "simulated")
