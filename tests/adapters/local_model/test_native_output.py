"""The real server enforces an output schema."""

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("name", ["", "smollm3"])
def test_an_answer_that_was_sent_back_is_held_to_the_schema_beside_tools(run):
    out, _ = run("""
from turnfold.core.values.config import ToolSpec
end = 258 if name else 2  # noise is rarely valid UTF-8, so it stops as soon as it may
model = local_model(name, settings={"max_tokens": 60, "logit_bias": [[end, 1000]]})
tools = (ToolSpec("add", "Adds up.", '{"type": "object"}'),)
sent_back = evolve(said("user", "That is not JSON."), source="loop")
messages = [said("user", "Hi"), said("assistant", "Seven."), sent_back]
request = Request(model.spec, "", tools, messages, output_schema='{"const": 7}')
print(asyncio.run(model.respond(request, print)).map(lambda reply: reply.message.text.strip()))
""")
    assert out == "<Success: 7>\n"
