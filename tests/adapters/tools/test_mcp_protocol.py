"""What servers really say, from one that speaks the 2025 protocol and says what it is told to."""

import asyncio
import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.tool_calls import answer, names
from turnfold import Agent, Conversation, ToolCall, ToolContext
from turnfold.adapters import MCPTools
from turnfold.adapters.tools import RunContext
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.testing import ScriptedModel

pytest.importorskip("mcp")

SERVER = str(Path(__file__).parents[2] / "support" / "mcp_plain_server.py")
DEAD = {"command": "/no/such/program"}


def plain(**script):
    return {"command": sys.executable, "args": ["-S", SERVER, json.dumps(script)]}


@pytest.fixture(scope="module")
def mcp():
    with MCPTools({"shop": plain(instructions="Look before you buy.")}) as mcp:
        yield mcp


def text(value):
    return {"type": "text", "text": value}


def blob(data, media_type):
    resource = {"uri": "file:///a", "blob": base64.b64encode(data).decode(), "mimeType": media_type}
    return {"type": "resource", "resource": resource}


@pytest.mark.parametrize(
    ("content", "structured", "seen"),
    [
        ([text("Found 1.")], {"ids": [7]}, 'Found 1.\n{"ids":[7]}'),
        ([], {"ids": [7]}, '{"ids":[7]}'),
        ([text('{ "ids": [7] }')], {"ids": [7]}, '{ "ids": [7] }'),
        ([text("Ely")], {"result": "Ely"}, "Ely"),
        ([text("Done")], {"result": [1]}, 'Done\n{"result":[1]}'),
        ([blob(b"a,b\r\n1,2", "text/csv")], None, "a,b\n1,2"),
        ([blob("é,b".encode("utf-16"), "text/csv")], None, "é,b"),
        ([blob("Zoë,café crème".encode("cp1252"), "text/csv")], None, "Zoë,café crème"),
        ([blob("да".encode("koi8-r"), "text/plain; charset=koi8-r")], None, "да"),
        ([blob(b'{"a":1}', "application/geo+json")], None, '{"a":1}'),
        ([blob(b"plain", "application/octet-stream")], None, "plain"),
        (
            [blob(b"\xff\xfb\x90d\0\0\0\0Xing\0\0", "audio/mpeg")],
            None,
            "[audio/mpeg content, which cannot be shown]",
        ),
        ([blob(b"PK\x03\x04", "text/csv")], None, "[text/csv content, which cannot be shown]"),
    ],
)
def test_what_the_model_sees_of_a_result(mcp, content, structured, seen):
    result = {"content": content} | ({"structuredContent": structured} if structured else {})
    assert answer([mcp], "say", result).content == seen


@pytest.mark.parametrize(
    ("texts", "value", "seen", "is_json"),
    [
        (["5"], 5, "5", True),
        (["5"], "5", "5", False),
        (["a", "b"], ["a", "b"], '["a","b"]', True),
        (['{"id": 7}'], [{"id": 7}], '[{"id":7}]', True),
        ([], [], "[]", True),
    ],
)
def test_a_result_says_whether_it_is_data(mcp, texts, value, seen, is_json):
    sent = {"content": [text(each) for each in texts], "structuredContent": {"result": value}}
    result = answer([mcp], "say", sent)
    assert (result.content, result.is_json) == (seen, is_json)


def test_the_model_is_given_a_servers_instructions(mcp):
    model = ScriptedModel(["Done."])
    with Conversation(Agent(model, tools=[mcp])) as chat:
        chat.send_message("Hi").unwrap()
    assert r'<mcp_instructions server="shop">\nLook before you buy.\n' in repr(model.requests[0])


@pytest.mark.parametrize(
    "pages",
    [
        {"": [["a"], "1"], "1": [["b"], "1"]},
        {"": [["a"], "1"], "1": [[], "2"], "2": [["b"], "1"]},
        {"": [["a", "b"], "1"], **{str(n): [["a", "b"], str(n + 1)] for n in range(1, 200)}},
    ],
)
def test_a_list_that_goes_round_ends(pages):
    with MCPTools({"shop": plain(pages=pages)}, searchable=True) as mcp:
        assert [(it.spec.name, it.spec.searchable) for it in mcp.tools()] == [
            ("a", True),
            ("b", True),
        ]


def test_a_list_that_a_call_changes_is_current_when_the_call_returns():
    with MCPTools({"shop": plain()}, needs_approval=lambda call: call.name == "new") as mcp:
        first = Toolbox([mcp])
        assert first.refreshed() is first
        answer([mcp], "relist", {"names": ["relist", "new"]})
        second = first.refreshed()
        assert [(it.name, it.guarded) for it in second.specs] == [("relist", True), ("new", True)]
        assert "say" in first.tools
        answer([mcp], "relist", {"names": ["relist", "new"]})
        assert first.refreshed() is second.refreshed() is second
    assert first.refreshed() is second


def test_a_new_tool_whose_name_cannot_be_given_leaves_the_list_as_it_was(caplog):
    def new(): ...
    def shop__new(): ...

    with MCPTools({"shop": plain()}) as mcp:
        toolbox = Toolbox([mcp, new, shop__new])
        answer([mcp], "relist", {"names": ["new"]})
        assert toolbox.refreshed() is toolbox.refreshed() is toolbox
    assert caplog.text.count("two tools are named 'shop__new'") == 1


def test_a_subclass_still_chooses_among_the_tools():
    class Few(MCPTools):
        def tools(self):
            return [tool for tool in super().tools() if tool.spec.name.startswith("re")]

    with Few({"shop": plain()}) as mcp:
        toolbox = Toolbox([mcp])
        answer([mcp], "relist", {"names": ["read", "write"]})
        assert (list(toolbox.tools), list(toolbox.refreshed().tools)) == (["relist"], ["read"])


def test_optional_goes_on_without_servers_that_fail():
    servers = {"dead": DEAD, "mute": plain(pages={"": [["a"], "missing"]}), "shop": plain()}
    with pytest.raises(ConnectionError, match="'dead'"), MCPTools(servers):
        pass
    optional = MCPTools(servers, optional=True, needs_approval=["dead__drop", "drop"])
    with pytest.warns(UserWarning) as told, optional as mcp:
        assert answer([mcp], "echo", {"a": 1}).content == '{"a": 1}'
    dead, mute, rule = (str(each.message) for each in told)
    assert "'dead'" in dead and "'mute'" in mute and "names ['drop']" in rule
    with pytest.raises(ValueError, match="shop__ecko"):
        MCPTools(servers, optional=True, needs_approval=["shop__ecko"]).__enter__()


FORM = {
    "type": "object",
    "properties": {"town": {"type": "string"}, "days": {"type": "integer", "default": 3}},
    "required": ["town"],
}


@pytest.mark.parametrize(
    ("elicit", "sent"),
    [
        (lambda _: {"town": "Ely"}, {"action": "accept", "content": {"town": "Ely", "days": 3}}),
        (
            lambda asked: {"town": asked.context.call_id[:0], "days": "5"},
            {"action": "accept", "content": {"town": "", "days": 5}},
        ),
        (lambda _: False, {"action": "decline"}),
        (lambda _: None, {"action": "cancel"}),
        (lambda _: {"days": 1}, {"action": "cancel"}),
        (lambda _: "no", {"action": "cancel"}),
        (lambda _: 1 / 0, {"action": "cancel"}),
    ],
)
def test_a_form_is_answered_through_the_callback(elicit, sent):
    with MCPTools({"shop": plain()}, elicit=elicit) as mcp:
        result = answer([mcp], "ask", {"message": "Where to?", "requestedSchema": FORM})
    assert json.loads(result.content) == sent


def test_a_question_is_never_credited_to_a_call_that_may_not_have_asked_it():
    async def main():
        first_asked, second_asked = asyncio.Event(), asyncio.Event()

        async def elicit(question):
            seen.append((question.url, question.context and question.context.user_id))
            (second_asked if first_asked.is_set() else first_asked).set()
            return await second_asked.wait()

        async def ask(user):
            link = {"mode": "url", "message": "Pay", "url": f"app://{user}", "elicitationId": user}
            return await tool.run(ToolCall("1", "ask", link), ToolContext(user_id=user))

        async with MCPTools({"shop": plain()}, elicit=elicit) as mcp, asyncio.timeout(20):
            tool = Toolbox([mcp]).tools["ask"]
            first = asyncio.create_task(ask("ann"))
            await first_asked.wait()
            return await asyncio.gather(first, ask("bob"))

    seen = []
    assert {result.content for result in asyncio.run(main())} == {'{"action": "accept"}'}
    assert seen == [("app://ann", "ann"), ("app://bob", None)]


def test_checked_arguments_are_what_the_rule_sees_and_the_server_gets():
    schema = {
        "type": "object",
        "properties": {
            "amount": {"type": "integer", "default": 500},
            "note": {"type": "string", "default": None},
            "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        },
        "$defs": {"Line": {"type": "object", "properties": {"count": {"default": 1}}}},
    }

    def rule(call, context):
        return call.arguments["amount"] > context.deps and call.arguments["note"] is None

    with MCPTools({"shop": plain(schema=schema)}, needs_approval=rule) as mcp:
        echo = Toolbox([mcp]).tools["echo"]
        asked = ToolCall("1", "echo", {"lines": [{}]})
        checked = echo.check(asked)
        assert json.loads(checked) == {"lines": [{"count": 1}], "amount": 500}
        assert echo.check(ToolCall("2", "echo", checked)) == checked
        assert echo.check(ToolCall("2", "echo", {"amount": "lots"})).is_error
        assert echo.is_same(
            asked, ToolCall("2", "echo", {"amount": "500", "lines": [{"count": 1}]})
        )
        assert not echo.is_same(asked, ToolCall("2", "echo", {"lines": [{"count": 2}]}))
        verdicts = [asyncio.run(echo.needs_approval(asked, RunContext(deps=n))) for n in (100, 900)]
        assert verdicts == [True, False]
        edited = ToolCall("1", "echo", {"amount": 900}, checked_json='{"amount":9}')
        assert asyncio.run(echo.run(edited, ToolContext())).content == '{"amount": 9}'


@pytest.mark.slow
def test_a_forked_child_fails_at_once_and_may_connect_for_itself():
    program = f"""
import os
from turnfold import ToolCall, execute_tool_calls
from turnfold.adapters import MCPTools

def echo():
    print(execute_tool_calls([ToolCall("1", "echo", {{"a": 1}})], [mcp])[0].content, flush=True)

with MCPTools({{"shop": {plain()!r}}}, timeout=None) as mcp:
    if child := os.fork():
        os.waitpid(child, 0)
        echo()
    else:
        echo()
        if second := os.fork():
            os.waitpid(second, 0)
            with mcp:
                echo()
"""
    command = [sys.executable, "-W", "ignore", "-c", program]
    refused, *answered = subprocess.check_output(command, text=True, timeout=60).splitlines()
    assert "forked, so the tool was not run" in refused
    assert answered == ['{"a": 1}'] * 2


def test_a_server_is_started_with_what_its_config_stands_for(tmp_path):
    (project := tmp_path / "my project" / ".vscode").mkdir(parents=True)
    (project.parent / ".env").write_text("KEY=made-up\n")
    entry = plain() | {"envFile": "${workspaceFolder}/.env", "env": {"AUTH": "Bearer ${KEY}"}}
    entry["args"] += ["${workspaceFolder}/src", "Authorization:${AUTH}"]
    (project / "mcp.json").write_text(json.dumps({"servers": {"shop": entry}}))
    with MCPTools(project / "mcp.json") as mcp:
        started = json.loads(answer([mcp], "started").content)
        assert "say" in names([mcp])
    assert started["args"] == [f"{project.parent}/src", "Authorization:Bearer made-up"]
    assert started["env"]["KEY"] == "made-up"
