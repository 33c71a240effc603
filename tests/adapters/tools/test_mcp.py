import asyncio
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.pids import is_running
from support.polling import wait_until
from support.raw_server import RawServer
from support.tool_calls import QUESTION, answer, answers, names
from turnfold import Agent, Conversation, ToolCall, ToolContext, arun_loop
from turnfold.adapters import MCPTools
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.testing import ScriptedModel, call

pytest.importorskip("mcp")

SERVER = str(Path(__file__).parents[2] / "support" / "mcp_server.py")
STDIO = {"command": sys.executable, "args": [SERVER]}
PNG = "iVBORw0KGgoAAAAAAAAAAA=="


def config(**servers):
    return {"mcpServers": servers}


@contextmanager
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        process = subprocess.Popen([sys.executable, SERVER, str(descriptor)], pass_fds=[descriptor])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    try:
        yield {"url": url, "headers": {"Authorization": "Bearer open-sesame"}}
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def web():
    with http_server() as entry:
        yield entry


@pytest.fixture(scope="module")
def both(web):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")
        patch.setenv("SHOP_REGION", "north")
        local = STDIO | {"env": {"REGION": "${SHOP_REGION}"}}
        with MCPTools(config(local=local, web=web), connect_timeout=90) as mcp:
            yield mcp


@pytest.mark.parametrize("server", ["local", "web"])
def test_calls_over_each_transport(both, server):
    total, picture, refusal, invalid = answers(
        [both],
        [
            call(f"{server}__add", a="2", b=3),
            call(f"{server}__picture"),
            call(f"{server}__refuse"),
            call(f"{server}__add", a="two"),
        ],
    )
    assert (total.content, total.is_error) == ("5", False)
    assert [(each.media_type, each.data) for each in picture.attachments] == [("image/png", PNG)]
    assert refusal.is_error and "out of stock" in refusal.content
    assert invalid.is_error and "$.a" in invalid.content


def test_a_server_gets_its_own_variables_and_no_provider_key(both):
    read = next(name for name in names([both]) if name.startswith("local__env_read"))
    calls = [call(read, name=name) for name in ("REGION", "ANTHROPIC_API_KEY")]
    assert [each.content for each in answers([both], calls)] == ["north", "unset"]


def test_a_function_keeps_its_name_and_a_rule_follows_the_renamed_tool(web):
    def add():
        return "mine"

    def large(call):
        return call.name == "add" and call.arguments["b"] > 100

    with MCPTools(config(shop=web), needs_approval=large) as mcp:
        assert names([mcp, add])[:2] == ["shop__add", "env_read"]
        calls = [
            call("add"),
            *(call("shop__add", a=1, **b) for b in ({"b": "2"}, {"b": "500"}, {})),
        ]
        results = answers([mcp, add], calls)
    assert [each.content for each in results[:2]] == ["mine", "3"]
    assert [each.is_error for each in results[2:]] == [True, True]


def test_approval_by_name(web):
    with MCPTools(config(shop=web), needs_approval=["shop__add"]) as mcp:
        assert answer([mcp], "add", {"a": 1}).is_error
        assert answer([mcp], "add", {"a": 1}, approve=lambda call: True).content == "1001"
        assert not answer([mcp], "pid").is_error
    with pytest.raises(ValueError, match="names \\['ad'\\]"):
        MCPTools(config(shop=web), needs_approval=["ad"]).__enter__()


def test_async_use_a_hung_call_and_use_after_closing(web):
    async def main():
        results = []
        async with MCPTools(config(shop=web), timeout=1) as mcp:
            model = ScriptedModel([call("hang"), "Done."])
            await arun_loop(QUESTION, [mcp], model, on_tool_result=results.append)
            return results, mcp, list(mcp.tools())

    [hung], mcp, kept = asyncio.run(main())
    assert hung.is_error and "unknown" in hung.content.lower()
    assert "has been closed" in answer(kept, "pid").content
    with pytest.raises(RuntimeError, match="not connected"):
        names([mcp])


def stderr_readers():
    """One ends once its connection has noticed the program's exit, which is after it is reaped."""
    return {it for it in threading.enumerate() if it.name == "turnfold-mcp-stderr"}


@pytest.mark.slow
def test_a_program_that_dies_is_started_again_and_is_stopped_at_the_end():
    results, others = [], stderr_readers()
    handlers = {"manager": {"on_tool_execution": lambda name, _, result: results.append(result)}}
    with MCPTools(config(shop=STDIO), timeout=90, connect_timeout=90) as mcp:
        model = ScriptedModel([call("die"), call("pid"), "It is back."])
        with Conversation(Agent(model, tools=[mcp]), handlers=handlers) as chat:
            assert chat.send_message("Go on.").unwrap().content == "It is back."
        died, restarted = results
        assert died.is_error and "went away" in died.content and "unknown" in died.content.lower()

        os.kill(int(restarted.content), signal.SIGKILL)  # between calls, no call is lost
        wait_until(lambda: stderr_readers() <= others)
        last = int(answer([mcp], "pid").content)
        assert is_running(last)
    assert not is_running(last)


def test_a_web_server_that_dies_gives_error_results():
    with http_server() as entry, MCPTools(config(shop=entry), connect_timeout=90) as mcp:
        died, later = answers([mcp], [call("die"), call("pid")])
    assert died.is_error and "unknown" in died.content.lower()
    assert later.is_error and "MCP server 'shop'" in later.content


def failure(entry, **options):
    with pytest.raises(ConnectionError) as raised, MCPTools(config(shop=entry), **options):
        pass
    return str(raised.value)


def test_connection_errors_name_the_cause_and_no_secret(web, caplog):
    caplog.set_level(logging.DEBUG)
    denied = failure({"url": web["url"] + "?key=hunter2", "headers": {"X-Key": "hunter3"}})
    assert "'shop'" in denied and "HTTP 401" in denied

    script = "import os, sys; sys.exit('bad token ' + os.environ['TOKEN'])"
    crashed = failure(
        {"command": sys.executable, "args": ["-c", script], "env": {"TOKEN": "hunter4"}}
    )
    assert "bad token ***" in crashed
    assert "hunter" not in denied + crashed + caplog.text

    script = "import os, sys, urllib.parse as p; sys.exit(p.quote_plus(os.environ['TOKEN']))"
    escaped = {"command": sys.executable, "args": ["-c", script], "env": {"TOKEN": "hunter/5+6"}}
    assert "***" in (told := failure(escaped)) and "hunter" not in told

    script = "import os, sys; sys.exit('bad_' + os.environ['TOKEN'])"
    in_a_word = {"command": sys.executable, "args": ["-c", script], "env": {"TOKEN": "hunter6"}}
    assert "bad_***" in failure(in_a_word)

    switch = {"command": sys.executable, "args": ["-c", "exit('v1')"], "env": {"BYTECODE": "1"}}
    assert "v1" in failure(switch)

    assert "No such file" in failure({"command": "/no/such/program"})
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    assert "no answer in 0.2 s" in failure(silent, connect_timeout=0.2)


def test_a_key_in_the_query_is_hidden_when_the_server_echoes_it_as_sent():
    def serve(peer):
        while request := peer.request():
            asked = json.loads(request.rpartition(b"\n")[2])
            error = {"code": -32600, "message": "bad key hunter%2B5"}
            body = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "error": error})
            head = f"content-type: application/json\r\ncontent-length: {len(body)}"
            peer.send(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}".encode())

    with RawServer(serve) as server:
        assert "bad key ***" in failure({"url": f"{server.url}/mcp?v=1&key=hunter%2B5"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_file_is_read_however_it_was_saved(web, tmp_path, encoding):
    text = f"""```json
    // Café's servers
    {{"mcpServers": {{
        "off": {{"command": "/no/such/program", "disabled": true}}, /* for now */
        "shop": {json.dumps(web | {"type": "http", "note": "a, ] // b"})},
    }},}}
    ```"""
    (tmp_path / "mcp.json").write_text(text, encoding, newline="\r\n")
    with MCPTools(tmp_path / "mcp.json") as mcp:
        assert "add" in names([mcp])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": {\n"a": }}', "not JSON.*line 2"),
        ("[]", "expected"),
        ("[" * 100_000, "nested too deep"),
        ('{"mcpServers": {"a": {}}}', "'a': it needs"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "given twice"),
        ('{"servers": {"a": {"command": "x", "args": "-v"}}}', "must be a list"),
        ('{"a": {"command": "${TURNFOLD_UNSET}"}}', "TURNFOLD_UNSET, which is not set"),
        ('{"a": {"url": "localhost"}}', "http://"),
        ('{"a": {"type": "sse", "url": "x"}}', "streamable HTTP"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(ValueError, match=f"mcp.json: .*{message}"):
        MCPTools(tmp_path / "mcp.json")


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ImportError, match=r"turnfold\[mcp\]"):
        MCPTools(config())


def run(toolbox, name, context=None, **arguments):
    asked = ToolCall("1", name, arguments)
    return asyncio.run(toolbox.tools[name].run(asked, context or ToolContext()))


@pytest.mark.parametrize("server", ["local", "web"])
def test_progress_is_shown_and_data_is_not_sent_twice(both, server):
    shown = []
    result = run(Toolbox([both]), f"{server}__count", ToolContext(show=shown.append))
    assert (shown, result.content) == (["Counting (1/2)"], "[1,2]")


@pytest.mark.parametrize("server", ["local", "web"])
def test_a_changed_list_is_read_again_under_the_newer_protocol(both, server):
    toolbox = Toolbox([both])
    answer([both], f"{server}__unlock", {"name": f"new_{server}"})
    wait_until(lambda: f"new_{server}" in toolbox.refreshed().tools)
    assert run(toolbox.refreshed(), f"new_{server}").content == "found"


def test_each_of_two_calls_at_once_gets_its_own_question_on_its_own_loop(web):
    async def main():
        loop, both_asked = asyncio.get_running_loop(), asyncio.Barrier(2)

        async def elicit(question):
            assert asyncio.get_running_loop() is loop
            assert (question.server, question.message) == ("shop", "Where to?")
            await both_asked.wait()
            return {"town": question.context.user_id}

        async with MCPTools(config(shop=web), elicit=elicit) as mcp:
            deliver, asked = Toolbox([mcp]).tools["deliver"], ToolCall("1", "deliver")
            runs = (deliver.run(asked, ToolContext(user_id=town)) for town in ("Ely", "Rye"))
            return await asyncio.wait_for(asyncio.gather(*runs), 20)

    assert [result.content for result in asyncio.run(main())] == ["Ely in 3", "Rye in 3"]


def test_a_question_that_nobody_can_answer_is_an_error(both):
    assert answer([both], "web__deliver").is_error


def test_auth_signs_in_with_the_sdks_oauth(web):
    from mcp.client.oauth import ClientCredentialsAuth

    url = web["url"]
    auth = ClientCredentialsAuth(
        url, issuer=url.removesuffix("/mcp"), client_id="me", client_secret="made-up", scopes=[]
    )
    with MCPTools(config(shop={"url": url}), auth=auth) as mcp:
        assert answer([mcp], "add", {"a": 1}).content == "1001"


def test_a_call_that_was_not_authorized_is_known_not_to_have_run(web):
    from mcp.client.oauth import BearerAuth, OAuthError

    class Expiring(BearerAuth):
        def async_auth_flow(self, request):
            if b"tools/call" in request.content:
                raise OAuthError("open-sesame has expired")
            return super().async_auth_flow(request)

    with MCPTools(config(shop={"url": web["url"]}), auth={"shop": Expiring("open-sesame")}) as mcp:
        told = answer([mcp], "pid").content
    assert "did not authorize the call: *** has expired" in told and "unknown" not in told.lower()


def test_a_token_goes_only_to_the_server_that_it_is_for(web):
    from mcp.client.oauth import BearerAuth

    auth, two = BearerAuth("open-sesame"), config(a={"url": web["url"]}, b={"url": web["url"]})
    for unclear in (auth, {"c": auth}):
        with pytest.raises(ValueError, match=r"which of the HTTP servers \['a', 'b'\]"):
            MCPTools(two, auth=unclear)
    with pytest.raises(TypeError, match="httpx2"):
        MCPTools(two, auth="open-sesame")
    with (
        pytest.raises(ConnectionError, match=r"(?s)'b'.*HTTP 401"),
        MCPTools(two, auth={"a": auth}),
    ):
        pass
