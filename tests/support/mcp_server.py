"""A real MCP server: over stdio, or over HTTP on the listening socket whose descriptor is given."""

import json
import os
import socket
import sys
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("shop", log_level="ERROR")


@server.tool()
def add(a: int, b: int = 1000) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="env.read")
def read_variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG\r\n\x1a\n" + bytes(8), format="png")


@server.tool()
def refuse() -> str:
    raise ToolError("out of stock")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def die() -> str:
    os._exit(1)


class Delivery(BaseModel):
    town: str
    days: int = 3


def ask_where() -> Elicit[Delivery]:
    return Elicit("Where to?", Delivery)


@server.tool()
def deliver(where: Annotated[Delivery, Resolve(ask_where)]) -> str:
    return f"{where.town} in {where.days}"


@server.tool()
async def unlock(name: str, context: Context) -> str:
    server.add_tool(lambda: "found", name=name)
    await context.notify_tools_changed()
    return "unlocked"


@server.tool()
async def count(context: Context) -> list[int]:
    await context.report_progress(1, 2, "Counting")
    await anyio.sleep(0.05)
    return [1, 2]


def oauth_document(scope):
    """Enough of an authorization server for the client credentials grant."""
    origin = f"http://{dict(scope['headers'])[b'host'].decode()}"
    if scope["path"] == "/token":
        return {"access_token": "open-sesame", "token_type": "Bearer"}
    if scope["path"] == "/.well-known/oauth-authorization-server":
        return {"issuer": origin, "token_endpoint": f"{origin}/token"}
    return None


def serve_http(descriptor):
    import uvicorn

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] != "http" or (b"authorization", b"Bearer open-sesame") in scope["headers"]:
            return await app(scope, receive, send)
        document = oauth_document(scope)
        head = {"status": 200, "headers": [(b"content-type", b"application/json")]}
        await send({"type": "http.response.start", **(head if document else {"status": 401})})
        body = json.dumps(document).encode() if document else b""
        return await send({"type": "http.response.body", "body": body})

    config = uvicorn.Config(guarded, log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    serve_http(int(sys.argv[1])) if sys.argv[1:] else server.run()
