from turnfold import Agent, Conversation, read_log, write_log
from turnfold.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


model = ScriptedModel([call("add", a=1, b=2), "It is 3."])
agent = Agent(model, instructions="Be brief.", tools=[add])
with Conversation(agent) as chat:
    chat.send_message("1 + 2?").unwrap()
    write_log(chat.events(), "sum.jsonl")

from turnfold.core import RunTools, decide, replay, request_at, request_body

events = read_log("sum.jsonl").unwrap()

state = replay(events[:6]).unwrap()  # just after event 6
assert isinstance(decide(state), RunTools)

request = request_at(events, 9).unwrap()
assert [message.role for message in request.messages] == ["user", "tool_call", "tool_result"]
print(request_body(request))

from turnfold.testing import assert_replays

assert_replays("sum.jsonl", agent)  # a path, or the events

try:
    assert_replays("sum.jsonl", Agent(model, instructions="Be thorough.", tools=[add]))
except AssertionError as error:
    print(error)
