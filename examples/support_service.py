"""A support service for many shops, with no table of its own: the log holds all of its state.

    pip install 'turnfold[web]' fastapi
    SUPPORT_SECRET=... SUPPORT_PASSWORD=... uvicorn support_service:app

A customer asks for a refund, and a manager of the same shop approves it. The bank's webhook then
gives the call its result, and a day later the agent follows up. Any process may die meanwhile.
"""

import hmac
import json
import os
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException, Request
from returns.result import Failure

from turnfold import Agent, AsyncRemoteConversation, Deferred, ToolContext, tool
from turnfold.web import Caller, create_app

STORE = os.environ.get("TURNFOLD_STORE") or "support.db"
SECRET, PASSWORD = os.environ["SUPPORT_SECRET"], os.environ["SUPPORT_PASSWORD"]
FOLLOW_UP = timedelta(seconds=float(os.environ.get("SUPPORT_FOLLOW_UP", 86_400)))
# These, their one password and tokens that never expire stand in for your identity provider.
CUSTOMERS = {"acme": {"ada@acme", "bob@acme"}, "globex": {"zoe@globex"}}
CALLERS = {user: Caller(user) for users in CUSTOMERS.values() for user in users}
CALLERS |= {f"boss@{it}": Caller(f"boss@{it}", approves=CUSTOMERS[it]) for it in CUSTOMERS}


def signed(text: str) -> str:
    return f"{text} {hmac.new(SECRET.encode(), text.encode(), 'sha256').hexdigest()}"


def verified(token: str) -> str | None:
    text = token.rpartition(" ")[0]
    return text if token.isascii() and hmac.compare_digest(token, signed(text)) else None


def authenticate(request: Request) -> Caller | None:
    return CALLERS.get(verified(request.headers.get("authorization", "").removeprefix("Bearer ")))


@tool(needs_approval=True, background=True)
def refund(order: int, amount: float, context: ToolContext) -> Deferred:
    """Have the bank refund an order."""
    reply_to = signed(json.dumps([context.conversation_id, context.call_id]))
    with open("bank.jsonl", "a") as bank:  # stands in for the bank's API
        print(json.dumps({"order": order, "amount": amount, "reply_to": reply_to}), file=bank)
    return Deferred(timeout=7 * 86_400)


model = os.environ.get("TURNFOLD_MODEL") or "local"
agent = Agent(model, name="support", instructions="You are a shop's support.", tools=[refund])
support = create_app(agent, store=STORE, authenticate=authenticate)
app = FastAPI(lifespan=support.lifespan)
app.mount("/support", support)


@app.post("/login")
def login(user: Annotated[str, Body()], password: Annotated[str, Body()]) -> dict[str, str]:
    if user not in CALLERS or not hmac.compare_digest(ascii(password), ascii(PASSWORD)):
        raise HTTPException(401, "wrong user or password")
    return {"token": signed(user)}


@app.post("/webhooks/bank", status_code=204)
async def bank_replied(reply_to: Annotated[str, Body()], outcome: Annotated[str, Body()]) -> None:
    if not (address := verified(reply_to)) or address in CALLERS:
        raise HTTPException(401, "this is not an address that we gave to the bank")
    conversation, call_id = json.loads(address)
    async with AsyncRemoteConversation(id=conversation, store=STORE) as chat:
        # If the bank sends its webhook again, the first timer stands and a later time conflicts.
        due, key = datetime.now(UTC) + FOLLOW_UP, f"follow-up:{call_id}"
        match await chat.submit("Ask if the refund is settled.", at=due, notice=True, key=key):
            case Failure(error) if error.kind != "conflict":
                raise error
        if (await chat.resolve(call_id, outcome)).value_or(None) is None:
            raise HTTPException(409, "the outcome was not taken, or the agent failed to answer it")
