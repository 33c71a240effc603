"""Native output beside a tool, with the real model. The first run downloads it."""

import os
import runpy
from dataclasses import dataclass
from pathlib import Path

import pytest

from turnfold import Agent, Conversation

pytestmark = [
    pytest.mark.skipif(
        os.environ.get("TURNFOLD_TEST_LOCAL") != "1",
        reason="runs a real model (a download of 3.4 GB or more): set TURNFOLD_TEST_LOCAL=1",
    ),
    pytest.mark.timeout(3600),
]


@dataclass
class Delivery:
    weekday: str


def test_it_calls_the_tool_and_then_answers_in_the_type():
    shop = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "tools.py"))
    agent = Agent("local", tools=[shop["lookup_order"]], output_type=Delivery, output_mode="native")
    with Conversation(agent) as chat:
        reply = chat.send_message("On which day does order 1042 arrive?").unwrap()
    assert [(it.name, it.arguments) for it in reply.tool_calls] == [
        ("lookup_order", {"order_id": 1042})
    ]
    assert "Thursday" in reply.output.weekday
