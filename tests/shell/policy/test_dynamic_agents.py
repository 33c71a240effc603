import pytest

from support.agents import add, refund_tool, results
from turnfold import Agent, Conversation, RunContext, ToolContext, tool
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel, assert_replays, call


def prepared(chat):
    return [it for it in chat.events() if it.type == "prepared"]


def log_in(context: ToolContext) -> str:
    context.set_state("user.name", "Ada")
    return "welcome"


def test_instructions_are_asked_before_each_model_call_and_only_changes_are_logged():
    asked = []

    async def instructions(context):
        asked.append(context.deps)
        return f"Serve {context.state.get('user', {}).get('name', 'a stranger')}."

    script = [call("add", a=1, b=2), call("log_in"), "Hello.", "Bye."]
    agent = Agent(
        ScriptedModel(script), instructions=instructions, tools=[add, log_in], share_state=False
    )
    with Conversation(agent, deps="shop") as chat:
        chat.send_message("Hi").unwrap()
        chat.send_message("Bye").unwrap()
        assert [it.instructions for it in prepared(chat)] == ["Serve a stranger.", "Serve Ada."]
    assert [it.system for it in agent.model.requests] == ["Serve a stranger."] * 2 + [
        "Serve Ada."
    ] * 2
    assert asked == ["shop"] * 4


def test_one_agent_serves_each_customer_and_a_new_process_logs_nothing_new(tmp_path):
    agent = Agent(
        ScriptedModel(lambda request: request.system), instructions=lambda it: f"For {it.deps}."
    )
    for name in ("Ada", "Bob", "Ada"):
        with Conversation(agent, id=name, store=tmp_path / "store.db", deps=name) as chat:
            assert chat.send_message("Hi").unwrap().content == f"For {name}."
            assert len(prepared(chat)) == 1


def test_they_do_not_outlast_a_transfer():
    other = Agent(ScriptedModel(["ok"]), name="other", instructions="Fixed.", tools=[add])
    hidden = tool(add, enabled=lambda _: False)
    desk = Agent(
        ScriptedModel([call("transfer_to_other")]),
        instructions=lambda _: "Desk.",
        tools=[hidden],
        transfers=[other],
    )
    with Conversation(desk) as chat:
        chat.send_message("Hi").unwrap()
        assert_replays(chat.events(), desk)
    (request,) = other.model.requests
    assert (request.system, [it.name for it in request.tools]) == ("Fixed.", ["add"])


@pytest.mark.parametrize("function", [lambda _: 1 / 0, lambda _: 5])
def test_instructions_that_fail_fail_the_turn_and_no_model_is_called(function):
    agent = Agent(ScriptedModel(["ok"]), instructions=function)
    with Conversation(agent) as chat:
        error = chat.send_message("Hi").failure()
    assert (error.kind, agent.model.requests) == ("handler_error", [])
    assert "instructions raised" in error.message


def test_a_tool_that_is_not_enabled_is_not_offered_and_cannot_be_called():
    ledger = []
    refund = refund_tool(ledger, enabled=lambda it: it.state["user"])  # raises until there is one
    script = [call("refund", order="1"), call("log_in"), call("refund", order="2"), "ok"]
    agent = Agent(ScriptedModel(script), tools=[refund, log_in])
    with Conversation(agent) as chat:
        chat.send_message("Hi").unwrap()
        assert "Unknown tool 'refund'" in results(chat.get_messages())[0].content
        assert_replays(chat.events(), agent)
    assert ledger == ["2"]
    assert [len(it.tools) for it in agent.model.requests] == [1, 1, 2, 2]


def test_a_subagent_has_its_parents_deps_and_state():
    clerk = Agent(
        ScriptedModel([call("log_in"), "In."]),
        name="clerk",
        tools=[log_in],
        instructions=lambda it: f"{it.deps} {dict(it.state)}",
    )
    desk = Agent(ScriptedModel([call("clerk", task="Go"), "ok"]), tools=[clerk.as_tool()])
    with Conversation(desk, deps="shop") as chat:
        chat.send_message("Hi").unwrap()
        assert_replays(chat.events(), desk, deps="shop")
    assert [it.system for it in clerk.model.requests] == [
        "shop {}",
        "shop {'user': {'name': 'Ada'}}",
    ]
    assert '"Ada"' in desk.model.requests[-1].system


def annotated(asked, context: RunContext = None):
    return context.deps == "careful"


@pytest.mark.parametrize(
    ("rule", "waits"),
    [
        (lambda asked, context: context.deps == "careful", True),
        (annotated, True),
        (lambda asked, limit=100: limit != 100, False),
    ],
)
def test_an_approval_rule_gets_the_context_only_if_it_asks(rule, waits):
    agent = Agent(
        ScriptedModel([call("refund", order="7"), "ok"]),
        tools=[refund_tool([], needs_approval=rule)],
    )
    with Conversation(agent, deps="careful") as chat:
        assert bool(chat.send_message("Go").unwrap().pending) == waits


def test_a_value_that_is_no_json_is_the_tools_error():
    def keep(context: ToolContext) -> str:
        context.set_state("lock", object())

    with Conversation(Agent(ScriptedModel([call("keep"), "ok"]), tools=[keep])) as chat:
        chat.send_message("Go").unwrap()
        assert results(chat.get_messages())[0].is_error
        assert "value_set" not in [it.type for it in chat.events()]


def test_instructions_are_asked_again_before_a_retry():
    busy, versions = Fault(Problem("model_error", "busy"), "transient", 0), iter("122")
    agent = Agent(ScriptedModel([busy, "ok"]), instructions=lambda _: next(versions))
    Conversation(agent).send_message("Hi").unwrap()
    assert [request.system for request in agent.model.requests] == ["1", "2"]
