import json
import shutil
import sys
from pathlib import Path

import pytest

from support.command_line import turnfold
from support.fake_provider import FakeProvider

pytestmark = pytest.mark.usefixtures("shop")

TESTS = Path(__file__).parents[2]


def test_a_dead_server_and_a_broken_skill_are_only_warned_of():
    pytest.importorskip("mcp")
    server = {"command": sys.executable, "args": [str(TESTS / "support/mcp_plain_server.py"), "{}"]}
    Path("mcp.json").write_text(json.dumps({"dead": {"command": "/no/such"}, "shop": server}))
    shutil.copytree(TESTS.parent / "examples/skills", "skills")
    Path("skills/bad").mkdir()
    Path("skills/bad/SKILL.md").write_text("# No front matter")
    with FakeProvider(["ok"]) as provider:
        result = turnfold(provider, "run", "hi", "--mcp", "mcp.json", "--skills", "skills")
    offered = {tool["name"] for tool in provider.requests[0]["tools"]}
    assert result.exit_code == 0 and {"view", "echo"} <= offered
    assert "warning: skipped skills/bad/SKILL.md" in result.stderr
    assert "warning: going on without a server: MCP server 'dead'" in result.stderr
