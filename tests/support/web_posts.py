"""Posting any bytes to the web app, which must refuse them or answer them to the end."""

import asyncio
import json

import httpx

from turnfold import Agent
from turnfold.testing import ScriptedModel
from turnfold.web import Caller, create_app

PICTURE = "data:image/png;base64,iVBORw0KGgo="
TOOL = {"name": "locate", "description": "Where?", "parameters": {"type": "object"}}

_AG_UI = {
    "threadId": "c",
    "runId": "r",
    "tools": [TOOL],
    "resume": [],
    "messages": [
        {
            "id": "a",
            "role": "assistant",
            "toolCalls": [{"id": "k", "function": {"name": "locate", "arguments": "{}"}}],
        },
        {"id": "t", "role": "tool", "toolCallId": "k", "content": "Leeds"},
        {
            "id": "m",
            "role": "user",
            "content": [
                {"type": "text", "text": "Hi"},
                {"type": "image", "source": {"type": "url", "value": PICTURE}},
            ],
        },
    ],
}
_AI_SDK = {
    "id": "c",
    "messageId": "a",
    "tools": {"locate": TOOL},
    "messages": [
        {
            "id": "a",
            "role": "assistant",
            "parts": [{"type": "tool-locate", "toolCallId": "k", "approval": {"id": "k"}}],
        },
        {
            "id": "m",
            "role": "user",
            "parts": [
                {"type": "text", "text": "Hi"},
                {"type": "file", "url": PICTURE, "mediaType": "image/png", "filename": "a.png"},
            ],
        },
    ],
}
_MESSAGE = {
    "key": "m",
    "content": [
        {"type": "text", "text": "Hi"},
        {"type": "document", "data": "SGk=", "media_type": "text/plain", "name": "a.txt"},
    ],
}
BODIES = {"/ag-ui": _AG_UI, "/ai-sdk": _AI_SDK, "/conversations/c/messages": _MESSAGE}


async def status_of(path, data):
    agent = Agent(ScriptedModel(lambda request: "Hello."))
    app = create_app(agent, store=None, authenticate=lambda _: Caller("ann"), client_tools=True)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app.invalid")
    async with app.router.lifespan_context(app), client, asyncio.timeout(8):
        headers = {"content-type": "application/json"}
        return (await client.post(path, content=data, headers=headers)).status_code


def post(path, data):
    status = asyncio.run(status_of(path, data))
    assert status < (300 if data in bodies(path) else 500), f"the status is {status}"


def bodies(path):
    return [json.dumps(BODIES[path], indent=1).encode()]
