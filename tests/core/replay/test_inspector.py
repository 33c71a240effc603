"""The inspector's page, in a real browser."""

import cProfile
import json
import pstats
from decimal import Decimal
from urllib.parse import urlsplit

import pytest
from attrs import evolve
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from support import troubles
from support.needs import chromium
from support.recordings import GOLDEN, PNG, eventful, long_log, model_calls, seqs_of
from turnfold import Agent, Conversation, Group, Image, LoopError, read_log, tool, write_log
from turnfold.cli import main
from turnfold.core import ModelSpec, ToolStarted, decide, replay, request_at, request_body
from turnfold.core.views.replay.moments import unfold
from turnfold.inspector import content_security_policy, data_of, page_of
from turnfold.inspector.requests import Versions
from turnfold.testing import ScriptedModel, call

pytestmark = pytest.mark.slow

WIRED = ModelSpec("anthropic", "fake", "anthropic")

# Moves the slider to every event in turn, and reads these elements at each.
SWEEP = """ids => Array.from({length: slider.max}, (_, index) => {
    slider.value = index + 1;
    slider.dispatchEvent(new Event("input"));
    return ids.map(id => document.getElementById(id).textContent);
})"""


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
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
    page.set_viewport_size({"width": 1280, "height": 720})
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
    page.get_by_role("button", name="JSON").click()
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


@pytest.mark.parametrize(
    "between", [lambda chat, turn: None, lambda chat, turn: chat.update_state("turn", turn)]
)
def test_the_work_of_writing_it_is_linear_in_the_log(monkeypatch, between):
    monkeypatch.setattr("turnfold.inspector.requests.FREE_BYTES", 0)
    events = long_log(120, WIRED, between)
    data_of(events, "warm")  # each message is encoded only once

    def calls(events):
        with cProfile.Profile() as profile:
            data_of(events, "long")
        return pstats.Stats(profile).total_calls

    assert calls(events) < 5 * calls(events[: len(events) // 4])


def test_past_its_budget_an_early_request_is_readable_and_its_bytes_are_a_command_away(
    inspect, monkeypatch
):
    monkeypatch.setattr("turnfold.inspector.requests.FREE_BYTES", 0)
    events = long_log(80, WIRED)
    first = model_calls(events)[0]
    page = inspect(events, f"#{first}")
    assert "What is 0 + 1?" in page.text_content("#readable")
    page.get_by_role("button", name="Exact bytes").click()
    assert f"--request --at {first}" in page.text_content("#readable")
    page.keyboard.press("End")
    assert body_at(events, len(events)).endswith(end := page.text_content("#text")) and end


def in_a_window():
    return long_log(6, WIRED, history_mode="last-n", history_limit=5)


def of_a_group():
    return read_log(GOLDEN / "group-v1.jsonl").unwrap()


def of_everything():
    return read_log(GOLDEN / "conversation-v1.jsonl").unwrap()


@pytest.mark.parametrize(
    "record",
    [
        troubles.long_turn,
        troubles.waits,
        troubles.subagents,
        in_a_window,
        of_a_group,
        of_everything,
    ],
)
def test_the_readable_request_holds_what_the_core_would_send(inspect, record):
    page = inspect(events := record())
    read = """seq => {
        slider.value = seq;
        slider.dispatchEvent(new Event("input"));
        for (let more; (more = document.querySelector("#readable .more")); ) more.click();
        const texts = css => [...document.querySelectorAll(css)].map(each => each.textContent);
        return [texts(".part > p")[0], texts("summary code"), texts(".message")];
    }"""
    for seq in (moment.seq for moment in unfold(events) if moment.basis):
        request = request_at(events, seq).unwrap()
        system, tools, messages = page.evaluate(read, seq)
        assert (system, tools) == (request.system, [tool.name for tool in request.tools])
        for shown, sent in zip(messages, request.messages, strict=True):
            assert (
                sent.tool_result.content if sent.tool_result else sent.text.split("\n")[0]
            ) in shown


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_a_request_is_compared_with_the_last_that_was_sent(inspect):
    page = inspect(troubles.guarded())
    assert page.inner_text(".part > p").startswith("Serve the shop.\nAnswer in French.")
    page.get_by_role("button", name="Changes").click()
    assert texts(page, "del") == ["English."] and "French." in texts(page, "ins")[0]
    assert texts(page, "details.added code") == ["escalate"]
    assert texts(page, ".message.added b") == ["assistant", "user"]


def test_cleared_results_show_in_the_changes(inspect):
    events = troubles.long_turn()
    page = inspect(events, f"#{next(it.seq for it in events if it.type == 'results_shortened')}")
    page.get_by_role("button", name="Changes").click()
    removed = texts(page, ".message.removed")
    assert "Line 59 of page 0." in removed[0] and all("result of" in each for each in removed)


def test_the_slowest_and_dearest_of_many_steps_are_found_at_once(inspect):
    events = list(long_log(100))
    slow, dear = model_calls(events)[17], model_calls(events)[140]
    events[slow - 1] = evolve(events[slow - 1], took_ms=50_000)
    events[dear - 1] = evolve(events[dear - 1], cost=Decimal("2.5"))
    page = inspect(events)
    assert page.inner_text(".rank >> nth=0").split() == [f"#{slow}", "scripted", "50.0", "s"]
    heights = page.evaluate(
        "[...document.querySelectorAll('.bar')].map(it => it.style.getPropertyValue('--height'))"
    )
    page.locator(".bar").nth(heights.index("100%")).click()
    assert page.url.endswith(f"#{slow}")
    page.get_by_role("button", name="Cost").click()
    page.get_by_role("button", name="$2.50").click()
    assert page.url.endswith(f"#{dear}") and "at least $2.50" in page.text_content("#totals")


@pytest.mark.parametrize("record", [troubles.long_turn, of_everything])
def test_summaries_are_in_the_charts(inspect, record):
    page = inspect(record())
    page.get_by_role("button", name="Tokens").click()
    assert "summary" in texts(page, ".rank span")


def test_search_finds_where_a_word_was_first_said(inspect):
    events = long_log(100)
    page = inspect(events)
    page.keyboard.press("/")
    page.keyboard.type("what IS 3 + 1?")
    first = next(
        it.seq for it in events if it.type == "input_queued" and "is 3 " in it.message.text
    )
    assert page.text_content("#position") == f"{first} / {len(events)}"
    assert texts(page, "#transcript mark") == ["What is 3 + 1?"] and len(texts(page, ".row")) == 1
    page.fill("#search", "It is 9")
    page.keyboard.press("Enter")
    assert page.text_content("#found") == "11 found" and "It is 90." in texts(page, ".entry.now")[0]
    page.fill("#search", "(")
    page.fill("#search", "[unsaid")
    assert page.is_visible("#nothing")
    page.keyboard.press("Escape")
    assert page.locator("mark").count() == 0 and len(texts(page, ".row")) > 11


def test_subagents_approvers_and_a_queued_message_are_in_the_transcript(inspect):
    page = inspect(troubles.subagents())
    assert texts(page, ".nested .nested .entry.tool pre") == ["Order 7 was delivered."]
    page.goto("about:blank")
    events = troubles.four_refunds()
    stop = [it.seq for it in events if it.type == "input_queued"][-1]
    page = inspect(events, f"#{stop}")
    assert texts(page, ".entry p")[-1] == "STOP"
    assert '{"order":3,"amount":10}, approved by maria' in texts(page, ".entry.tool .about")[0]


def test_a_crash_and_a_second_run_are_marked_in_the_charts(inspect, tmp_path):
    page = inspect(troubles.crash(tmp_path, repeatable=True))
    assert texts(page, ".span em") == ["crash", "attempt 2"]
    assert page.locator(".bar i").count() == 2
    assert texts(page, ".entry.note .heading bdi") == ["crash", "run again"]


def test_the_address_follows_the_selection_even_through_a_burst(inspect):
    page = inspect(events := long_log(27), "#3")
    page.keyboard.press("ArrowRight")
    assert page.url.endswith("#4")
    page.evaluate(SWEEP, [])
    page.wait_for_url(f"**/page.html#{len(events)}")


def test_page_down_scrolls_a_long_result(inspect):
    page = inspect(troubles.long_turn(), "#8")
    page.click(".entry.tool pre")
    page.keyboard.press("PageDown")
    result = page.locator(".entry.tool pre")
    result.evaluate("it => it.scrollTop || new Promise(done => (it.onscroll = () => done()))")
    assert result.evaluate("it => it.scrollTop") > 0 and page.url.endswith("#8")


def test_arabic_runs_from_the_right_and_a_phone_loses_nothing(inspect):
    page = inspect(troubles.guarded())
    direction = "all => all.map(it => getComputedStyle(it).direction)"
    assert page.locator(".entry.user p").evaluate_all(direction) == ["ltr", "rtl"]
    size = page.viewport_size
    page.set_viewport_size({"width": 320, "height": 640})
    boxes = [each.bounding_box() for each in page.locator("#totals span, #tabs button").all()]
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size(size)
    assert width == 320 and len(boxes) == 11
    assert all(box and box["x"] + box["width"] <= 320 for box in boxes)


# The least contrast of any text with all that lies behind it, as WCAG 2 defines it.
CONTRAST = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = colours => {
        for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(it => it / 255)
            .map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const hasText = it => [...it.childNodes].some(node => node.data?.trim());
    return Math.min(...[...document.querySelectorAll("main *")].filter(hasText).map(element => {
        const styles = [];
        for (let it = element; it; it = it.parentElement) styles.unshift(getComputedStyle(it));
        pen.globalAlpha = 1;
        const behind = luminance(styles.map(it => it.backgroundColor));
        pen.globalAlpha = styles.reduce((alpha, it) => alpha * it.opacity, 1);
        const ink = luminance([styles.at(-1).color]);
        return Math.max(ink / behind, behind / ink);
    }));
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_is_readable_later_rows_included(inspect, scheme):
    page = inspect(troubles.four_refunds(), "#17")
    page.emulate_media(color_scheme=scheme)
    assert page.locator(".row.future").count() and page.evaluate(CONTRAST) >= 4.5


def test_a_host_frames_it_under_its_policy_and_hands_it_newer_data(page):
    events = long_log(40)
    pages = {
        "/": "<iframe src=/log width=1200 height=700></iframe>",
        "/log": page_of(events[:200], "live"),
    }

    def serve(route):
        path = urlsplit(route.request.url).path
        headers = {"content-security-policy": content_security_policy()} if path == "/log" else {}
        route.fulfill(body=pages.get(path, ""), content_type="text/html", headers=headers)

    def grow(length):
        host.evaluate(
            "data => frames[0].postMessage({ log: JSON.parse(data) }, location.origin)",
            data_of(events[:length], "live"),
        )
        frame.locator("#position", has_text=f"/ {length}").wait_for()
        return frame.text_content("#position")

    host, complaints = page.context.browser.new_page(offline=True), []
    host.on("console", lambda message: complaints.append(message.text))
    host.route("**/*", serve)
    host.goto("http://localhost/")
    frame = host.frames[1]
    assert grow(220) == "220 / 220"  # a reader at the end follows the log
    frame.locator("#slider").fill("150")
    scrolls = "['transcript', 'events', 'detail'].map(id => document.getElementById(id).scrollTop"
    frame.evaluate(f"{scrolls} = 90)")
    assert grow(300) == "150 / 300" and frame.evaluate(f"{scrolls})") == [90, 90, 90]
    host.close()
    assert complaints == [] and "unsafe" not in content_security_policy()


@pytest.mark.parametrize("events", [[], [ToolStarted("nobody")]])
def test_a_log_that_is_empty_or_corrupt_has_no_page(events):
    with pytest.raises(LoopError, match=r"holds no events|is rejected"):
        page_of(events, "bad")


def conversation(script, *messages, edit=None, **options):
    with Conversation(Agent(ScriptedModel(script), name="desk", **options)) as chat:
        for message in messages:
            for pending in chat.send_message(message).unwrap().pending:
                chat.approve(pending.id, by="maria", arguments=edit).unwrap()
        return chat.events()


@pytest.mark.parametrize("word", ["start", "user"])
def test_search_puts_what_was_said_before_the_logs_own_words(inspect, word):
    events = conversation(["Hm."] * 3 + [f"Ask the {word}."], *"abcd", instructions=word)
    page = inspect(events)
    page.fill("#search", word)
    assert texts(page, ".row span")[:2] == [f"Ask the {word}.", word]
    assert texts(page, ".entry.now mark") == [word] and len(texts(page, ".row")) > 4
    page.press("#search", "Enter")
    assert "instructions" in page.text_content(".entry.now")


@pytest.mark.parametrize(
    "words", ["Müller", "mu\u0308ller", "Herr Müller", "count twice", "by rote"]
)
def test_search_finds_escaped_text_and_all_that_a_subagent_was_told(inspect, words):
    look = tool(lambda: json.dumps({"to": "Herr\nMüller"}), name="look", description="By rote.")
    model = ScriptedModel([call("look"), "Found."])
    clerk = Agent(model, name="clerk", instructions="Count twice.", tools=[look])
    page = inspect(conversation([call("clerk", task="Go."), "Ok."], "Hi", tools=[clerk.as_tool()]))
    page.fill("#search", words)
    assert page.text_content("#found") == "1 found" and page.locator(".row mark").count()


def pay(note: str, amount: int) -> str:
    return "paid"


def test_an_edit_behind_a_long_argument_shows_what_ran(inspect):
    ran = {"note": "x" * 200, "amount": 15}
    script, tools = (
        [call("pay", note="x" * 200, amount=70), "Ok."],
        [tool(pay, needs_approval=True)],
    )
    page = inspect(conversation(script, "Pay.", edit=ran, tools=tools))
    assert json.dumps(ran, separators=(",", ":")) in page.text_content(".entry.tool .about")
    assert texts(page, ".fields dd")[1] == "70, changed to 15"


# The digits of each 1250 on the page, and the key before it, from left to right.
AS_SEEN = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const seen = [];
    for (let node; (node = walker.nextNode()); ) {
        const at = node.data.indexOf("1250"), range = new Range();
        const left = (node, index) => {
            range.setStart(node, index); range.setEnd(node, index + 1);
            return range.getBoundingClientRect().left;
        };
        if (at >= 0) seen.push([0, 1, 2, 3].sort((a, b) => left(node, at + a) - left(node, at + b))
            .map(it => "1250"[it]).join(""));
    }
    return seen;
}"""


def test_no_character_of_an_argument_reorders_another(inspect):
    script = [call("pay", note="thanks\u202e", amount=1250), "Sent\u202e 1250."]
    page = inspect(conversation(script, "Pay.", tools=[tool(pay, needs_approval=True)]))
    page.set_viewport_size({"width": 2400, "height": 900})
    assert page.text_content(".entry.model pre") == r'{"note":"thanks\u202e","amount":1250}'
    assert r'"thanks\u202e"' in texts(page, ".entry.model pre bdi")
    for tab in page.locator("#tabs button").all():
        tab.click()
        assert set(page.evaluate(AS_SEEN)) == {"1250"}


def test_changes_has_room_in_a_low_window_and_is_a_few_keys_away(inspect):
    page = inspect(long_log(30))
    page.set_viewport_size({"width": 1280, "height": 600})
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.dataset.tab") == "changes":
            break
    else:
        pytest.fail("Changes was not reached")
    page.keyboard.press("c")
    box = page.locator("#detail").bounding_box()
    assert "Compared with" in page.text_content("#detail")
    assert box["height"] > 280 and box["y"] + box["height"] <= 600


def test_in_a_group_a_request_is_compared_with_the_same_speakers_word_by_word(inspect):
    with Group("tea") as group:
        for name in ("Ann", "Bob"):
            model = ScriptedModel([f"{name} first.", f"{name} second."])
            group.add_agent(Agent(model, name=name, instructions=f"You are {name}."))
        for name in ("Ann", "Bob", "Ann"):
            group.converse(name, "Go on.").unwrap()
        page = inspect(group.events())
    page.keyboard.press("c")
    assert texts(page, "#readable h3") == ["Promptchanged"]
    assert "Bob first." in "".join(texts(page, "ins")) and "Ann" not in "".join(texts(page, "del"))


def test_a_link_shows_its_entry_on_a_phone(inspect, page):
    events = long_log(10)
    page.set_viewport_size({"width": 375, "height": 560})
    for seq in model_calls(events)[::9]:
        page.goto("about:blank")
        box = inspect(events, f"#{seq}").locator(".entry.now").bounding_box()
        assert box["y"] >= 40 and box["y"] + box["height"] <= 560


def test_two_long_subagents_side_by_side_can_both_be_read(inspect):
    def clerk(name):
        script = [*(call("pay", note=name, amount=step) for step in range(50)), f"{name} is done."]
        return Agent(ScriptedModel(script), name=name, tools=[pay], max_iterations=60).as_tool()

    script = [[call("ann", task="Go."), call("bob", task="Go.")], "Ok."]
    page = inspect(conversation(script, "Hi", tools=[clerk("ann"), clerk("bob")]))
    shown = page.text_content("#transcript")
    assert all(
        f"{it} is done." in shown and f'"{it}","amount":45' in shown for it in ("ann", "bob")
    )
    assert {"ann", "bob"} == set(texts(page, ".row b"))
    assert all("ann" in it or "bob" in it for it in texts(page, ".nested .heading"))
    assert "earlier steps of bob" in shown
    page.locator(".row", has_text="ann").filter(has_text="tool_started").last.click()
    entry, box = (
        it.bounding_box()
        for it in (page.locator(".entry", has_text="ann").last, page.locator("#transcript"))
    )
    assert box["y"] <= entry["y"] < box["y"] + box["height"]


def test_a_host_is_told_what_its_reader_selects(page):
    host = page.context.browser.new_page(offline=True)
    pages = {
        "/": "<script>onmessage = (it) => (location.hash = it.data.seq)</script><iframe src=log#3>",
        "/log": page_of(long_log(1), "live"),
    }
    host.route(
        "**/*",
        lambda it: it.fulfill(
            body=pages.get(urlsplit(it.request.url).path, ""), content_type="text/html"
        ),
    )
    host.goto("http://localhost/")
    host.frames[1].click("#forward")
    host.wait_for_url("**/#4")
    host.close()
