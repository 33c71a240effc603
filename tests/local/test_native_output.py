"""A schema for the answer leaves the model free to call its tools."""

import asyncio

import pytest
from returns.result import Failure, Success

from turnfold.adapters.models.local.native_output import calls_or_answer
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response, Usage
from turnfold.core.values.messages import Message, ToolCall, said
from turnfold.core.values.problem import Problem

CALL = Success(Response(Message("assistant", (ToolCall("1", "add"),)), usage=Usage(5, 1)))
PROSE = Success(Response(said("assistant", "Five."), usage=Usage(5, 2)))
FAULT = Failure(Fault(Problem("model_error", "down")))


class Server:
    def __init__(self, *outcomes):
        self.outcomes, self.schemas, self.deltas = list(outcomes), [], []

    async def respond(self, request, on_delta):
        self.schemas.append(request.output_schema)
        return self.outcomes.pop(0)

    def ask(self):
        request = Request(ModelSpec("local", "", "openai"), "", (), [], True, output_schema="{}")
        return asyncio.run(calls_or_answer(self, request, self.deltas.append))


@pytest.mark.parametrize("outcome", [CALL, FAULT])
def test_a_call_or_a_fault_takes_one_request_without_the_schema(outcome):
    server = Server(outcome)
    assert server.ask() == outcome
    assert (server.schemas, server.deltas) == ([None], [])


def test_an_answer_is_made_again_under_the_schema():
    server = Server(PROSE, Success(Response(said("assistant", "5"), usage=Usage(5, 1))))
    reply = server.ask().unwrap()
    assert (reply.message.text, reply.usage) == ("5", Usage(10, 3))
    assert (server.schemas, server.deltas) == ([None, "{}"], [Delta("reset")])


def test_the_discarded_answer_is_counted_when_the_second_fails():
    assert Server(PROSE, FAULT).ask().failure().usage == Usage(5, 2)


@pytest.mark.parametrize("name", ["", "smollm3"])
def test_the_real_server_holds_the_answer_to_the_schema_beside_tools(run):
    out, _ = run("""
from turnfold.core.values.config import ToolSpec
end = 258 if name else 2  # noise is rarely valid UTF-8, so it stops as soon as it may
model = local_model(name, settings={"max_tokens": 60, "logit_bias": [[end, 1000]]})
tools = (ToolSpec("add", "Adds up.", '{"type": "object"}'),)
request = Request(model.spec, "", tools, [said("user", "Hi")], output_schema='{"const": 7}')
print(asyncio.run(model.respond(request, print)).map(lambda reply: reply.message.text.strip()))
""")
    assert out == "<Success: 7>\n"
