"""A recorded log passes with the agent that made it, and fails at the first thing that changed."""

import asyncio
import itertools

import pydantic
import pytest
from attrs import evolve

from support.agents import add, refund_tool, user
from support.fake_provider import FakeProvider
from support.recordings import eventful, model_calls, seqs_of
from turnfold import (
    Agent,
    AsyncConversation,
    Compaction,
    Conversation,
    Group,
    Summarizer,
    ToolContext,
    load_skills,
    memory_tools,
    run_loop,
    tool,
    write_log,
)
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core import (
    CallScreened,
    Configured,
    Fault,
    Problem,
    Summarized,
    ToolFinished,
    ToolStarted,
    TurnStarted,
)
from turnfold.core.values.events import Redacted
from turnfold.testing import ScriptedModel, assert_replays, call


def agent_of(script=(), **options):
    return Agent(ScriptedModel(script), **options)


def record(agent, *messages, **options):
    with Conversation(agent, **options) as chat:
        for message in messages or ["Go."]:
            reply = chat.send_message(message).value_or(None)
            while reply and reply.pending:
                reply = chat.approve(reply.pending[0].id).unwrap()
        return chat.events()


def divergence(log, agent, **options):
    with pytest.raises(AssertionError) as raised:
        assert_replays(log, agent, **options)
    return str(raised.value)


@pytest.fixture
def adder():
    script = [[call("add", a=1, b=2), call("add", a=3, b=4)], call("add", a=3, b=7), "10"]
    return agent_of(script, instructions="Add up.\nBe brief.", tools=[add])


def test_the_same_agent_passes_from_events_or_a_file_and_no_model_is_asked(adder, tmp_path):
    events = record(adder)
    write_log(events, tmp_path / "log.jsonl")
    with FakeProvider() as provider:
        for log in (events, iter(events), tmp_path / "log.jsonl", str(tmp_path / "log.jsonl")):
            assert_replays(log, evolve(adder, model=provider.model("openai")))
    assert provider.connections == 0


def test_changed_instructions_give_a_diff_and_the_seq(adder):
    events = record(adder)
    assert divergence(events, evolve(adder, instructions="Add up.\nBe wordy.")).splitlines() == [
        f"the replay diverges at event {seqs_of(events, TurnStarted)[0]}, in the instructions",
        "--- recorded",
        "+++ today",
        "@@ line 1 @@",
        " Add up.",
        "-Be brief.",
        "+Be wordy.",
    ]


def add_floats(a: float, b: int) -> int:
    """Add two numbers."""


@pytest.mark.parametrize(
    ("change", "subject", "shown"),
    [
        ({"tools": [tool(add_floats, name="add")]}, "the tools", '+add |       "type": "number"'),
        ({"tools": [tool(add, repeatable=True)]}, "the tools", "+add | repeatable: True"),
        ({"tools": [tool(add, needs_approval=True)]}, "the tools", "may need approval: True"),
        ({"tools": []}, "the tools", "-add | Add two numbers."),
        ({"persona": "a poet"}, "the instructions", "a poet"),
        ({"output_type": int}, "the output type", '"integer"'),
        ({"max_iterations": 2}, "what happens next", "no answer after 2 model calls"),
        ({"max_tool_calls": 2}, "what happens next", "budget of tool calls is spent"),
        ({"max_total_tokens": 1}, "what happens next", "budget_exceeded"),
        ({"max_parallel_tools": 1}, "what happens next", "-run add, add\n+run add"),
        ({"max_result_chars": 1}, "the history", "+a result is cut to 1 characters"),
    ],
)
def test_each_kind_of_change_is_named(adder, change, subject, shown):
    message = divergence(record(adder), evolve(adder, **change))
    assert f", in {subject}\n" in message and shown in message


def test_a_limit_that_the_recording_never_reached_may_change(adder):
    relaxed = evolve(adder, max_iterations=3, max_tool_calls=3, max_retries=0, max_result_chars=2)
    assert_replays(record(adder), relaxed)


def test_a_limit_that_it_did_reach_may_not(adder):
    assert "+call the model" in divergence(record(evolve(adder, max_iterations=1)), adder)
    echo = agent_of([call("say"), "ok"], tools=[tool(lambda: "x" * 500, name="say")])
    assert "in the history" in divergence(record(evolve(echo, max_result_chars=100)), echo)
    flaky = agent_of([Fault(Problem("model_error", "busy"), "transient", 0), "ok"])
    assert "-call the model" in divergence(record(flaky), evolve(flaky, max_retries=0))


def test_state_that_is_no_longer_shared():
    agent = agent_of(["Hello."])
    with Conversation(agent) as chat:
        chat.update_state("name", "Alice").unwrap()
        chat.send_message("Hi").unwrap()
        assert '-{"name":"Alice"}' in divergence(chat.events(), evolve(agent, share_state=False))


def refunder(ledger, over):
    refund = refund_tool(ledger, needs_approval=lambda call: call.arguments["amount"] > over)
    asked = [call("refund", order="small", amount=5), call("refund", order="big", amount=500)]
    return agent_of([call("refund", amount="lots"), *asked, "Done."], tools=[refund])


def test_todays_approval_rule_is_asked_and_no_tool_runs():
    events, ledger = record(refunder([], over=100)), []
    assert_replays(events, refunder(ledger, over=200))
    message = divergence(events, refunder(ledger, over=1000))
    assert f"event {seqs_of(events, CallScreened)[1]}, in the screening of refund(" in message
    assert message.endswith("-needs approval\n+needs no approval")
    assert ledger == []


def test_an_approval_is_not_spent_again():
    ledger = []
    assert_replays(record(refunder([], over=100)), refunder(ledger, over=100), run_tools=True)
    assert ledger == ["small"]


def test_a_call_that_needs_approval_today_is_not_run():
    ledger = []
    events = record(refunder([], over=100))
    assert "+needs approval" in divergence(events, refunder(ledger, over=1), run_tools=True)
    assert ledger == []


def test_a_stricter_validator_with_the_same_schema():
    def typed(limit):
        class Total(pydantic.BaseModel):
            value: int

            @pydantic.field_validator("value")
            def small(cls, value):
                assert value < limit, "too large"
                return value

        return agent_of(["not JSON", '{"value": 7}'], output_type=Total)

    events = record(typed(10))
    assert_replays(events, typed(8))
    assert "-accepted\n+refused" in divergence(events, typed(5))


def test_run_tools_compares_results_and_passes_on_the_context():
    keys = []

    def price(item: str, context: ToolContext) -> dict:
        keys.append(context.idempotency_key)
        return {"item": item, "price": context.deps[item], "in": context.state["currency"]}

    agent = agent_of([call("price", item="tea"), "3"], tools=[price])
    with Conversation(agent, deps={"tea": 3}) as chat:
        chat.update_state("currency", "EUR").unwrap()
        chat.send_message("Tea?").unwrap()
        events = chat.events()
    assert_replays(events, agent, run_tools=True, deps={"tea": 3})
    assert keys == [keys[0]] * 2
    message = divergence(events, agent, run_tools=True, deps={"tea": 4})
    assert f"event {seqs_of(events, ToolFinished)[0]}, in the result of price(" in message
    assert '-  "price": 3,\n+  "price": 4,' in message
    assert "+error: KeyError" in divergence(events, agent, run_tools=True, deps={})


def test_a_diff_of_long_results_is_short_and_shows_the_change():
    def reader(word, joint):
        text = joint.join(["same"] * 9000 + [word] + ["same"] * 9000)
        return agent_of([call("read"), "ok"], tools=[tool(lambda: text, name="read")])

    for joint in ("\n", " "):
        message = divergence(record(reader("old", joint)), reader("new", joint), run_tools=True)
        assert "old" in message and "new" in message and len(message) < 1000


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_call_that_timed_out_is_not_run_again_and_one_that_now_does_diverges(repeatable):
    runs = []

    def waiter(seconds, timeout):
        @tool(timeout=timeout, repeatable=repeatable)
        async def wait() -> str:
            runs.append(seconds)
            return await asyncio.sleep(seconds, "done")

        return agent_of([call("wait"), "ok"], tools=[wait])

    assert_replays(record(waiter(60, 0.01)), waiter(0, 30), run_tools=True)
    assert 0 not in runs
    assert "timed out" in divergence(record(waiter(0, 30)), waiter(60, 0.01), run_tools=True)


def test_run_tools_spares_subagents_and_gives_memory_tools_the_log():
    helper = agent_of(["Helped."], name="helper")
    tools = [helper.as_tool(), memory_tools()]
    search = call("search_messages", query="kettle")
    agent = agent_of(["Noted.", call("helper", task="Help."), search, "ok"], tools=tools)
    events = record(agent, "My kettle broke.", "What broke?")
    assert "My kettle broke." in events[seqs_of(events, ToolFinished)[-1] - 1].result.content
    assert_replays(events, agent, run_tools=True)
    assert len(helper.model.requests) == 1


def test_a_run_loop_log_takes_an_agent_of_any_name():
    replies = iter(
        [
            [{"type": "tool_use", "id": "a", "name": "add", "input": {"a": 1, "b": 2}}],
            [{"type": "text", "text": "3"}],
        ]
    )
    events = []
    callback = lambda _: {"role": "assistant", "content": next(replies)}  # noqa: E731
    run_loop([user("1 + 2?")], [add], callback, on_event=events.append).unwrap()
    assert_replays(events, agent_of(name="sums", tools=[add]), run_tools=True)
    assert "in the tools" in divergence(events, agent_of())


def test_retries_fallback_windows_and_a_second_writer(tmp_path):
    events, _ = eventful("anthropic", "openai", tmp_path / "store.db")
    today = agent_of(instructions="Add up.", tools=[add], max_retries=1)
    assert_replays(events, today, run_tools=True)


def test_the_conversations_own_options_come_from_the_log():
    agent = agent_of(itertools.repeat("word " * 40))
    compaction = Compaction(max_tokens=60, keep_recent=2)
    events = record(agent, *"abcde", max_turns=5, compaction=compaction, distill=True)
    assert seqs_of(events, Summarized) and events[-1].type == "ended"
    assert_replays(events, agent)


def test_transfers():
    billing = agent_of(["Paid."], name="billing", instructions="Bill.")
    legal = agent_of(["Sued."], name="legal")
    desk = agent_of([call("transfer_to_billing")], name="desk", transfers=[billing])
    with Conversation(desk) as chat:
        chat.send_message("Pay.").unwrap()
        chat.transfer(legal).unwrap()
        chat.send_message("Sue.").unwrap()
        events = chat.events()
    assert_replays(events, [desk, legal])
    assert f"event {seqs_of(events, Configured)[-1]}, in the agent" in divergence(events, desk)
    changed = evolve(desk, transfers=[evolve(billing, instructions="Waive.")])
    assert "-Bill.\n+Waive." in divergence(events, [changed, legal])


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_crash_or_a_fork_at_any_event(repeatable):
    def clerk():
        refund = refund_tool([], repeatable=repeatable, needs_approval=lambda _: False)
        asked = [call("refund", order="7"), call("add", a=1, b=2)]
        script = lambda request: asked if len(request.messages) == 1 else "Done."  # noqa: E731
        return agent_of(script, tools=[refund, add])

    events = record(clerk())
    for cut in range(2, len(events) + 1):
        store = MemoryStore()
        asyncio.run(store.append("crashed", events[:cut]))
        with Conversation(clerk(), id="crashed", store=store) as chat, chat.fork().unwrap() as fork:
            for each in (chat, fork):
                each.send_message("Well?").unwrap()
                assert_replays(each.events(), clerk(), run_tools=True)


def test_a_cancel_during_screening_is_no_verdict():
    async def main():
        screening = asyncio.Event()

        async def slowly(_):
            screening.set()
            await asyncio.sleep(60)

        def clerk(rule):
            refund = refund_tool([], needs_approval=rule)
            return agent_of([call("refund", order="7")], tools=[refund])

        async with AsyncConversation(clerk(slowly)) as chat:
            sending = asyncio.create_task(chat.send_message("Go."))
            await screening.wait()
            sending.cancel()
            await asyncio.wait([sending])
            assert seqs_of(chat.events(), ToolFinished)
            assert_replays(chat.events(), clerk(True))  # from inside a running loop, too

    asyncio.run(main())


def test_a_group_by_itself_or_by_its_agents():
    ada = agent_of([call("add", a=1, b=2), "It is three."], name="Ada", tools=[add])
    bob = agent_of(["Surely it is not."], name="Bob", persona="a doubter")
    summarizer = Summarizer(ScriptedModel(["They differ."]), threshold=5)
    with Group("sums", summarizer=summarizer) as group:
        group.add_agent(ada)
        group.add_agent(bob)
        group.run(["Ada", "Bob"], "Go on.").unwrap()
        events = group.events()
        assert events[-1].type == "group_summarized"
        assert_replays(events, group, run_tools=True)
    assert_replays(events, [bob, ada])
    assert "in the agent\n" in divergence(events, ada)
    message = divergence(events, [ada, evolve(bob, persona="a believer")])
    seq = [each.seq for each in events if isinstance(getattr(each, "event", None), TurnStarted)][1]
    assert f"event {seq}, in the instructions" in message and "a believer" in message


def test_a_log_that_todays_rules_would_not_have_made(adder):
    events = record(adder)
    seq = model_calls(events)[-1]
    events[seq - 1] = evolve(events[seq - 1], window=2)
    assert f"event {seq}, in the history" in divergence(events, adder)

    agent = refunder([], over=100)
    events = record(agent)
    seq = seqs_of(events, CallScreened)[0]
    unscreened = [*events[: seq - 1], ToolStarted(events[seq - 1].call_id)]
    assert "+ask whether refund needs approval" in divergence(unscreened, agent)


def test_a_model_call_past_the_recorded_limit(adder):
    events = record(adder)
    (seq,) = seqs_of(events, Configured)
    configured = events[seq - 1]
    events[seq - 1] = evolve(configured, config=evolve(configured.config, max_iterations=1))
    message = divergence(events, evolve(adder, max_iterations=1))
    assert f"event {model_calls(events)[1]}, in what happens next" in message
    assert "-call the model\n+append turn_ended" in message


def test_a_log_that_cannot_be_replayed_never_passes(adder, tmp_path):
    assert "the log is empty" in divergence([], adder)
    assert "cannot read" in divergence(tmp_path / "missing.jsonl", adder)
    events = record(adder)
    assert "is rejected" in divergence(events[:4] + events[5:], adder)
    with pytest.raises(TypeError, match="a path or a list of events"):
        assert_replays([user("Hi")], adder)
    with pytest.raises(TypeError, match="expected an Agent"):
        assert_replays(events, adder.model)


def test_a_skill_may_be_kept_in_another_folder(tmp_path):
    def agent(folder):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "SKILL.md").write_text("---\nname: a\ndescription: b\n---\n")
        return Agent(ScriptedModel(["ok"]), tools=load_skills(tmp_path / folder).unwrap())

    chat = Conversation(agent("here"))
    chat.send_message("hi").unwrap()
    assert_replays(chat.events(), agent("there"))


@pytest.mark.parametrize(
    "fill",
    [
        lambda chat: chat.import_conversation([user("Hi"), {"role": "assistant", "content": "Yo"}]),
        lambda chat: chat.add_message("assistant", "Written by hand."),
        lambda chat: chat.update_state("key", 1),
        lambda chat: chat.submit("Never answered."),
    ],
    ids=["imported", "added", "only values", "only queued"],
)
def test_a_log_in_which_no_agent_was_asked_fails_and_says_so(fill):
    with Conversation(agent := agent_of(instructions="Be brief.")) as chat:
        fill(chat).unwrap()
        assert "nothing to replay" in divergence(chat.events(), agent)


def test_a_redacted_log_is_refused():
    events = record(agent := agent_of(["ok"]))
    assert "was redacted" in divergence([*events, Redacted(texts=1)], agent)
