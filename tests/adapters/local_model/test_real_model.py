"""A tool round trip with the real models. The first run downloads them."""

import os
import runpy
from pathlib import Path

import pytest

import turnfold
from turnfold.adapters.models.local import local_model

pytestmark = [
    pytest.mark.skipif(
        os.environ.get("TURNFOLD_TEST_LOCAL") != "1",
        reason="runs real models (downloads of 3.4 and 6.2 GB): set TURNFOLD_TEST_LOCAL=1",
    ),
    pytest.mark.timeout(3600),
]


class Watched:
    """Notes the text that a model streams."""

    def __init__(self, model):
        self.model, self.spec, self.pieces = model, model.spec, []

    async def respond(self, request, on_delta):
        return await self.model.respond(request, lambda delta: self.pieces.append(delta.text))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ["openai", "anthropic", "openai-responses"])
@pytest.mark.parametrize("name", ["smollm2", "smollm3"])
def test_it_answers_from_the_tools_result(name, dialect, stream):
    shop = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "tools.py"))
    model = Watched(local_model(name, dialect=dialect, stream=stream))
    calls = []

    messages = turnfold.run_loop(
        [{"role": "user", "content": "Where is order 1042?"}],
        [shop["lookup_order"], shop["check_stock"]],
        model,
        on_tool_call=calls.append,
    ).unwrap()

    assert [(call.name, call.arguments) for call in calls] == [("lookup_order", {"order_id": 1042})]
    assert messages[-1]["role"] == "assistant"
    assert "Thursday" in str(messages[-1]["content"])
    assert ("Thursday" in "".join(model.pieces)) == stream
    assert (len(model.pieces) > 1) == stream
