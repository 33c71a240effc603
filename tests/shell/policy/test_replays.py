"""`assert_replays` on policy, on children, and on what is meant to vary."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import pytest
from attrs import evolve
from pydantic import Field

from support.agents import add, refund_tool
from turnfold import (
    Agent,
    Block,
    Compaction,
    Conversation,
    Deferred,
    Guard,
    Replace,
    ToolContext,
    memory_tools,
    tool,
)
from turnfold.core import Configured, ToolFinished
from turnfold.core.values.config import CompactionSpec
from turnfold.testing import ScriptedModel, assert_replays, call


def agent_of(script=(), **options):
    return Agent(ScriptedModel(script), **options)


def record(agent, *messages, **options):
    with Conversation(agent, **options) as chat:
        for message in messages or ["Go."]:
            chat.send_message(message)
        return chat.events()


def divergence(log, agent, **options):
    with pytest.raises(AssertionError) as raised:
        assert_replays(log, agent, **options)
    return str(raised.value)


def reconfigured(events, change):
    """The log as another release might have written it."""
    return [
        evolve(it, config=change(it.config)) if isinstance(it, Configured) else it for it in events
    ]


DATE = r"\d{4}-\d\d-\d\d"


def dated(date, words="Today is"):
    today = tool(lambda: f"It is {date}", name="today", description=f"After {date}.")
    return agent_of([call("today"), "ok"], instructions=f"{words} {date}.", tools=[today])


@pytest.mark.parametrize("ignore", [DATE, re.compile(DATE), ["x{9}", re.compile(DATE)]])
def test_what_is_ignored_may_vary_and_the_rest_may_not(ignore):
    events = record(dated("2026-01-01"))
    assert "in the instructions" in divergence(events, dated("2027-02-02"))
    assert_replays(events, dated("2027-02-02"), ignore=ignore, run_tools=True)
    assert "+It is" in divergence(events, dated("2027-02-02", "It is"), ignore=ignore)


@pytest.mark.parametrize("ignore", ["(", 5, [None], b"a", re.compile(b"a")])
def test_what_is_no_pattern_is_refused(ignore):
    with pytest.raises((TypeError, ValueError), match="ignore"):
        assert_replays(record(dated("now")), dated("now"), ignore=ignore)


def test_dynamic_instructions_and_tools_are_asked_again():
    adder = tool(add, enabled=lambda it: it.deps["adds"])
    agent = agent_of(["ok"], instructions=lambda it: f"On {it.deps['day']}.", tools=[adder])
    deps = {"day": "2026-01-01", "adds": False}
    events = record(agent, deps=deps)
    assert_replays(events, agent, deps=deps)
    later = deps | {"day": "2027-02-02"}
    assert "-On 2026-01-01.\n+On 2027-02-02." in divergence(events, agent, deps=later)
    assert_replays(events, agent, deps=later, ignore=DATE)
    assert "-add is not enabled" in divergence(events, agent, deps=deps | {"adds": True})
    assert "instructions raised KeyError" in divergence(events, agent, deps={})
    assert_replays(events, evolve(agent, instructions="On 2026-01-01."), deps=deps)
    assert "+Fixed." in divergence(events, evolve(agent, instructions="Fixed.", tools=[add]))
    assert len(agent.model.requests) == 1


def office(ledger=None, *, as_tool=(), **clerks):
    options = {"name": "clerk", "instructions": "Pay.", "tools": [refund_tool(ledger)]} | clerks
    clerk = agent_of([call("refund", order="7"), "Paid."], **options)
    helper = clerk.as_tool(name="clerk", description="Pays.", **dict(as_tool))
    chief = agent_of([call("clerk", task="Pay"), "Done."], name="chief", tools=[helper])
    return agent_of([call("chief", task="See to it"), "ok"], tools=[chief.as_tool()])


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"instructions": "Stall."}, "-Pay.\n+Stall."),
        ({"tools": [add]}, "-refund | Refund an order."),
        ({"name": "other"}, "in the agent"),
        ({"max_iterations": 1}, "no answer after 1 model calls"),
        ({"guards": [Guard(call=lambda *_: Block("no"))]}, "+blocked: no"),
        ({"guards": [Guard(input=lambda *_: Block("no"))]}, "in the input guards"),
        ({"as_tool": {"history": 0}}, "in the task"),
        ({"as_tool": {"approvals": "ask"}}, "+clerk | asks for its approvals: True"),
    ],
)
def test_a_subagent_is_checked_at_any_depth_and_its_tools_are_not_run(change, shown):
    events, ledger = record(office([])), []
    assert_replays(events, office(ledger), run_tools=True)
    assert ledger == [] and shown in divergence(events, office(**change))


def guarded(*guards):
    script = [call("add", a=1, b=2), call("add", a=500, b=2), "Three."]
    return agent_of(script, tools=[add], guards=guards)


def passes(value, context):
    return None


def limit(asked, context):
    return Block("too large") if asked.arguments["a"] > 100 else None


@pytest.mark.parametrize("stage", ["input", "call", "result", "output"])
def test_a_guard_that_was_removed_or_now_stops_what_passed(stage):
    lenient, strict = (guarded(Guard(**{stage: it})) for it in (passes, lambda *_: Block("never")))
    events, unguarded = record(lenient), record(guarded())
    assert f"in the guards\n--- recorded\n+++ today\n@@ line 1 @@\n-{stage} guard" in divergence(
        events, guarded()
    )
    for log in (events, unguarded):
        assert_replays(log, lenient, run_tools=True)
        assert "blocked" in divergence(log, strict)


def test_a_call_that_was_blocked_or_replaced_must_be_so_again():
    events = record(guarded(Guard(call=limit)))
    assert_replays(events, guarded(Guard(call=limit)), run_tools=True)
    assert "too large\n+needs no approval" in divergence(events, guarded(Guard(call=passes)))
    events = record(guarded(Guard(call=lambda *_: Replace({"a": 1, "b": 1}))))
    other = guarded(Guard(call=lambda *_: Replace({"a": 1, "b": 9})))
    assert '+replaced: {"a":1,"b":9}' in divergence(events, other)


def test_text_that_was_replaced_is_not_guarded_twice():
    def louder(text, context):
        return Replace(f"{text}!")

    agent = guarded(Guard(input=louder, result=louder, output=louder))
    assert_replays(record(agent), agent, run_tools=True)


def test_a_message_that_the_driver_guarded_is_asked_about(tmp_path):
    lenient = guarded(Guard(input=passes))
    with Conversation(guarded(), id="c", store=tmp_path / "store.db") as chat:
        chat.submit("Early").unwrap()
    with Conversation(lenient, id="c", store=tmp_path / "store.db") as chat:
        chat.resume().unwrap()
        assert_replays(chat.events(), lenient)
        assert "'Early'" in divergence(chat.events(), guarded(Guard(input=lambda *_: Block("no"))))


def test_a_validator_that_was_added_changed_or_removed():
    def checked(function):
        return agent_of(["Long.", "No."], validate_output=function)

    short = checked(lambda text, _: "shorter" if len(text) > 3 else None)
    events, unchecked = record(short), record(checked(None))
    assert "-refused: shorter\n+accepted" in divergence(events, checked(passes))
    assert "-validate_output" in divergence(events, checked(None))
    assert "ZeroDivisionError" in divergence(events, checked(lambda *_: 1 / 0))
    assert_replays(unchecked, checked(passes))
    assert "+refused" in divergence(unchecked, short)


def test_waits_background_calls_timers_and_edits():
    ran = []

    def ask_bank() -> Deferred:
        ran.append("ask_bank")
        return Deferred()

    def export() -> str:
        ran.append("export")
        return "exported"

    script = [call("ask_bank"), call("refund", order="7"), call("export"), "Soon.", "Done.", "Hi."]
    tools = [ask_bank, refund_tool(ran, needs_approval=True), tool(export, background=True)]
    agent = agent_of(script, tools=tools, guards=[Guard(input=passes, call=passes, result=passes)])
    with Conversation(agent) as chat:
        (waiting,) = chat.send_message("Go").unwrap().deferred
        (pending,) = chat.resolve(waiting.id, "cleared").unwrap().pending
        chat.approve(pending.id, by="ada", arguments={"order": "8"}).unwrap()
        assert chat.resume().unwrap().content == "Done."
        chat.submit("Wake", at=datetime.now(UTC) - timedelta(seconds=1)).unwrap()
        assert chat.resume().unwrap().content == "Hi."
        ran.clear()
        assert_replays(chat.events(), agent, run_tools=True)
        assert ran == ["export"]
        foreground = evolve(agent, tools=[*tools[:2], export])
        assert "-export | background: True" in divergence(chat.events(), foreground)


def test_search_and_compaction_inside_a_turn():
    read = tool(lambda: "word " * 300, name="read", description="Read a page.", searchable=True)
    script = [call("search_tools", query="page"), *[call("read")] * 8, "ok"]
    summarizer = ScriptedModel(lambda _: "So far, pages.")
    for keep in (None, 1):
        agent = agent_of(script, tools=[read])
        policy = Compaction(
            max_tokens=1200, keep_recent=2, model=summarizer, keep_tool_results=keep
        )
        events = record(agent, compaction=policy)
        assert {"tools_found", "results_shortened" if keep else "summarized"} <= {
            it.type for it in events
        }
        assert_replays(events, agent, run_tools=True)


def test_a_built_in_tool_may_be_reworded_and_a_users_may_not():
    def reworded(config):
        return evolve(
            config, tools=tuple(evolve(it, description="Old words.") for it in config.tools)
        )

    ours, theirs = (agent_of(["ok"], tools=[it]) for it in (memory_tools(), add))
    assert_replays(reconfigured(record(ours), reworded), ours)
    assert "-add | Old words." in divergence(reconfigured(record(theirs), reworded), theirs)


def test_a_new_default_in_a_field_is_the_users_change():
    def before(tags: list[str]) -> str: ...

    def today(tags: Annotated[list[str], Field(default_factory=list)]) -> str: ...

    old, new = (agent_of(["ok"], tools=[tool(it, name="label")]) for it in (before, today))
    assert '-label |     "tags"' in divergence(record(old), new)


def test_arguments_that_were_refused_and_are_now_mended_do_not_run():
    ran = []

    def label(tags: list[str]) -> str:
        ran.append(tags)
        return "done"

    agent = agent_of([call("label", tags='["a"]'), call("label", tags=5), "ok"], tools=[label])
    refusal = {"content": "Invalid arguments, in older words.", "is_error": True}
    events = [
        evolve(it, result=evolve(it.result, **refusal)) if isinstance(it, ToolFinished) else it
        for it in record(agent)
    ]
    assert_replays(events, agent, run_tools=True)
    assert ran == [["a"]]


def test_a_log_in_which_todays_rules_would_have_made_room_sooner():
    agent = agent_of(lambda _: "word " * 100)
    small = CompactionSpec(60, 2)
    events = reconfigured(record(agent, *"abcd"), lambda it: evolve(it, compaction=small))
    assert_replays(events, agent)


def test_the_facts_that_a_subagent_was_told_are_taken_as_recorded():
    clerk = agent_of(["ok"], name="clerk")
    agent = agent_of([call("clerk", task="Go"), "ok"], tools=[clerk.as_tool()])
    facts = "Known facts:\n- Ada likes tea\n\n"
    events = [
        evolve(it, prompt=facts + it.prompt) if it.type == "child_started" else it
        for it in record(agent)
    ]
    assert_replays(events, agent)


def test_a_tool_that_now_defers_diverges():
    before, today = (
        agent_of([call("ask"), "ok"], tools=[tool(function, name="ask")])
        for function in (lambda: "yes", lambda: Deferred())
    )
    assert "-yes\n+call_deferred" in divergence(record(before), today, run_tools=True)


def test_an_import_is_put_to_todays_guards():
    with Conversation(guarded()) as old, Conversation(guarded()) as chat:
        old.send_message("Secret").unwrap()
        chat.import_conversation(old.export_conversation()).unwrap()
        chat.send_message("And now?").unwrap()
        assert_replays(chat.events(), guarded(Guard(input=passes, result=passes, output=passes)))
        assert "'Secret'" in divergence(chat.events(), guarded(Guard(input=lambda *_: Block("no"))))


def test_a_result_guard_is_asked_with_the_state_that_it_saw():
    def log_in(context: ToolContext) -> str:
        context.set_state("is_in", True)
        return "welcome"

    once = Guard(result=lambda text, context: Block("again") if context.state else None)
    agent = agent_of([call("log_in"), "ok"], tools=[log_in], guards=[once])
    events = record(agent)
    assert "welcome" in repr(events)
    assert_replays(events, agent, run_tools=True)
