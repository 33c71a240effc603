"""Which agents serve a store, and what follows."""

import pytest

from turnfold.adapters.stores import Server
from turnfold.core import Problem, State, replay, serving
from turnfold.core.kinds import GROUP
from turnfold.core.values.events import Opened
from turnfold.core.values.owners import UNNAMED

SHOP, PAYROLL, ASSISTANT = Server("shop"), Server("payroll"), Server("assistant", "", True)
OLD, NEW = Server(f"{UNNAMED}1", "the old one", True), Server(f"{UNNAMED}2", "the new one")
GIVEN = Server("given", serving.FROM_A_FUNCTION)
UNKNOWN = Server(serving.UNKNOWN, serving.FROM_A_FUNCTION)


@pytest.mark.parametrize(
    ("name", "servers", "owner"),
    [
        (None, [], None),
        (None, [SHOP], "shop"),
        (None, [OLD], OLD.identity),
        (None, [OLD, NEW, ASSISTANT], "assistant"),
        (None, [GIVEN, UNKNOWN], None),
        ("other", [SHOP, PAYROLL], "other"),
        ("assistant", [SHOP], UNNAMED),
        ("assistant", [SHOP, OLD], OLD.identity),
    ],
)
def test_whose_a_new_log_is(name, servers, owner):
    assert serving.owner_of_new_log(name, servers) == owner


@pytest.mark.parametrize(
    ("name", "servers", "listed"),
    [
        (None, [SHOP, PAYROLL], "'shop', 'payroll'"),
        (None, [SHOP, UNKNOWN], "'shop', one that is given by a function"),
        ("assistant", [OLD, NEW], "(the old one), one with no name (the new one)"),
    ],
)
def test_several_are_listed(name, servers, listed):
    assert listed in serving.owner_of_new_log(name, servers).message


@pytest.mark.parametrize(
    ("starting", "servers", "is_refused"),
    [
        (NEW, [SHOP, OLD], True),
        (NEW, [ASSISTANT], True),
        (OLD, [OLD, NEW], False),  # which has answered nobody
        (ASSISTANT, [OLD], False),
        (SHOP, [OLD, PAYROLL], False),
    ],
)
def test_who_may_start(starting, servers, is_refused):
    assert isinstance(serving.clash([starting.identity], servers), Problem) == is_refused


def test_a_function_is_told_who_else_serves():
    assert "'shop', 'payroll'" in serving.needs_names([SHOP, PAYROLL]).message


def test_a_client_that_names_its_agent_keeps_to_it():
    shops = replay([Opened(owner="shop")]).unwrap()
    assert serving.wrong_agent(shops, "payroll").kind == "unknown_agent"
    for state, name in ((shops, "shop"), (shops, None), (State(), "payroll")):
        assert serving.wrong_agent(state, name) is None


def test_a_group_with_no_speech_has_nothing_overdue():
    assert GROUP.overdue(GROUP.empty, 2**60) == []
