"""What an attachment is, what a model is sent of it, and when its bytes are read."""

import asyncio
import base64
import copy
import hashlib
import json
import threading

import pytest

from support.fake_provider import ALL_DIALECTS, Call, FakeProvider, transcript
from turnfold import Agent, Conversation, Document, Image
from turnfold.adapters.stores import StoreError
from turnfold.core import Message, ModelSpec, Request, Text, request_body
from turnfold.core.values.messages import Blob, Opaque
from turnfold.testing import ScriptedModel

JPEG, PNG = b"\xff\xd8\xff\xe0\0\x10JFIF\0", b"\x89PNG\r\n\x1a\n\0\0"
CSV = "name;city\r\nZoë;Besançon\r\nRenée;Orléans\r\n"


def sent(name, *content):
    with FakeProvider(["ok"]) as provider:
        Conversation(Agent(provider.model(name))).send_message(list(content)).unwrap()
    return provider.requests[0]


@pytest.mark.parametrize(
    ("attachment", "media_type"),
    [
        (Image(JPEG, "image/png"), "image/jpeg"),
        (Image(JPEG, "IMAGE/JPG"), "image/jpeg"),
        (Image(b"%PDF-1.7", "image/png"), "application/pdf"),
        (Document(PNG, "application/pdf"), "image/png"),
        (Document(b"RIFF\0\0\0\0WAVEfmt ", "audio/wav"), "audio/wav"),
        (Document(b"# Notes\n", name="notes.md"), "text/plain"),
        (Document(b"# Notes\n", "application/octet-stream"), "text/plain"),
        (Document(b"a,b\n1,2\n", "application/vnd.ms-excel"), "text/csv"),
        (Document(b"a,b\n", "text/csv; charset=utf-8"), "text/csv"),
        (Image(base64.encodebytes(PNG * 20).decode()), "image/png"),
    ],
)
def test_what_an_attachment_is_comes_from_its_bytes(attachment, media_type):
    assert attachment.media_type == media_type


def test_a_mislabelled_photo_is_taken():
    [block] = sent("anthropic", Image(JPEG, "image/png"))["messages"][0]["content"]
    assert block["source"]["media_type"] == "image/jpeg"


@pytest.mark.parametrize("name", ALL_DIALECTS)
@pytest.mark.parametrize(
    ("encoding", "media_type"),
    [("cp1252", "text/csv"), ("utf-8-sig", ""), ("utf-16", "application/x-anything")],
)
def test_a_text_file_is_read_as_it_was_saved(name, encoding, media_type):
    [(_, text)] = transcript(sent(name, Document(CSV.encode(encoding), media_type, name="a.csv")))
    assert "a.csv" in text and text.endswith(CSV.replace("\r", ""))


def test_bytes_that_are_no_text_are_not_sent_as_text():
    [(_, text)] = transcript(sent("openai", Document(bytes(range(256)) * 9, "text/plain")))
    assert "cannot be shown" in text


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Document(b"", "text/plain", name="a.txt"), "empty"),
        (lambda: Image(b""), "empty"),
        (lambda: Image(PNG, url="https://a.test"), "either"),
        (lambda: Image("é"), "base64"),
        (lambda: Image(b"hello"), "media_type"),
        (lambda: Document(bytes(range(256))), "media_type"),
    ],
)
def test_a_bad_attachment_names_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_a_subagent_gets_the_photo_and_a_summary_gets_a_text_file():
    script = [Call("clerk", {"task": "Look"}), "A cat.", "ok", "ok", "ok", "Summary."]
    with FakeProvider(script) as provider:
        clerk = Agent(provider.model("openai"), name="clerk", description="Looks.")
        chat = Conversation(Agent(provider.model("openai"), tools=[clerk.as_tool()]))
        chat.send_message(["See", Image(PNG), Document(b"Order 7001", name="notes.md")]).unwrap()
        chat.send_message("Two"), chat.send_message("Three")
        chat.compact().unwrap()
    assert Image(PNG).data.encode() in provider.bodies[1]
    assert b"notes.md" in provider.bodies[-1] and b"Order 7001" in provider.bodies[-1]


def stored(data, loads, size=None):
    def load():
        loads.append(data)
        return base64.b64encode(data).decode()

    blob = Blob.stored(hashlib.sha256(data).hexdigest(), size or len(data), load)
    return Image(blob, "image/png")


def test_stored_bytes_load_once_and_only_when_they_are_used():
    loads = []
    image = stored(PNG, loads)
    assert image == Image(PNG) != Image(PNG[:-1] + b"x") and len({image, Image(PNG)}) == 1
    assert (image.size, "10 bytes" in repr(image), loads) == (10, True, [])
    assert image.data == image.data == copy.deepcopy(image).data == Image(PNG).data
    assert loads == [PNG]


def test_a_store_that_is_away_while_bytes_load_is_a_passing_fault():
    threads = []

    def load():
        threads.append(threading.current_thread())
        if len(threads) == 1:
            raise StoreError("the store is away", transient=True)
        return Image(PNG).data

    photo = Message("user", (Image(Blob.stored("digest", 10, load), "image/png"),))
    with FakeProvider(["ok"]) as provider:
        asked = provider.model("openai")
        request = Request(asked.spec, "", (), [photo])
        first, second = (asyncio.run(asked.respond(request, print)) for _ in range(2))
    assert (first.failure().nature, second.unwrap().message.text) == ("transient", "ok")
    assert threading.current_thread() not in threads


def test_data_that_is_no_base64_never_has_a_files_digest():
    assert Document("no base64!", "text/plain").digest != Document(b"no base64!").digest


@pytest.mark.parametrize(("provider", "kept"), [("openai", 10), ("groq", 1)])
def test_a_request_holds_the_latest_attachments_that_fit(provider, kept):
    loads = []
    photos = [stored(PNG + bytes([number]), loads, 2_000_000) for number in range(30)]
    huge = stored(PNG, loads, 21_000_000)
    messages = [Message("user", (Text("See"), each)) for each in (*photos, huge)]
    body = request_body(Request(ModelSpec(provider, "m", "openai"), "", (), messages))
    assert sorted(loads) == [PNG + bytes([number]) for number in range(30 - kept, 30)]
    assert (body.count(b"older attachment"), body.count(b"too large")) == (30 - kept, 1)


def test_thinking_that_was_signed_over_a_dropped_attachment_goes_too():
    def reply(signature):
        block = json.dumps({"type": "thinking", "thinking": "", "signature": signature})
        return Message("assistant", (Opaque("anthropic", block, True), Text("ok")))

    files = [Message("user", (Document(Blob("JVBERi0x", 15_000_000)),)) for _ in range(2)]
    messages = [files[0], reply("before"), files[1], reply("after"), Message("user", (Text("?"),))]
    body = request_body(Request(ModelSpec("anthropic", "m", "anthropic"), "", (), messages))
    assert b"before" not in body and b"after" in body


def test_a_model_of_ones_own_is_sent_the_same_bounded_request():
    scripted = ScriptedModel(
        lambda request: str(sum(len(it.attachments) for it in request.messages))
    )
    chat = Conversation(Agent(scripted))
    replies = [chat.send_message(Image(PNG + bytes([n]) * 4_500_000)).unwrap() for n in range(6)]
    assert [reply.content for reply in replies] == ["1", "2", "3", "4", "4", "4"]
