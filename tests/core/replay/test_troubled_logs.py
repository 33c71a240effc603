"""Logs full of crashes, cancels and rival writers, from the simulation of the real driver."""

import asyncio
from itertools import takewhile
from types import SimpleNamespace

import pytest
from attrs import evolve

from support.recordings import model_calls
from support.simulation.agents import agents_of
from support.simulation.cluster import Cluster
from support.simulation.run import simulate
from turnfold.core import request_at, request_body
from turnfold.core.views.replay.moments import unfold
from turnfold.inspector import page
from turnfold.testing import assert_replays
from turnfold.testing.processes import current_process


def assert_replays_without_delays(events, cluster):
    """Simulated rules and guards wait on their cluster's clock, which a replay does not have."""
    support, _ = agents_of(cluster)
    agents = [support, evolve(support, name="sales", transfers=[])]  # the second is a group's
    hasty = SimpleNamespace(delay=lambda seconds: asyncio.sleep(0))
    token = current_process.set(SimpleNamespace(cluster=hasty))
    try:
        assert_replays(events, agents)
    finally:
        current_process.reset(token)


def is_of_first_release(moment):
    """Some callers bring the next one."""
    configs = [moment.event.config] if hasattr(moment.event, "config") else []
    return not any('"default":5' in tool.schema for it in configs for tool in it.tools)


ONE_CONVERSATION = [it for it in range(30) if not Cluster(it).features & {"two apps", "group"}]


@pytest.mark.parametrize("seed", ONE_CONVERSATION[:8])
def test_it_replays_and_each_request_is_one_that_was_sent(seed):
    cluster = simulate(seed)
    events, sent = cluster.disk.events, {body for body, *_ in cluster.requests}
    same_agents = [it.logged for it in takewhile(is_of_first_release, unfold(events))]
    if any(it.type == "turn_started" for it in same_agents):
        assert_replays_without_delays(same_agents, cluster)
    assert {request_body(request_at(events, seq).unwrap()) for seq in model_calls(events)} <= sent
    assert "turn_ended" in page(unfold(events), "simulated")
