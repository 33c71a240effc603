"""An MCP server of the 2025 protocol, over stdio. It uses no SDK, so it can say what it is told to.

Its argument is a JSON object, with `instructions`, a `schema` for its tools, and `pages`, which
maps each cursor to the names on that page and the next cursor.
"""

import json
import os
import sys

script = json.loads(sys.argv[1])
pages = script.get("pages") or {"": [["say", "echo", "ask", "relist", "started"], None]}
asking = {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def call(id, name, arguments):
    if name == "ask":
        asking[f"q{id}"] = id
        return send(id=f"q{id}", method="elicitation/create", params=arguments)
    if name == "relist":
        pages[""][0] = arguments["names"]
        send(method="notifications/tools/list_changed")
    if name == "started":
        return send(id=id, result=text({"args": sys.argv[2:], "env": dict(os.environ)}))
    return send(id=id, result=arguments if name == "say" else text(arguments))


for line in sys.stdin:
    message = json.loads(line)
    id, method, params = message.get("id"), message.get("method"), message.get("params") or {}
    if method == "initialize":
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "plain", "version": "1"},
            "instructions": script.get("instructions", ""),
        }
        send(id=id, result=hello)
    elif method == "tools/list":
        names, cursor = pages[params.get("cursor") or ""]
        schema = script.get("schema", {"type": "object"})
        tools = [{"name": name, "inputSchema": schema} for name in names]
        send(id=id, result={"tools": tools} | ({"nextCursor": cursor} if cursor else {}))
    elif method == "tools/call":
        call(id, params["name"], params.get("arguments") or {})
    elif id in asking:
        send(id=asking.pop(id), result=text(message.get("result") or message["error"]))
    elif method and id is not None:
        send(id=id, error={"code": -32601, "message": "Method not found"})
