"""`tool(...)` on a function that is a tool already."""

import time

import pytest

from support.tool_calls import answer, definition, names
from turnfold import Agent, Conversation, tool
from turnfold.testing import ScriptedModel, call


def pay():
    """Pay."""
    time.sleep(0.05)
    return "paid"


def spec_of(function):
    model = ScriptedModel(["Hi."])
    with Conversation(Agent(model, tools=[function])) as chat:
        chat.send_message("Hi").unwrap()
    [spec] = model.requests[0].tools
    return spec


@pytest.mark.parametrize("flag", ["repeatable", "background", "exclusive", "searchable", "final"])
def test_a_flag_can_be_turned_off_again(flag):
    assert spec_of(tool(tool(pay, **{flag: True}), **{flag: False})) == spec_of(pay)


def test_options_that_are_left_out_stay():
    spec = spec_of(tool(tool(pay, repeatable=True, name="first"), description="Other."))
    assert (spec.repeatable, spec.name, spec.description) == (True, "first", "Other.")


def test_every_other_option_can_be_put_back_to_its_default():
    marked = tool(pay, name="x", description="X.", timeout=0.001, enabled=lambda _: False)
    plain = tool(marked, name=None, description=None, timeout=30.0, enabled=None)
    assert definition(plain) == definition(pay)
    assert names([plain]) == ["pay"]
    assert answer([plain], "pay").content == "paid"


def test_an_approval_that_is_lifted_takes_its_timeout_along():
    free = tool(tool(pay, needs_approval=True, approval_timeout=60), needs_approval=False)
    with Conversation(Agent(ScriptedModel([call("pay"), "Paid."]), tools=[free])) as chat:
        assert chat.send_message("Pay").unwrap().content == "Paid."


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="need_approval"):
        tool(pay, need_approval=True)
