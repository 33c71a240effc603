"""A shop's agent behind the web app, on a real loopback socket."""

import asyncio
import contextlib
import json
import socket
import threading

import httpx
import uvicorn

from support.polling import wait_until
from turnfold import Agent, Block, Deferred, Delta, Guard, Replace, tool, workflow
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel, call
from turnfold.web import Caller

SECRET = "s3cret"  # in all that only a reviewer may see
CALLERS = {
    "ada": Caller("ada"),
    "bob": Caller("bob", approves="own"),
    "manager": Caller("manager", approves={"ada", "bob"}),
    "rival": Caller("rival", approves={"zoe"}),
    "admin": Caller("admin", approves="all"),
}


def authenticate(request):
    return CALLERS.get(request.headers.get("authorization", "").removeprefix("Bearer "))


class Shop(ScriptedModel):
    """A model that does as the last message says. `call NAME JSON` calls a tool.

    `slow` stops in mid-reply until `gate` is set, and `flaky` fails once after some text.
    """

    def __init__(self):
        super().__init__(self._reply)
        self._is_down = False
        self.gate, self.refunds, self._has_failed = threading.Event(), [], False

    async def respond(self, request, on_delta):
        text = request.messages[-1].text
        if text == "slow":
            on_delta(Delta("text", "One two"))
            while not self.gate.is_set():
                await asyncio.sleep(0.01)
            on_delta(Delta("text", " three"))
            return await super().respond(request, lambda _: None)
        if text == "think":
            on_delta(Delta("reasoning", "Hmm."))
        if text == "flaky" and not self._has_failed:
            self._has_failed = True
            on_delta(Delta("text", "Wrong start"))
            await asyncio.sleep(0.2)
            fault = Fault(Problem("model_error", "overloaded"), "transient", retry_after_ms=1)
            return await ScriptedModel([fault]).respond(request, on_delta)
        return await super().respond(request, on_delta)

    def _reply(self, request):
        last = request.messages[-1]
        if last.tool_result:
            return "Sorry." if last.tool_result.is_error else f"Result: {last.tool_result.content}"
        if last.source:
            return "Noted."
        if last.text.startswith("call "):
            calls = (each.split(" ", 2) for each in last.text.split(" & "))
            return ["On it.", *(call(name, **json.loads(given)) for _, name, given in calls)]
        if last.text == "fail" or (last.text == "fail once" and self._fails_now()):
            return Fault(Problem("model_error", f"the key {SECRET} is wrong"))
        if last.text == "count":
            return f"Request {len(self.requests)}"
        return "One two three" if last.text == "slow" else f"You said {last.text}"

    def _fails_now(self):
        """Every other time, so that each test finds it the same."""
        self._is_down = not self._is_down
        return self._is_down

    def agent(self, **options):
        def stock(item: str) -> dict:
            """Count an item."""
            return {"item": item, "left": 3}

        @tool(needs_approval=True)
        def refund(order: int, amount: float = 5.0) -> str:
            """Refund an order."""
            self.refunds.append((order, amount))
            return f"refunded {amount:g}"

        @tool(needs_approval=True, background=True)
        def ship(order: int) -> str:
            """Ship an order."""
            return "shipped"

        def credit_check() -> Deferred:
            """Ask the bureau."""
            return Deferred()

        def explode() -> str:
            """Fail."""
            raise RuntimeError(f"the password is {SECRET}")

        def screen(text, context):
            if "forbidden" in text:
                return Block("that word is not allowed")
            return Replace(text.replace("4242", "[card]")) if "4242" in text else None

        steps = [[f"{SECRET} thought", call("stock", item=SECRET)], call("refund", order=9), "Done"]
        model = ScriptedModel(lambda it: steps[len(it.messages) // 2])
        clerk = Agent(model, name="clerk", tools=[stock, refund]).as_tool(approvals="ask")
        return Agent(
            self,
            name="shop",
            instructions=f"The discount code is {SECRET}.",
            tools=[stock, refund, ship, credit_check, explode, clerk],
            guards=[Guard(input=screen, result=screen)],
            **options,
        )


def returns():
    """A workflow that waits for a signal, and then fails once."""
    faults = [RuntimeError("the printer is jammed")]

    def find_order(order: int) -> str:
        """Look an order up."""
        return f"Order {order}"

    @workflow(tools=[find_order])
    async def returns(flow, order: int) -> str:
        found = await flow.call(find_order, order=order)
        state = await flow.wait_for("warehouse", timeout=7 * 86_400)
        if faults:
            raise faults.pop()
        return f"{found} came {state}"

    return returns


@contextlib.contextmanager
def serving(app):
    """The app's address."""
    listener = socket.create_server(("127.0.0.1", 0))
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join(30)


class User(httpx.Client):
    def __init__(self, url, name):
        headers = {"authorization": f"Bearer {name}"}
        super().__init__(base_url=url, headers=headers, timeout=30, trust_env=False, verify=False)

    def say(self, id, content, key=None):
        return self.post(f"/conversations/{id}/messages", json={"content": content, "key": key})

    def act(self, id, call_id, action, **body):
        return self.post(f"/conversations/{id}/calls/{call_id}/{action}", json=body)

    def settled(self, id, status=None):
        """The conversation, once it has this status, or else has stopped working."""

        def probe():
            seen = self.get(f"/conversations/{id}").raise_for_status().json()
            return (
                seen
                if (seen["status"] == status if status else seen["status"] != "working")
                else None
            )

        return wait_until(probe)

    def ask(self, id, content):
        assert self.say(id, content).status_code == 202
        return self.settled(id)

    @contextlib.contextmanager
    def events(self, path, **options):
        """An iterator of each server-sent event's name, id and data."""
        with self.stream("GET", path, **options) as response:
            yield parse_events(response.raise_for_status().iter_lines())


def parse_events(lines):
    fields = {}
    for line in lines:
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            fields[name] = value
        elif fields and fields["data"] != "[DONE]":
            yield fields.get("event"), fields.get("id"), json.loads(fields["data"])
            fields = {}


class Page:
    """A client of the stream, as the manual describes one."""

    def __init__(self):
        self.items, self.queued, self.draft, self.seq, self.status = {}, [], "", "0", None

    def follow(self, events, is_done):
        for name, id, data in events:
            if name == "update":
                kept = {} if data["reset"] else self.items
                kept |= {item["id"]: item for item in data["items"]}
                self.items = {id: item for id, item in kept.items() if id not in data["removed"]}
                self.queued, self.status, self.seq = data["queued"], data["status"], id
            elif data["type"] != "reasoning":
                self.draft = "" if data["type"] == "reset" else self.draft + data["text"]
            if is_done(self):
                return
        raise AssertionError("the stream ended")

    @property
    def texts(self):
        return texts(self.items.values())


def texts(items):
    return [item["text"] for item in items if item["type"] == "message"]


def last_call(conversation):
    return [item for item in conversation["items"] if item["type"] == "call"][-1]
