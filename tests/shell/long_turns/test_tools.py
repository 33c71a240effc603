"""What a long turn needs of its tools: order, search, progress, and a way out of a rut."""

import asyncio
import sys
import threading
from pathlib import Path

import pytest

from support.agents import add, results
from support.fake_provider import ALL_DIALECTS, Call, FakeProvider, Say
from turnfold import (
    Agent,
    Compaction,
    Conversation,
    Deferred,
    ExecutionContext,
    ToolContext,
    tool,
    workspace_tools,
)
from turnfold.adapters import MCPTools
from turnfold.testing import ScriptedModel, assert_replays, call


def chat_with(script, tools, options=None, **agent_options):
    model = ScriptedModel(script)
    return Conversation(Agent(model, tools=tools, **agent_options), **options or {}), model


def offered(request):
    return [each.name for each in request.tools]


def noting(notes, name, **options):
    @tool(name=name, **options)
    async def run(n: int) -> str:
        notes.append(f"+{n}")
        await asyncio.sleep(0.02)
        notes.append(f"-{n}")
        return "done"

    return run


def test_an_exclusive_call_runs_alone_and_in_order():
    notes = []
    tools = [noting(notes, "read"), noting(notes, "write", exclusive=True)]
    names = ["read", "read", "write", "write", "read", "read"]
    chat, _ = chat_with([[call(name, n=n) for n, name in enumerate(names)], "ok"], tools)
    chat.send_message("Go.").unwrap()
    assert " ".join(notes) == "+0 +1 -0 -1 +2 -2 +3 -3 +4 +5 -4 -5"


def test_calls_behind_an_exclusive_one_wait_for_its_approval_even_in_the_background():
    notes = []
    tools = [
        noting(notes, "write", exclusive=True, needs_approval=True),
        noting(notes, "publish", background=True),
    ]
    chat, _ = chat_with([[call("write", n=0), call("publish", n=1)], "ok", "Published."], tools)
    (pending,) = chat.send_message("Go.").unwrap().pending
    assert notes == []
    chat.approve(pending.id).unwrap()
    chat.resume().unwrap()
    assert notes == ["+0", "-0", "+1", "-1"]


def test_an_exclusive_call_waits_for_an_earlier_one_that_is_deferred():
    notes = []
    tools = [tool(name="ask")(lambda: Deferred()), noting(notes, "write", exclusive=True)]
    chat, _ = chat_with([[call("ask"), call("write", n=1)], "ok"], tools)
    (deferred,) = chat.send_message("Go.").unwrap().deferred
    assert notes == []
    assert chat.resolve(deferred.id, "yes").unwrap().content == "ok"
    assert notes == ["+1", "-1"]


def searchable(name, description, **options):
    return tool(name=name, description=description, searchable=True, **options)(lambda: name)


SHELF = [
    *(searchable(f"report_{n}", f"Get report number {n}.") for n in range(497)),
    searchable("cancelOrder", "Stop an order before it ships."),
    searchable("track_parcel", "Say where the parcel of an order is."),
    searchable("weather", "查询天气"),
]


def test_a_request_has_only_the_tools_that_were_found_even_after_a_restart_and_a_summary(tmp_path):
    where = {"id": "c", "store": tmp_path / "c.db", "compaction": Compaction(keep_recent=0)}
    script = [call("search_tools", query="tracking parcels"), call("track_parcel"), "ok", "SUMMARY"]
    chat, model = chat_with(script, [add, *SHELF], where)
    with chat:
        chat.send_message("Where is it?").unwrap()
        assert chat.compact().unwrap() is True
    assert offered(model.requests[0]) == ["add", "search_tools"]
    assert model.requests[0].token_estimate < 200
    for lazy in (False, True):
        chat, model = chat_with([call("track_parcel"), "ok"], [add, *SHELF], where | {"lazy": lazy})
        with chat:
            chat.send_message("And now?").unwrap()
        assert offered(model.requests[0]) == ["add", "search_tools", "track_parcel"]
        assert results(model.requests[-1].messages)[-1].content == "track_parcel"


@pytest.mark.parametrize(
    ("query", "found", "answer"),
    [
        ("cancel my order", ["cancelOrder"], "can now be called"),
        ("report_77", ["report_77"], "Get report number 77"),
        ("report", [f"report_{n}" for n in range(5)], "report_4"),
        ("天气", ["weather"], "weather"),
        ("zebra", [], "No tool matches"),
        (" ", [], "Invalid arguments"),
        (7, [], "Invalid arguments"),
    ],
)
def test_what_a_search_finds(query, found, answer):
    search = call("search_tools", query=query)
    chat, model = chat_with([search, search, "ok"], SHELF)
    chat.send_message("Go.").unwrap()
    assert offered(model.requests[-1]) == ["search_tools", *found]
    assert answer in results(model.requests[-1].messages)[-1].content


def test_a_tool_that_is_not_enabled_is_not_found():
    hidden = searchable("refund", "Refund an order.", enabled=lambda context: False)
    chat, model = chat_with([call("search_tools", query="refund"), "ok"], [hidden])
    chat.send_message("Go.").unwrap()
    assert "No tool matches" in results(model.requests[-1].messages)[0].content


def test_an_agents_own_search_tools_is_the_one_that_runs():
    mine = tool(name="search_tools")(lambda: "mine")
    chat, model = chat_with([call("search_tools"), "ok"], [mine, SHELF[0]])
    chat.send_message("Go.").unwrap()
    assert offered(model.requests[0]) == ["search_tools"]
    assert results(model.requests[-1].messages)[0].content == "mine"


@pytest.mark.parametrize("dialect", ALL_DIALECTS)
def test_finding_a_tool_keeps_requests_valid_under_signed_thinking(dialect):
    calls = [Call("search_tools", {"query": "parcel"}), Call("track_parcel")]
    with FakeProvider([*(Say(calls=[it], thinking="Hm.") for it in calls), "ok"]) as provider:
        agent = Agent(provider.model(dialect), tools=SHELF)
        chat = Conversation(agent)
        assert chat.send_message("Go.").unwrap().content == "ok"
    assert ["track_parcel" in str(body) for body in provider.requests] == [False, True, True]
    assert "report_1" not in str(provider.requests)
    assert_replays(chat.events(), agent)


SAME, OTHER = call("add", a=1, b=2), call("add", a=2, b=1)


def nudged_at(model):
    return [n for n, it in enumerate(model.requests) if it.messages[-1].source == "loop"]


def test_a_model_that_repeats_itself_is_told_and_then_stopped():
    chat, model = chat_with([SAME] * 6 + ["ok"], [add], max_repeats=3)
    assert chat.send_message("Go.").failure().kind == "max_iterations"
    assert (len(model.requests), nudged_at(model)) == (4, [3])
    assert chat.resume().unwrap().content == "ok"  # which counts afresh
    assert nudged_at(model) == [3]


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ([SAME, OTHER, SAME, OTHER], []),
        ([SAME, SAME, OTHER, SAME, SAME], [2, 5]),
        ([[SAME, SAME], OTHER], [1]),
    ],
)
def test_only_calls_in_a_row_are_repeats(script, told):
    chat, model = chat_with([*script, "ok"], [add], max_repeats=2)
    assert chat.send_message("Go.").unwrap().content == "ok"
    assert nudged_at(model) == told


def test_equal_calls_with_other_results_are_no_repeats():
    counts = iter(range(9))
    poll = tool(name="poll")(lambda: next(counts))
    chat, model = chat_with([call("poll")] * 5 + ["ok"], [poll], max_repeats=2)
    assert chat.send_message("Go.").unwrap().content == "ok"
    assert nudged_at(model) == []


def test_a_word_from_the_user_starts_the_count_again():
    runs = []

    def look():
        runs.append(1)
        if len(runs) == 2:
            chat.submit("Keep going.", when="next_step").unwrap()

    chat, model = chat_with([call("look")] * 4 + ["ok"], [look], max_repeats=3)
    assert chat.send_message("Go.").unwrap().content == "ok"
    assert nudged_at(model) == []


def test_repeats_are_counted_though_summaries_come_between_them():
    big = tool(name="big")(lambda: "x" * 3_000)
    policy = Compaction(max_tokens=1_000, model=ScriptedModel(lambda request: "SUMMARY"))
    chat, model = chat_with(lambda _: call("big"), [big], {"compaction": policy}, max_repeats=4)
    assert "same call" in chat.send_message("Go.").failure().message
    assert len(model.requests) == 5
    assert policy.model.requests


def test_progress_is_shown_while_the_tool_runs_and_is_not_logged():
    shown, seen = [], threading.Event()

    def build(context: ToolContext) -> bool:
        context.progress("half way")
        return seen.wait(10)

    def on_progress(item):
        if item.message == "half way":
            shown.append(item)
            seen.set()

    chat, model = chat_with([call("build"), "ok"], [build], {"on_progress": on_progress})
    (made,) = chat.send_message("Go.").unwrap().tool_calls
    assert results(model.requests[-1].messages)[0].content == "true"
    assert [(it.type, it.metadata["call_id"]) for it in shown] == [("info", made.id)]
    assert "half way" not in repr(chat.events())


def test_edits_and_commands_of_one_reply_do_not_race(tmp_path):
    edits = [
        call("str_replace", path="n.txt", old_str=f"<{n}>", new_str=f"<{n + 1}>") for n in range(9)
    ]
    create = call("create_file", path="n.txt", file_text="<0>")
    script, progress = [[create, *edits, call("bash_tool", command="cat n.txt")], "ok"], []
    tools = workspace_tools(ExecutionContext(working_directory=tmp_path))
    chat, model = chat_with(script, tools, {"on_progress": progress.append})
    with chat:
        chat.send_message("Go.").unwrap()
    answers = results(model.requests[-1].messages)
    assert [each for each in answers if each.is_error or str(tmp_path) in each.content] == []
    assert "<9>" in answers[-1].content
    assert any("<9>" in it.message for it in progress if it.metadata.get("from_tool"))
    assert str(tmp_path) in model.requests[0].system


def test_a_command_that_was_killed_gives_its_output_and_may_run_again(tmp_path):
    slow = call(
        "bash_tool", command="echo begun; test -e seen || { touch seen; sleep 60; }", timeout=1
    )
    tools = workspace_tools(ExecutionContext(working_directory=tmp_path))
    chat, model = chat_with([slow, slow, "ok"], tools)
    with chat:
        chat.send_message("Go.").unwrap()
    answers = results(model.requests[-1].messages)
    assert [(it.is_error, "begun" in it.content) for it in answers] == [(True, True), (False, True)]


@pytest.mark.slow
def test_the_tools_of_an_mcp_server_are_found_and_show_their_progress():
    pytest.importorskip("mcp")
    server = Path(__file__).parents[2] / "support" / "mcp_server.py"
    config = {"mcpServers": {"shop": {"command": sys.executable, "args": [str(server)]}}}
    script, progress = [call("search_tools", query="count"), call("count"), "ok"], []
    with MCPTools(config, searchable=True, connect_timeout=90) as mcp:
        chat, model = chat_with(script, [mcp], {"on_progress": progress.append})
        chat.send_message("Go.").unwrap()
    assert [offered(it) for it in model.requests[:2]] == [
        ["search_tools"],
        ["search_tools", "count"],
    ]
    assert not results(model.requests[-1].messages)[-1].is_error
    assert any("Counting" in each.message for each in progress)
