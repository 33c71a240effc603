"""Histories that other libraries saved, in an import and in `run_loop`."""

import json

import pytest
from pydantic import BaseModel

from support.fake_provider import DIALECTS, FakeProvider, transcript
from turnfold import Agent, Conversation, Document, Image, Timeline, ToolCall, ToolResult, run_loop
from turnfold.core.log.exports import read_export
from turnfold.core.values.messages import Message, Text, Transfer, from_model, from_tool, said
from turnfold.testing import ScriptedModel

PNG = Image(b"\x89PNG\r\n\x1a\n\xff\xfe\xff")
HI = {"role": "user", "content": "Hi"}
CALL = {"id": "c1", "name": "add", "args": {"a": 1}}
FUNCTION = {"name": "add", "arguments": {"a": 1}}
HISTORY = (
    said("user", "Hi"),
    from_model((Text("Adding"), ToolCall("c1", "add", {"a": 1}))),
    from_tool(ToolResult("c1", "3")),
    said("assistant", "It is 3"),
    said("user", "Thanks"),
)
LANGCHAIN = [
    ("human", "HumanMessage", {"content": "Hi"}),
    ("ai", "AIMessage", {"content": "Adding", "tool_calls": [CALL]}),
    ("tool", "ToolMessage", {"content": "3", "tool_call_id": "c1"}),
    ("AIMessageChunk", "AIMessageChunk", {"content": [{"type": "text", "text": "It is 3"}]}),
    ("chat", "ChatMessage", {"content": ["Thanks"], "role": "user"}),
]


class Live(BaseModel, extra="allow"):
    """Like LangChain's objects, this has its type as a default."""

    type: str = "human"


def part(kind, content=None, **fields):
    return {"part_kind": kind, "content": content, **fields}


def request(*parts):
    return {"kind": "request", "parts": list(parts)}


def response(*parts):
    return {"kind": "response", "parts": list(parts)}


def around(asks, answer):
    rest = [{"role": "assistant", "content": "It is 3"}, {"role": "user", "content": "Thanks"}]
    return [HI, asks, answer, *rest]


ADD = {"tool_name": "add", "tool_call_id": "c1"}
RESULT = {"type": "tool", "content": "3", "tool_call_id": "c1"}
AI_CALL = {"toolCallId": "c1", "toolName": "add"}
INVOKED = AI_CALL | {"state": "result", "args": {"a": 1}, "result": 3}
SHOWN = AI_CALL | {"state": "output-available", "input": {"a": 1}, "output": 3}
STEP = {"type": "step-start"}


def text(words):
    return {"type": "text", "text": words}


def ai_turn(*parts, **fields):
    return [HI, {"role": "assistant", "parts": list(parts), **fields}, {**HI, "content": "Thanks"}]


def ai_output(**fields):
    asks = [text("Adding"), {"type": "tool-call", **AI_CALL, "input": {"a": 1}}]
    answer = {"role": "tool", "content": [{"type": "tool-result", **AI_CALL, **fields}]}
    return around({"role": "assistant", "content": asks}, answer)


SAVED = {
    "AI SDK 4": ai_turn(
        *(text("Adding"), {"type": "tool-invocation", "toolInvocation": INVOKED}, text("It is 3")),
        content="AddingIt is 3",
        toolInvocations=[INVOKED],
    ),
    "AI SDK 5": ai_turn(
        *(STEP, {"type": "reasoning", "text": "Hm"}, text("Adding"), SHOWN | {"type": "tool-add"}),
        *(STEP, text("It is 3"), {"type": "source-url", "url": "https://a.test"}),
    ),
    "AI SDK 4, for a model": ai_output(result=3),
    "AI SDK 5, for a model": ai_output(output={"type": "json", "value": 3}),
    "messages_to_dict": [{"type": kind, "data": data} for kind, _, data in LANGCHAIN],
    "model_dump": [{"type": kind, **data} for kind, _, data in LANGCHAIN],
    "dumpd": [
        {"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": data}
        for _, name, data in LANGCHAIN
    ],
    "live objects and pairs": [
        Live(content="Hi"),
        *(Live(type=kind, **data) for kind, _, data in LANGCHAIN[1:3]),
        {"role": "ai", "content": "It is 3"},
        ("human", "Thanks"),
    ],
    "calls among blocks": around(
        {"type": "ai", "content": [{"type": "thinking"}, "Adding", {"type": "tool_call", **CALL}]},
        RESULT,
    ),
    "additional_kwargs": around(
        {"type": "ai", "content": "Adding", "additional_kwargs": {"function_call": FUNCTION}},
        {"type": "function", "content": "3", "name": "add"},
    ),
    "replay content": Timeline().append(*HISTORY).to_replay_content(),
    "ollama": around(
        {"role": "assistant", "content": "Adding", "tool_calls": [{"function": FUNCTION}]},
        {"role": "tool", "content": "3", "tool_name": "add"},
    ),
    "function_call": around(
        {"role": "assistant", "content": "Adding", "function_call": FUNCTION},
        {"role": "function", "content": "3", "name": "add"},
    ),
    "pydantic-ai": [
        request(part("user-prompt", "Hi")),
        response(
            part("thinking", "Hm"), part("text", "Adding"), part("tool-call", **ADD, args={"a": 1})
        ),
        request(part("tool-return", 3, **ADD)),
        response(part("text", "It is 3")),
        request(part("user-prompt", ["Thanks", {"kind": "cache-point"}])),
    ],
}
SAID = [
    *(("user", "Hi"), ("assistant", "Adding"), ("call", "add"), ("result", "3")),
    *(("assistant", "It is 3"), ("user", "Thanks")),
]


@pytest.mark.parametrize("rows", SAVED.values(), ids=SAVED)
def test_each_shape_imports_as_the_same_history(rows):
    messages = read_export(rows).messages
    assert [(it.role, it.text) for it in messages] == [(it.role, it.text) for it in HISTORY]
    [call] = messages[1].tool_calls
    assert (call.name, call.arguments) == ("add", {"a": 1})
    assert messages[2].tool_result == ToolResult(call.id, "3")


@pytest.mark.parametrize("name", DIALECTS)
def test_each_shape_reaches_the_model_and_the_transcript_can_go_back(name):
    with FakeProvider(lambda body: "ok") as provider:
        for rows in SAVED.values():
            first = run_loop(rows, [], provider.model(name)).unwrap()
            assert transcript(provider.requests[-1]) == SAID
            run_loop([*first, HI], [], provider.model(name)).unwrap()
            assert transcript(provider.requests[-1]) == [*SAID, ("assistant", "ok"), ("user", "Hi")]


UNKNOWN = {
    "a type": {"type": "note", "id": "7", "body": "Hi"},
    "text under another name": {"role": "assistant", "text": "Hi"},
    "beside null content": {"role": "assistant", "content": None, "message": "Hi"},
    "nothing at all": {"role": "assistant", "reply": "Hi"},
    "an object": object(),
    "a LangChain class": {"lc": 1, "type": "constructor", "id": ["Document"], "kwargs": {}},
    "a LangChain block": {"type": "human", "content": [{"type": "hologram"}]},
    "a LangChain file by id": {"type": "human", "content": [{"type": "file", "file_id": "f"}]},
    "LangChain without content": {"type": "ai", "data": {"text": "Hi"}},
    "a lone LangChain result": RESULT,
    "a pydantic-ai prompt": request(part("telepathy", "Hi")),
    "a pydantic-ai reply": response(part("telepathy", "Hi")),
    "a pydantic-ai file": request(part("user-prompt", [{"kind": "uploaded-file"}])),
    "an image's path": {"role": "user", "content": "Hi", "images": ["cat.png"]},
}


@pytest.mark.parametrize("row", UNKNOWN.values(), ids=UNKNOWN)
def test_an_unknown_shape_is_refused_and_never_emptied(row):
    assert read_export([HI, row]).kind == "invalid_input"
    assert run_loop([HI, row], [], ScriptedModel(["ok"])).failure().kind == "invalid_input"


def test_a_block_that_no_provider_could_take_is_not_imported():
    row = {"role": "assistant", "content": [{"type": "hologram", "name": "add"}]}
    assert "'hologram'" in read_export([row]).message


@pytest.mark.parametrize("key", ["toolUses", "function_calls", "toolResults", "attachments"])
def test_calls_or_files_under_an_unknown_name_are_not_dropped(key):
    row = {"role": "assistant", "content": "Done"}
    assert f"{key!r} would be lost" in read_export([HI, row | {key: [CALL]}]).message
    assert "would be lost" in read_export([row | {"additional_kwargs": {key: [CALL]}}]).message
    assert len(read_export([HI, row | {key: []}]).messages) == 2


@pytest.mark.parametrize(
    "row",
    [
        HI | {"type": "text"},
        HI | {"parts": []},
        HI | {"source": "web", "parts": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "content": None, "refusal": "Hi"},
        {"role": "assistant", "content": [{"type": "text", "text": "Hi"}], "toolCalls": [CALL]},
        response(part("compaction", "Hi")),
    ],
)
def test_text_survives_the_fields_around_it(row):
    assert read_export([row]).messages[0].text == "Hi"


@pytest.mark.parametrize("parts", [{}, {"parts": [{"type": "text", "text": "Hi"}]}])
def test_an_import_keeps_who_spoke(parts):
    rows = [HI | parts | {"source": source} for source in ("app", "loop", None)]
    assert [message.source for message in read_export(rows).messages] == ["app", "loop", None]


def human(block):
    return {"type": "human", "content": [block]}


BINARY = {"kind": "binary", "data": "iVBORw0KGgr__v8=", "media_type": "image/png"}
URL = "https://example.com/a.pdf"


@pytest.mark.parametrize(
    ("row", "media"),
    [
        (human({"type": "image", "base64": PNG.data, "mime_type": "image/png"}), PNG),
        (human({"type": "image_url", "image_url": f"data:image/png;base64,{PNG.data}"}), PNG),
        (human({"type": "file", "source_type": "url", "url": URL}), Document(url=URL)),
        (
            human({"type": "file", "source_type": "text", "text": "a", "mime_type": "text/csv"}),
            Document(b"a", "text/csv"),
        ),
        ({"role": "user", "content": "", "images": [PNG.data]}, PNG),
        (request(part("user-prompt", [BINARY])), PNG),
        (response(part("file", BINARY)), PNG),
        (request(part("user-prompt", [{"kind": "document-url", "url": URL}])), Document(url=URL)),
    ],
)
def test_attachments_are_kept(row, media):
    assert read_export([row]).messages[0].parts == (media,)


def test_ollamas_results_find_their_calls_by_name():
    calls = [{"function": {"name": name, "arguments": {}}} for name in "fg"]
    results = [{"role": "tool", "tool_name": name, "content": name} for name in "gf"]
    _, *answers = read_export([{"role": "assistant", "tool_calls": calls}, *results]).messages
    assert [answer.tool_result.content for answer in answers] == ["f", "g"]


def test_pydantic_ais_prompts_and_retries_keep_their_meaning():
    imported = read_export(
        [
            request(part("system-prompt", "Be brief")),
            response(part("tool-call", **ADD)),
            request(part("retry-prompt", "Again"), part("retry-prompt", "Bad", **ADD)),
        ]
    )
    _, result, nudge = imported.messages
    assert (imported.system, result.tool_result) == ("Be brief", ToolResult("c1", "Bad", True))
    assert (nudge.text, nudge.source) == ("Again", "loop")


def test_replay_content_keeps_its_summary_and_its_transfers():
    transfer = Message("transfer", (Transfer("a", "b"),))
    rows = [{"type": "summary", "text": "So far"}, *Timeline().append(transfer).to_replay_content()]
    summary, last = read_export(rows).messages
    assert summary.text.endswith("So far") and last == transfer


def test_a_saved_request_keeps_its_system_prompt():
    imported = read_export({"system": "Be brief", "messages": [HI]})
    assert (imported.system, imported.messages) == ("Be brief", (said("user", "Hi"),))


def imported(rows):
    chat = Conversation(Agent(ScriptedModel([])))
    chat.import_conversation(rows).unwrap()
    return chat.get_messages()


def test_the_ai_sdks_invocations_come_before_the_text_that_they_led_to():
    later = INVOKED | {"toolCallId": "c2", "step": 1}
    open_call = AI_CALL | {"toolCallId": "c3", "state": "call", "step": 1}
    row = {
        "role": "assistant",
        "content": "It is 3",
        "toolInvocations": [INVOKED, later, open_call],
    }
    _, first, result, second, _, unknown, answer = imported([HI, row])
    assert first.tool_calls == (ToolCall("c1", "add", {"a": 1}),)
    assert (result.tool_result, answer.text) == (ToolResult("c1", "3"), "It is 3")
    assert [call.id for call in second.tool_calls] == ["c2", "c3"] and unknown.tool_result.is_error


@pytest.mark.parametrize(
    ("rows", "content"),
    [
        (
            ai_turn(SHOWN | {"type": "dynamic-tool", "state": "output-error", "errorText": "No"}),
            "No",
        ),
        (ai_turn(SHOWN | {"type": "tool-add", "state": "output-denied"}), "was denied"),
        (ai_output(output={"type": "error-text", "value": "No"}), "No"),
        (ai_output(output={"type": "execution-denied"}), "was denied"),
    ],
)
def test_the_ai_sdks_failed_calls_stay_errors(rows, content):
    result = imported(rows)[2].tool_result
    assert result.is_error and content in result.content


def test_the_ai_sdks_files_are_kept():
    url = f"data:image/png;base64,{PNG.data}"
    media = {"type": "media", "mediaType": "image/png", "data": PNG.data}
    for rows in (
        [HI | {"experimental_attachments": [{"contentType": "image/png", "url": url}]}],
        [{"role": "user", "parts": [{"type": "file", "mediaType": "image/png", "url": url}]}],
        [{"role": "user", "content": [{"type": "image", "image": PNG.data}]}],
        ai_output(output={"type": "content", "value": [text("Here"), media]}),
    ):
        assert [each for it in imported(rows) for each in it.attachments] == [PNG]
    assert "'hologram'" in read_export(ai_turn(STEP, {"type": "hologram"})).message
    assert "'data'" in read_export([{"role": "data", "parts": [STEP]}]).message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_bytes_are_read_in_their_own_encoding(encoding):
    saved = json.dumps([{"role": "user", "content": "Un café, Zoë"}], ensure_ascii=False)
    assert imported(saved.encode(encoding)) == [said("user", "Un café, Zoë")]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (f"Here it is:\n```json\n{json.dumps([HI])}\n```\n", "code fence"),
        (f"{json.dumps(HI)}\n{json.dumps(HI)}\n", "each line"),
        (b" \r\n", "empty"),
        ("[{", "not JSON"),
    ],
)
def test_a_file_that_is_no_history_is_refused_with_its_cause(saved, cause):
    assert (
        cause in Conversation(Agent(ScriptedModel([]))).import_conversation(saved).failure().message
    )
