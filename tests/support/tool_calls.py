"""One tool call, made the way a model makes it: through `run_loop`."""

from turnfold import run_loop, tool_definitions
from turnfold.testing import ScriptedModel, call

QUESTION = [{"role": "user", "content": "Go on."}]


def answers(tools, calls, **options):
    """The results of calls that a model makes one after another."""
    results = []
    model = ScriptedModel([*calls, "Done."])
    run_loop(QUESTION, tools, model, on_tool_result=results.append, **options).unwrap()
    return results


def answer(tools, name, arguments=None, **options):
    [result] = answers(tools, [call(name, **arguments or {})], **options)
    return result


def definition(function):
    [only] = tool_definitions([function])
    return only


def names(tools):
    return [each["name"] for each in tool_definitions(tools)]
