"""An MCP server over HTTP that turns calls away, or forgets its sessions."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from support.tool_calls import answer, answers
from turnfold import Agent, Conversation
from turnfold.adapters import MCPTools
from turnfold.adapters.tools.mcp import WaryMCPTools
from turnfold.testing import ScriptedModel, call

pytest.importorskip("mcp")

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "shop", "version": "1"},
}
TOOLS = [
    {"name": "pay", "inputSchema": {"type": "object"}},
    {"name": "wipe", "inputSchema": {"type": "object"}, "annotations": {"destructiveHint": True}},
]


@pytest.fixture
def shop():
    shop = SimpleNamespace(session=0, paid=0, refusals=[], dead_session=(400, None))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            method, self.id = message["method"], message.get("id")
            if method == "initialize":
                shop.session += 1
                self.reply(200, result=HELLO)
            elif self.headers["mcp-session-id"] != str(shop.session):
                self.refuse(*shop.dead_session)
            elif method == "tools/list":
                self.reply(200, result={"tools": TOOLS})
            elif method != "tools/call":
                self.reply(202)
            elif shop.refusals:
                self.refuse(*shop.refusals.pop(0))
            else:
                shop.paid += 1
                self.reply(200, result={"content": [{"type": "text", "text": "paid"}]})

        def refuse(self, status, code):
            self.reply(status, **({"error": {"code": code, "message": "No."}} if code else {}))

        def reply(self, status, **fields):
            body = json.dumps({"jsonrpc": "2.0", "id": self.id, **fields} if fields else "No.")
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.send_header("mcp-session-id", str(shop.session))
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self):
            self.reply(405)

        do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        shop.config = {"shop": {"url": f"http://127.0.0.1:{server.server_port}/mcp"}}
        yield shop
        server.shutdown()


@pytest.mark.parametrize("refusal", [(400, None), (400, -32000), (400, -32603), (404, None)])
def test_a_session_that_is_gone_is_opened_again(shop, refusal):
    with MCPTools(shop.config) as mcp:
        shop.session, shop.dead_session = 10, refusal
        assert answer([mcp], "pay").content == "paid"
    assert (shop.paid, shop.session) == (1, 11)


@pytest.mark.parametrize("status", [400, 401, 403, 413, 429])
@pytest.mark.parametrize("code", [None, -32603])
def test_a_call_that_is_turned_away_did_not_run_and_may_be_made_again(shop, status, code):
    shop.refusals = [(status, code)]
    with MCPTools(shop.config) as mcp:
        first, second = answers([mcp], [call("pay"), call("pay")])
    assert first.is_error
    assert "the tool was not run" in first.content
    assert f"HTTP {status}" in first.content
    assert (second.content, shop.paid, shop.session) == ("paid", 1, 1)


@pytest.mark.parametrize("status", [408, 500, 502, 504])
def test_a_call_that_may_have_run_is_not_made_again(shop, status):
    shop.refusals = [(status, None)]
    with MCPTools(shop.config) as mcp:
        first, second = answers([mcp], [call("pay"), call("pay")])
    assert "unknown" in first.content.lower()
    assert (second.is_error, shop.paid) == (True, 0)


@pytest.mark.parametrize(("tools", "asked"), [(MCPTools, []), (WaryMCPTools, ["wipe"])])
def test_in_the_terminal_a_destructive_tool_asks(shop, tools, asked):
    model = ScriptedModel([[call("pay"), call("wipe")], "Done."])
    with tools(shop.config) as mcp, Conversation(Agent(model, tools=[mcp])) as chat:
        assert [each.name for each in chat.send_message("Go").unwrap().pending] == asked
