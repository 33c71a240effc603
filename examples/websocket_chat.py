"""A long-lived agent behind a WebSocket. Messages typed in a burst are answered as one turn.

    pip install starlette uvicorn websockets
    python examples/websocket_chat.py [PORT]

It serves loopback only, and has no login: whoever knows a conversation's id can join it.
"""

import asyncio
import contextlib
import os
import sys
from datetime import datetime

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import HTMLResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from turnfold import Agent, AsyncConversation

PAGE = """<!doctype html>
<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Chat</title>
<style>
  body { font: 16px system-ui; max-width: 40em; margin: 2em auto; padding: 0 1em }
  p { white-space: pre-wrap } .user { font-weight: bold } .info { color: gray }
  .error { color: firebrick } input { font: inherit; width: 100% }
</style>
<main aria-live="polite"></main>
<form><input aria-label="Message" autocomplete="off" autofocus disabled></form>
<script>
  location.hash ||= crypto.randomUUID();  // the conversation's id, so that a reload continues it
  const socket = new WebSocket(`ws://${location.host}/chat/${location.hash.slice(1)}`);
  const input = document.querySelector("input");
  let draft = null;  // the reply that is arriving

  function show(type, text) {  // textContent, never innerHTML: text stays text
    const line = Object.assign(document.createElement("p"), {className: type, textContent: text});
    document.querySelector("main").append(line);
    input.scrollIntoView();
    return line;
  }
  socket.onopen = () => { input.disabled = false; input.focus(); };
  socket.onclose = () => { input.disabled = true; show("error", "Disconnected: reload."); };
  socket.onmessage = ({data}) => {
    const {type, text} = JSON.parse(data);
    if (type === "text") (draft ??= show("assistant", "")).append(text);
    if (type === "text" || type === "reasoning") return;
    if (type === "reset" || type === "assistant") draft?.remove();
    if (type !== "reset") show(type, text);
    draft = null;
  };
  document.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) { socket.send(input.value); show("user", input.value); }
    input.value = "";
  };
</script>
"""


def current_time() -> str:
    """Tell the date and the time."""
    return datetime.now().astimezone().isoformat(timespec="minutes")


agent = Agent(os.environ.get("TURNFOLD_MODEL") or "local", tools=[current_time])


async def converse(socket: WebSocket) -> None:
    if socket.headers.get("origin") not in (None, f"http://{socket.headers['host']}"):
        return await socket.close()  # another site's page must not talk to our agent
    await socket.accept()

    async def send(type: str, text: str) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # the page has gone
            await socket.send_json({"type": type, "text": text})

    typed: asyncio.Queue[str] = asyncio.Queue()

    async def answer() -> None:
        error = (await chat.listen(typed)).swap().value_or(None)
        await send("error", error.message if error else "The conversation has ended.")

    async with AsyncConversation(
        agent,
        id=socket.path_params["id"],
        store="chat.db",
        on_delta=lambda delta: send(delta.type, delta.text),
        on_progress=lambda it: send("info", it.message) if it.type == "tool_execution" else None,
        on_message=lambda reply: send("assistant", reply.content),
        on_error=lambda error: send("error", error.message),
    ) as chat:
        for message in chat.get_messages():
            if message.role in ("user", "assistant"):
                await send(message.role, message.text)
        answering = asyncio.create_task(answer())
        try:
            async for text in socket.iter_text():
                typed.put_nowait(text)
        finally:
            answering.cancel()  # and with it the running turn
            await asyncio.wait([answering])
            while not typed.empty():  # it is answered when the page comes back
                await chat.submit(typed.get_nowait())


app = Starlette(
    routes=[Route("/", lambda _: HTMLResponse(PAGE)), WebSocketRoute("/chat/{id}", converse)],
    middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)
