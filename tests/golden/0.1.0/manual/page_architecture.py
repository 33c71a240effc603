from turnfold import Agent, Conversation
from turnfold.core import State, decide, reduce
from turnfold.testing import ScriptedModel, call


def refund(order_id: str) -> str:
    return "refunded"


chat = Conversation(Agent(ScriptedModel([call("refund", order_id="7"), "Done."]), tools=[refund]))
chat.send_message("Refund order 7")

state, steps = State(), []
for event in chat.events():
    state = reduce(state, event).unwrap()
    steps.append((event.type, type(decide(state)).__name__))

assert steps == [
    ("opened", "AwaitUser"),
    ("configured", "AwaitUser"),
    ("input_queued", "StartTurn"),
    ("driver_started", "StartTurn"),
    ("turn_started", "CallModel"),
    ("model_replied", "RunTools"),
    ("tool_started", "AwaitTools"),
    ("tool_finished", "CallModel"),
    ("model_replied", "Record"),
    ("turn_ended", "AwaitUser"),
]

from returns.result import Success

from turnfold.core import Message, ModelSpec, Response, Text


class Parrot:
    spec = ModelSpec("parrot")

    async def respond(self, request, on_delta):
        return Success(Response(Message("assistant", (Text(request.messages[-1].text),))))


assert Conversation(Agent(Parrot())).send_message("hello").unwrap().content == "hello"
