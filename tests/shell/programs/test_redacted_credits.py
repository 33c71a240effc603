"""A redaction never lets a call that holds a credit run again."""

import asyncio
from contextlib import closing

import pytest

from turnfold import Agent, Conversation, code_tool
from turnfold.adapters import StoreError, open_store
from turnfold.testing import ScriptedModel, call

PAY = call("pay", card="4111")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(card: str) -> str:
        paid.append(card)
        return "receipt 77"

    return pay


def redact(path, text):
    with closing(open_store(path)) as store:
        return asyncio.run(store.redact("chat", lambda it: it.replace(text, "[gone]")))


def test_a_rewound_call_keeps_its_arguments_until_its_credit_is_gone(tmp_path, pay, paid):
    agent = Agent(ScriptedModel([PAY, "Paid.", PAY, "Paid."]), name="shop", tools=[pay])
    with Conversation(agent, id="chat", store=(path := tmp_path / "shop.db")) as chat:
        chat.send_message("Pay.").unwrap()
        chat.rewind().unwrap()
        with pytest.raises(StoreError, match="not to be repeated") as refused:
            redact(path, "4111")
        assert refused.value.kind == "busy"
        assert redact(path, "receipt 77")  # no call is known by its result
        chat.send_message("Pay.").unwrap()
        assert paid == ["4111"]
        assert redact(path, "4111")


def test_a_failed_scripts_call_keeps_them_while_its_turn_can_go_on(tmp_path, pay, paid):
    pytest.importorskip("pydantic_monty")
    script = call("run_code", code="await pay(card='4111')\n1 / 0")
    model = ScriptedModel([script, script, "I give up."])
    agent = Agent(model, name="shop", tools=[code_tool([pay])], max_iterations=1)
    with Conversation(agent, id="chat", store=(path := tmp_path / "shop.db")) as chat:
        assert chat.send_message("Pay.").failure().kind == "max_iterations"
        with pytest.raises(StoreError, match="not to be repeated"):
            redact(path, "4111")
        assert chat.resume().failure().kind == "max_iterations"
        chat.resume().unwrap()
        assert paid == ["4111"]
        assert redact(path, "4111")  # its credit is left over, and no turn can spend it
