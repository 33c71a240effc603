"""A log belongs to the agent that opened it."""

import pytest

from turnfold import Agent
from turnfold.agent import built
from turnfold.core import HistoryMode, State
from turnfold.core.machine import intents
from turnfold.core.machine.reducer import fold, step
from turnfold.core.values import events as e
from turnfold.core.values.owners import NO_WORKER, UNNAMED, owns
from turnfold.core.views.status import status_of
from turnfold.testing import ScriptedModel


def agent(**options):
    return built(Agent(ScriptedModel([]), **options))


def after(state, events):
    return fold(step, state, events).unwrap()


def opened(by, owner):
    return after(State(), intents.introduce(State(), None, by.config, HistoryMode(), owner))


def refund(order: str) -> str:
    return order


def test_an_unnamed_agent_is_known_by_its_instructions_and_functions():
    shop = agent(instructions="Sell.", tools=[refund]).identity
    assert shop == agent(instructions="Sell.", tools=[refund], max_retries=9).identity
    others = [agent(instructions="Sell.").identity, agent(tools=[refund]).identity]
    assert not any(owns(other, shop) for other in [*others, "shop"])
    assert owns(shop, shop)
    assert owns(agent(name="assistant").identity, shop)
    assert not owns(shop, "assistant")


@pytest.mark.parametrize(("name", "owner"), [("shop", "shop"), ("assistant", UNNAMED)])
def test_an_old_log_belongs_to_its_first_agents_name(name, owner):
    assert status_of(opened(agent(name=name), None)).owner == owner
    assert owns(name, owner)
    assert owns(agent().identity, owner) == (name == "assistant")


def test_only_a_transfer_outside_the_owners_team_hands_over_the_log():
    legal = Agent(ScriptedModel([]), name="legal")
    billing = Agent(ScriptedModel([]), name="billing", transfers=[legal])
    state = opened(agent(name="shop", transfers=[billing]), "shop")
    for name, owner in [("legal", "shop"), ("shop", "shop"), ("hr", "hr"), ("legal", "legal")]:
        state = after(state, intents.transfer(state, name))
        assert (state.setup.agent, state.owner) == (name, owner)
    assert after(state, [e.Transferred("assistant")]).owner == UNNAMED  # as old logs have it
    assert after(state, [e.Reset()]).owner == "legal"


def test_one_unnamed_agent_hands_a_log_to_another():
    one, other = agent(instructions="One."), agent(instructions="Other.")
    state = opened(one, one.identity)
    assert intents.transfer(state, one.identity) == intents.transfer(state, "assistant") == []
    assert after(state, intents.transfer(state, other.identity)).owner == other.identity


def test_a_log_that_is_no_workers_stays_so():
    state = opened(agent(name="shop"), NO_WORKER)
    assert after(state, intents.transfer(state, "hr")).owner == NO_WORKER


def test_an_ended_log_can_say_that_it_was_redacted():
    state = after(opened(agent(), None), [e.Ended(), e.Redacted(2)])
    assert (state.ended, state.setup.redacted_seq) == (True, state.seq)
