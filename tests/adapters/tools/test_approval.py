"""`run_loop` denies a call that needs approval, so a refund that was paid needed none."""

import functools
from decimal import Decimal

import pytest

from support.tool_calls import answer
from turnfold import tool


def large(call):
    return call.arguments["amount"] > 100


async def large_async(call):
    return large(call)


def paid(function, arguments, **options):
    return answer([function], "refund", arguments, **options).content == "paid"


@pytest.mark.parametrize("rule", [large, large_async])
@pytest.mark.parametrize("kind", [int, float, Decimal])
def test_a_predicate_sees_what_the_function_would_get(rule, kind):
    @tool(needs_approval=rule)
    def refund(amount: kind = 900):
        return "paid"

    assert paid(refund, {"amount": "50"})
    assert paid(refund, {"amount": "500"}, approve=lambda call: True)
    for arguments in ({"amount": 500}, {"amount": "500"}, {"amount": "nan"}, {}):
        assert not paid(refund, arguments)


def test_so_does_one_beside_a_raw_schema():
    @tool(needs_approval=large, schema={"properties": {"amount": {"type": "number"}}})
    def refund(amount=900):
        return "paid"

    outcomes = [paid(refund, given) for given in ({"amount": "50"}, {"amount": "500"}, {})]
    assert outcomes == [True, False, False]


def test_a_predicate_that_raises_means_approval():
    refund = tool(lambda: "paid", name="refund", needs_approval=large)
    assert not paid(refund, {})
    assert paid(refund, {}, approve=lambda call: True)


def test_nobody_is_asked_about_a_call_that_cannot_run():
    @tool(needs_approval=True)
    def refund(amount: int): ...

    asked = []
    assert "Invalid" in answer([refund], "refund", {"amount": "x"}, approve=asked.append).content
    assert asked == []


def test_wrapping_a_tool_keeps_its_guard():
    @tool(needs_approval=True)
    def refund(amount: int):
        return "paid"

    @functools.wraps(refund)
    def logged(*args, **keywords):
        return refund(*args, **keywords)

    for wrapped in (logged, functools.partial(refund), tool(refund, timeout=5)):
        assert not paid(wrapped, {"amount": 1})
        assert paid(wrapped, {"amount": 1}, approve=lambda call: True)
