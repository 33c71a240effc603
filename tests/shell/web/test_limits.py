"""Bad and oversized requests get a 4xx that names the cause, and store nothing."""

import base64
import contextlib
import json

import pytest

from support.polling import wait_until
from turnfold.web import bodies as limits

JSON = {"content-type": "application/json"}
IMAGE = {"type": "image", "data": "aGk=", "media_type": "image/png"}


def refused(answer, status, cause):
    assert (answer.status_code, cause in answer.json()["error"]["message"]) == (status, True), (
        answer.text
    )


def chat(id, part=None, **fields):
    parts = [part or {"type": "text", "text": "hi"}]
    return {"id": id, "messages": [{"id": "m", "role": "user", "parts": parts}], **fields}


@pytest.mark.parametrize("path", ["/ag-ui", "/ai-sdk", "/conversations/c/messages"])
def test_a_body_that_cannot_be_read(site, path):
    for body, status, cause in [
        (b'{"content": ', 400, "not valid JSON"),
        (b'{"content": "\xff"}', 400, "not valid JSON"),
        (b'{"content": NaN}', 400, "not valid JSON"),
        (b"[" * 100_000, 400, "nested"),
        (b"[1]", 400, "JSON object"),
        (b"{}", 400, "required"),
        (b'{"messages": [{"parts": [' + b"0," * limits.BODY_ENTRIES + b"0]}]}", 413, "parts"),
        (b"[" + b"[]," * limits.BODY_VALUES, 413, "commas"),
    ]:
        refused(site.ada.post(path, content=body, headers=JSON), status, cause)
    for headers in {}, {"content-type": "text/plain; application/json"}:
        refused(site.ada.post(path, content=b"{}", headers=headers), 415, "application/json")


def test_a_body_is_limited_with_or_without_a_length(site, id, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 1000)
    for body in b" " * 1001, iter([b" " * 600] * 2):
        answer = site.ada.post(f"/conversations/{id}/messages", content=body, headers=JSON)
        refused(answer, 413, "1,000 bytes")


def test_a_body_as_windows_saves_it_is_read(site, id):
    body = b'\xef\xbb\xbf{\r\n"content": "h\\ud800i"\r\n}\r\n'
    headers = {"content-type": "Application/JSON; charset=utf-8"}
    site.ada.post(f"/conversations/{id}/messages", content=body, headers=headers).raise_for_status()
    assert site.ada.settled(id)["items"][0]["text"] == "h\ufffdi"


def test_bad_messages(site, id):
    huge = base64.b64encode(bytes(limits.ATTACHMENT_BYTES + 3)).decode()
    for content, status, cause in [
        (" \n", 400, "empty"),
        ([], 400, "empty"),
        (7, 400, "content"),
        ("x" * (limits.TEXT_CHARS + 1), 413, "characters"),
        ([IMAGE] * (limits.ATTACHMENTS + 1), 413, "attachments"),
        ([IMAGE | {"data": huge}], 413, "an attachment"),
        ([IMAGE | {"data": "é!"}], 400, "base64"),
        ([IMAGE | {"data": ""}], 400, "empty"),
        ([IMAGE | {"media_type": "a\r\nb"}], 400, "media type"),
        ([{"type": "image", "url": f"{site.url}/a.png"}], 400, "by URL"),
    ]:
        refused(site.ada.say(id, content), status, cause)
    refused(site.ada.say(id, "hi", key="k" * 201), 400, "a key")
    assert site.ada.get(f"/conversations/{id}").status_code == 404


def test_the_protocols_take_attachments_as_data_and_never_by_url(site, id):
    def ag_ui(source):
        message = {"id": "m", "role": "user", "content": [{"type": "image", "source": source}]}
        return site.ada.post("/ag-ui", json={"threadId": id, "runId": "r", "messages": [message]})

    def ai_sdk(url):
        part = {"type": "file", "mediaType": "image/png", "url": url}
        return site.ada.post("/ai-sdk", json=chat(f"{id}-2", part))

    refused(ag_ui({"type": "url", "value": f"{site.url}/a.png"}), 400, "by URL")
    refused(ai_sdk(f"{site.url}/a.png"), 400, "by URL")
    assert "RUN_FINISHED" in ag_ui({"type": "data", "value": "aGk=", "mimeType": "image/png"}).text
    assert '"finish"' in ai_sdk("data:image/png;base64,aGk=").text
    assert [it.messages[0].parts[0].data for it in site.shop.requests[-2:]] == ["aGk="] * 2


def test_bad_ids_and_queries(site, id):
    site.ada.ask(id, "hello")
    for path, cause in [
        ("/conversations/" + "x" * 201, "id"),
        ("/conversations/a%00b", "id"),
        (f"/conversations/{id}/stream?after=-1", "after"),
        (f"/conversations/{id}/stream?after={'9' * 30}", "after"),
        (f"/conversations/{id}/stream?events=maybe", "events"),
        ("/conversations?limit=0", "limit"),
        ("/approvals?limit=201", "limit"),
        ("/conversations?status=happy", "status"),
        ("/conversations?before=1.zz", "before"),
    ]:
        refused(site.ada.get(path), 400, cause)
    for bad in "", "a/b", "..":
        refused(site.ada.post("/ai-sdk", json=chat(bad)), 400, "id")
    refused(site.manager.act(id, "nothing", "approve"), 400, "not awaiting approval")
    refused(site.manager.act(id, "nothing", "resolve"), 400, "result")


def test_bad_client_tools(site, id):
    for tools, status, cause in [
        ({f"t{n}": {} for n in range(limits.CLIENT_TOOLS + 1)}, 413, "tools"),
        ({"t": {"description": "x" * limits.CLIENT_TOOL_CHARS}}, 413, "characters"),
        ({"a b": {}}, 400, "cannot name a tool"),
        ({"t": {"parameters": {"type": "array"}}}, 400, "object"),
        ([{"name": "t"}] * 2, 400, "same name"),
    ]:
        refused(site.ada.post("/ai-sdk", json=chat(id, tools=tools)), status, cause)


def test_a_full_queue_takes_only_retries(site, id, monkeypatch):
    site.ada.ask(id, "call credit_check {}")
    monkeypatch.setattr(limits, "QUEUED_MESSAGES", 2)
    assert [site.ada.say(id, "hi", key).status_code for key in "abca"] == [202, 202, 429, 202]


@pytest.mark.parametrize("limit", ["STREAMS_PER_USER", "STREAMS"])
def test_open_streams_are_limited_and_given_back(site, id, monkeypatch, limit):
    site.ada.ask(id, "hello")
    monkeypatch.setattr(limits, limit, 2)

    def open_stream(stack):
        return stack.enter_context(site.ada.stream("GET", f"/conversations/{id}/stream"))

    for _ in range(2):
        with contextlib.ExitStack() as stack:
            for _ in range(2):
                wait_until(lambda: open_stream(stack).status_code == 200)
            assert "2 open streams" in json.loads(open_stream(stack).read())["error"]["message"]
            refused(site.ada.post("/ai-sdk", json=chat(id)), 429, "open streams")
    assert len(site.ada.settled(id)["items"]) == 2
