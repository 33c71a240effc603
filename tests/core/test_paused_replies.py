"""A reply that the provider paused goes back as it came, or else the loop speaks after it."""

import pytest

from turnfold import Agent, Conversation
from turnfold.core import Fault, Problem, Response, Text
from turnfold.core.values.messages import Opaque, from_model
from turnfold.testing import ScriptedModel, assert_promises

THOUGHT = Opaque("anthropic", '{"type":"thinking","thinking":"Hm.","signature":"s"}')
SEARCH = Opaque("anthropic", '{"type":"server_tool_use","id":"s1","name":"web_search"}')


@pytest.mark.parametrize(("sealed", "last_word"), [([THOUGHT], "user"), ([], "assistant")])
def test_when_reasoning_is_left_out(sealed, last_word):
    earlier = Response(from_model((THOUGHT, Text("Hello."))))
    paused = Response(from_model((*sealed, Text("Let me look."), SEARCH)), "paused")
    refusal = Fault(Problem("model_error", "bad signature"), "fatal", about="reasoning")
    model = ScriptedModel([earlier, paused, refusal, "Found it."])
    with Conversation(Agent(model, name="desk")) as chat:
        chat.send_message("Hi.").unwrap()
        assert chat.send_message("Look it up.").unwrap().content.endswith("Found it.")
        assert_promises(chat.events())
    assert [it.messages[-1].role for it in model.requests[2:]] == ["assistant", last_word]
