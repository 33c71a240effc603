"""The inspector's page, in a real browser."""

import json
import os
import shutil

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from support.recordings import GOLDEN, PNG, eventful, long_log, model_calls, seqs_of
from turnfold import Agent, Conversation, Image, read_log, tool, write_log
from turnfold.cli import main
from turnfold.core import ModelSpec, ToolStarted, decide, replay, request_at, request_body
from turnfold.inspector.versions import Versions
from turnfold.testing import ScriptedModel, call

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
WIRED = ModelSpec("anthropic", "fake", "anthropic")

# Moves the slider to every event in turn, and reads these elements at each.
SWEEP = """ids => Array.from({length: slider.max}, (_, index) => {
    slider.value = index + 1;
    slider.dispatchEvent(new Event("input"));
    return ids.map(id => document.getElementById(id).textContent);
})"""


@pytest.fixture(scope="module")
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        is_required = os.environ.get("TURNFOLD_TEST_REQUIRE_SERVERS") == "1"
        (pytest.fail if is_required else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())
        yield browser.new_page(offline=True)


def write_page(events, folder):
    log, html = folder / "log.jsonl", folder / "page.html"
    write_log(events, log)
    arguments = ["inspect", str(log), "-o", str(html), "--store", str(folder / "unused.db")]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    return html


@pytest.fixture
def inspect(page, tmp_path):
    """Open a log's page. It must raise no error, and ask for nothing but itself."""
    url, trouble = (tmp_path / "page.html").as_uri(), []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: trouble.append(message.text),
        "request": lambda sent: sent.url == url or trouble.append(sent.url),
    }

    def open_page(events, link=""):
        page.goto(write_page(events, tmp_path).as_uri() + link)
        return page

    page.emulate_media(color_scheme="light")
    for name, listener in listeners.items():
        page.on(name, listener)
    yield open_page
    for name, listener in listeners.items():
        page.remove_listener(name, listener)
    assert trouble == []


def body_at(events, seq):
    return request_at(events, seq).map(request_body).value_or(b"").decode()


def test_each_event_shows_the_request_and_decision_that_the_core_gives(inspect, tmp_path):
    events, bodies = eventful("anthropic", "openai", tmp_path / "store.db")
    page = inspect(events)
    laid_out = page.evaluate(SWEEP, ["text"])
    page.get_by_role("button", name="Exact bytes").click()
    shown = page.evaluate(SWEEP, ["text", "command"])
    assert shown == [
        [body_at(events, seq), type(decide(replay(events[:seq]).unwrap())).__name__]
        for seq in range(1, len(events) + 1)
    ]
    for seq, body in zip(model_calls(events), bodies, strict=True):
        assert shown[seq - 1][0].encode() == body
        assert json.loads(laid_out[seq - 1][0]) == json.loads(body)
    page.get_by_role("button", name="Values").click()
    assert json.loads(page.text_content("#text"))["state"] == {"user": {"name": "Zoë"}}


@pytest.mark.parametrize("name", ["conversation", "group"])
def test_every_type_of_event_can_be_shown(inspect, name):
    path = GOLDEN / f"{name}-v1.jsonl"
    page = inspect(read_log(path).unwrap())
    page.get_by_role("button", name="Event", exact=True).click()
    shown = [json.loads(text) for (text,) in page.evaluate(SWEEP, ["text"])]
    assert shown == [json.loads(line) for line in path.read_bytes().splitlines()]


def test_keys_slider_and_clicks_move_through_the_log(inspect):
    events = long_log(2)
    first, second, *_ = model_calls(events)
    page = inspect(events, "#3")

    def position():
        return int(page.text_content("#position").split()[0])

    assert position() == 3 and "queued" in page.text_content("#facts")
    moves = [("ArrowRight", 4), ("ArrowLeft", 3), ("]", first), ("]", second), ("[", first)]
    for key, seq in [*moves, ("Home", 1), ("ArrowUp", 1), ("End", len(events))]:
        page.keyboard.press(key)
        assert position() == seq
    assert "It is 2." in page.text_content("#transcript")

    page.locator("#slider").fill(str(second))
    assert "It is 1." in page.text_content("#transcript")
    assert "It is 2." not in page.text_content("#transcript")
    page.keyboard.press("ArrowLeft")  # one step, although the slider has the focus
    assert position() == second - 1

    page.locator(".row", has_text="tool_started").first.click()
    assert position() == seqs_of(events, ToolStarted)[0]
    assert "add (running)" in page.text_content("#facts")
    assert page.locator(".span > span").all_text_contents() == ["scripted", "add", "scripted"] * 2
    page.locator(".bar").last.click()
    assert position() == model_calls(events)[-1]
    usage = events[position() - 1].usage
    assert page.text_content("#usage") == f"{usage.input_tokens} in, {usage.output_tokens} out"


def test_it_follows_the_systems_theme_until_told_otherwise(inspect):
    page = inspect(long_log(1))

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()


def test_markup_stays_text_and_no_url_is_fetched(inspect):
    markup = "</script><!--<script><b id=x>$data</b><img src=x.png onerror=window.ran=1> &amp;"
    script = [call("echo", text=markup), markup]
    echo = tool(lambda text: text, name="echo")
    agent = Agent(ScriptedModel(script), name=markup, instructions=markup, tools=[echo])
    with Conversation(agent) as chat:
        chat.update_state("note", markup).unwrap()
        chat.send_message([markup, Image(url="file:///cat.png"), Image(PNG)]).unwrap()
        page = inspect(chat.events())
    texts = page.locator(".entry p, .entry pre").all_text_contents()
    assert len(texts) == 5 and all(markup in text for text in texts)
    assert "[image: file:///cat.png]" in texts[1]
    for tab in page.locator("#tabs button").all():
        tab.dispatch_event("click")
        page.evaluate(SWEEP, [])
    assert page.locator("#x").count() == 0 and page.evaluate("window.ran") is None
    assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [1]


def test_a_long_log_keeps_the_document_small_and_its_last_request_whole(inspect):
    events = long_log(150, WIRED)
    page = inspect(events)
    page.get_by_role("button", name="Exact bytes").click()
    assert page.evaluate("document.querySelectorAll('*').length") < 1000
    whole = body_at(events, len(events))
    assert whole.endswith(end := page.text_content("#text")) and 1000 < len(end) < len(whole)
    page.click("#whole")
    assert page.text_content("#text") == whole
    page.get_by_role("button", name="earlier entries").click()
    assert page.locator(".entry").count() == 180


@pytest.mark.parametrize(
    ("between", "options"),
    [
        (lambda chat, turn: None, {}),
        (lambda chat, turn: chat.update_state(f"key{turn}", "value " * 10), {}),
        (lambda chat, turn: chat.set_history_mode(["full", "none"][turn % 2]), {}),
        (lambda chat, turn: None, {"history_mode": "last-n", "history_limit": 100}),
    ],
    ids=["growing", "changing state", "changing mode", "sliding window"],
)
def test_its_size_is_linear_in_the_log(tmp_path, between, options):
    events = long_log(90, WIRED, between, **options)
    third = len(events) // 3
    sizes = [write_page(events[: third * part], tmp_path).stat().st_size for part in (1, 2, 3)]
    assert sizes[2] - sizes[1] < 1.05 * (sizes[1] - sizes[0])
    assert sizes[2] - sizes[1] < 1000 * third


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([b"a", b"\xff\0", b"ab" * 20, bytes(range(60))]))))
def test_stored_versions_give_back_any_texts(drafts):
    versions, texts = Versions(), [b"".join(draft) for draft in drafts]
    indexes = [versions.add(text, lane=len(text) % 2) for text in texts]
    built = []
    for base, pieces in versions.stored:
        parts = (
            piece.encode("latin-1") if isinstance(piece, str) else built[base][slice(*piece)]
            for piece in pieces
        )
        built.append(b"".join(parts))
    assert [built[index] for index in indexes] == texts
