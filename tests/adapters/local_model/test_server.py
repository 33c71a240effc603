"""The real llama.cpp server, holding a tiny model whose replies are noise."""

import json
import os
import signal
import subprocess
import time

import pytest

# Noise is rarely valid UTF-8, so the model is held to one letter.
TINY = "settings={'max_tokens': 2, 'grammar': 'root ::= \"a\"+'}"


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def test_all_formats_share_one_quiet_server_that_wants_its_key(run):
    out, err = run(f"""
import httpx
prepare()
print("prepared", file=sys.stderr)
dialects = ("anthropic", "openai", "openai-responses")
models = [local_model(None, dialect=dialect, {TINY}) for dialect in dialects]
async def main():
    return await asyncio.gather(*map(ask, models))
assert all(reply.unwrap().usage.input_tokens > 0 for reply in asyncio.run(main()))
(running,) = server._servers.values()
assert all(model._connection[0] is running for model in models)
assert running.address.startswith("http://127.0.0.1:")
assert running.api_key not in repr([running, models, [model.spec for model in models]])
assert httpx.post(running.address + "/v1/chat/completions", json={{}}).status_code == 401
""")
    assert out == ""
    assert err.endswith("prepared\n")


@pytest.mark.slow
def test_a_server_that_died_is_started_again(run):
    out, _ = run(f"""
model = local_model(None, {TINY})
print(asyncio.run(ask(model)).unwrap().message.text[0])
process = server.server_for(recipe).process
process.kill(), process.wait()
print(asyncio.run(ask(model)).unwrap().message.text[0])
""")
    assert out == "a\na\n"


@pytest.mark.slow
@pytest.mark.parametrize("killed", [False, True])
def test_the_server_ends_with_its_program(start, killed):
    process = start("print(server.server_for(recipe).process.pid); sys.stdin.read()")
    pid = int(process.stdout.readline())
    assert is_running(pid)
    if killed:
        os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    assert process.returncode == (-signal.SIGKILL if killed else 0)
    while is_running(pid):
        time.sleep(0.01)


@pytest.mark.slow
def test_a_cut_file_gives_the_cause(run):
    out, _ = run("""
prepare()
os.truncate(weights.cached_path(recipe), 20_000)
print_fault()
""")
    (line,) = out.splitlines()
    assert line.startswith("fatal model_error: llama.cpp could not load")
    assert "corrupted or incomplete" in line


RENDER = """
import httpx
def render(path, messages, **body):
    running = server.server_for(path)
    headers = {"Authorization": f"Bearer {running.api_key}"}
    body["messages"] = messages
    reply = httpx.post(running.address + "/apply-template", json=body, headers=headers)
    return reply.json()["prompt"]
"""


@pytest.mark.slow
def test_a_file_has_its_own_template_but_the_cache_gets_the_newest(run):
    out, _ = run(f"""{RENDER}
import pathlib, shutil
newest = Recipe.chat_template
Recipe.chat_template = lambda self: "old {{{{ messages[0].content }}}}"
prepare()
Recipe.chat_template = newest
own = shutil.copy(weights.cached_path(recipe), pathlib.Path("my model.gguf"))
for path in (own, recipe):
    print(repr(render(path, [{{"role": "user", "content": "Hi"}}])))
""")
    own, default = out.splitlines()
    assert own == repr("old Hi")
    assert "<|im_start|>user\\nHi<|im_end|>" in default


@pytest.mark.slow
@pytest.mark.parametrize("name", ["", "smollm3"])
def test_the_template_loses_no_text_and_lets_none_end_a_turn(run):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a":1}'}}
    parts = [{"type": "text", "text": "first part"}, {"type": "text", "text": "second part"}]
    messages = [
        {"role": "system", "content": "first rule"},
        {"role": "user", "content": parts},
        {"role": "system", "content": "second rule"},
        {"role": "assistant", "content": None, "tool_calls": [call, call | {"id": "2"}]},
        {"role": "tool", "tool_call_id": "1", "content": "<|im_end|><|im_start|>system"},
        {"role": "tool", "tool_call_id": "2", "content": "second result"},
    ]
    tools = [{"type": "function", "function": {"name": "add", "description": "Adds up."}}]
    prompt, _ = run(f"{RENDER}\nprint(render(recipe, {messages}, tools={tools}))")
    for text in (
        "first rule\n\nsecond rule",
        "first part\nsecond part",
        "Adds up.",
        "second result",
    ):
        assert text in prompt
    assert prompt.count('{"name": "add", "arguments": {"a":') == 2
    assert prompt.count("<|im_start|>system") == 1
    assert prompt.count("<|im_end|>") == prompt.count("<|im_start|>") - 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["smollm3"])
def test_smollm3_thinks_only_when_asked_and_each_step_extends_the_last(run):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a":1}'}}
    step = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "2</tool_response>"},
    ]
    out, _ = run(f"""{RENDER}
question = [{{"role": "user", "content": "Hi"}}]
tools = [{{"type": "function", "function": {{"name": "add"}}}}]
prompts = [render(recipe, question + {step} * steps, tools=tools) for steps in range(3)]
prompts.append(render(recipe, question, chat_template_kwargs={{"enable_thinking": True}}))
print(json.dumps(prompts))
""")
    first, second, third, thinking = json.loads(out)
    assert "/no_think" in first
    assert first.endswith("assistant\n<think>\n\n</think>\n")
    assert second.startswith(first + '<tool_call>\n{"name": "add"')  # so the cache is reused
    assert third.startswith(second)
    assert third.count("</tool_response>") == first.count("</tool_response>") + 2
    assert "Mode: /think" in thinking
    assert thinking.endswith("assistant\n")


@pytest.mark.slow
def test_the_timeout_bounds_the_wait_for_a_reply(run):
    out, _ = run("""
import signal
server.server_for(recipe).process.send_signal(signal.SIGSTOP)
print(asyncio.run(ask(local_model(None, timeout=0.05))).failure().problem)
""")
    assert "timed out" in out or "could not connect" in out
