from returns.result import Failure, Success

from turnfold import run_loop
from turnfold.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


model = ScriptedModel([call("add", a=2, b=3), "It is 5."])  # or "anthropic:NAME"

match run_loop([{"role": "user", "content": "What is 2 + 3?"}], [add], model):
    case Success(messages):
        assert messages[-1]["content"][0]["text"] == "It is 5."
    case Failure(error):
        raise SystemExit(f"{error.kind}: {error.message}")

model = ScriptedModel([call("add", a=1, b=1), "It is 2."])
error = run_loop([{"role": "user", "content": "1 + 1?"}], [add], model, max_iterations=1).failure()
assert error.kind == "max_iterations"
assert len(run_loop(error.messages, [add], model).unwrap()) == 4

from turnfold import Continue, Done, Error, add_tool_results, execute_tool_calls, process_response

responses = iter(
    [
        {"content": [{"type": "tool_use", "id": "t1", "name": "add", "input": {"a": 2, "b": 3}}]},
        {"content": [{"type": "text", "text": "It is 5."}]},
    ]
)
messages = [{"role": "user", "content": "What is 2 + 3?"}]
while True:
    response = next(responses)  # your client, given `messages`
    match process_response(response):
        case Continue(calls):
            messages = add_tool_results(messages, response, execute_tool_calls(calls, [add]))
        case Done(text):
            break
        case Error(reason):
            raise SystemExit(reason.message)
assert text == "It is 5."
