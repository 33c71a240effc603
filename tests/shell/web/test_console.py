"""The console in a real browser: under `turnfold serve`, and mounted in an app with a login."""

import re
import signal
from base64 import b64decode

import pytest
from playwright.sync_api import expect
from starlette.exceptions import HTTPException

from support.console import PHONE, press, send, shows
from support.fake_provider import transcript
from support.polling import wait_until
from support.recordings import PNG
from support.serve import Served, SlowProvider
from support.web import SECRET, Shop, User, authenticate, last_call, serving
from turnfold import Conversation
from turnfold.web import create_app

pytestmark = pytest.mark.slow

COUNTING = " ".join(map(str, range(60)))
MARKUP = """<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>"""


# Under `turnfold serve`


def answer(question):
    return f"On {question}: {COUNTING}"


@pytest.fixture(scope="module")
def provider():
    with SlowProvider(lambda body: answer(transcript(body)[-1][1])) as provider:
        yield provider


@pytest.fixture(scope="module")
def served(provider, tmp_path_factory):
    with Served(provider, tmp_path_factory.mktemp("served")) as served:
        yield served


@pytest.fixture
def tab(served, provider, new_context):
    provider.flow.set()
    page = new_context(served.url).new_page()
    page.goto(served.address)
    return page


def second_tab(tab):
    other = tab.context.new_page()
    other.goto(tab.url)
    return other


def is_in_mid_answer(page, question):
    draft = page.locator("#draft-text")
    expect(draft).to_contain_text(f"On {question}: 0 1 2")
    assert answer(question)[:-1].startswith(draft.inner_text().strip())


def test_a_reload_in_mid_answer_loses_and_repeats_nothing(tab, provider, served):
    provider.flow.clear()
    send(tab, "cats")
    is_in_mid_answer(tab, "cats")
    tab.reload()
    is_in_mid_answer(tab, "cats")
    provider.flow.set()
    shows(tab, "cats", answer("cats"))
    assert served.token not in tab.url
    expect(tab.locator("#rows [aria-current]")).to_contain_text("cats")


def test_two_tabs_show_the_same_and_closing_one_cancels_nothing(tab, provider):
    provider.flow.clear()
    send(tab, "one")
    is_in_mid_answer(tab, "one")
    other, spare = second_tab(tab), second_tab(tab)
    is_in_mid_answer(spare, "one")
    spare.close()
    send(other, "two")
    expect(tab.locator("#queued .text")).to_have_text("two")
    provider.flow.set()
    for page in (tab, other):
        shows(page, "one", answer("one"), "two", answer("two"))


def test_tabs_carry_on_through_a_restart_in_mid_answer(tab, provider, served):
    provider.flow.clear()
    send(tab, "dogs")
    is_in_mid_answer(tab, "dogs")
    other = second_tab(tab)
    is_in_mid_answer(other, "dogs")
    served.kill()
    expect(tab.locator("#banner")).to_contain_text("cannot be reached")
    send(tab, "birds")
    expect(tab.locator("#outbox")).to_contain_text("Not sent yet")
    provider.flow.set()
    served.start()
    for page in (tab, other):
        shows(page, "dogs", answer("dogs"), "birds", answer("birds"))
        expect(page.locator("#banner")).to_be_hidden()


def test_ctrl_c_lets_the_answer_finish_and_waits_for_no_tab(tab, provider, served):
    provider.flow.clear()
    send(tab, "fish")
    is_in_mid_answer(tab, "fish")
    asked = len(provider.requests)
    served.process.send_signal(signal.SIGINT)
    wait_until(lambda: "Stopping" in served.stderr)
    provider.flow.set()
    assert served.process.wait(20) == 0
    assert "Traceback" not in served.stderr
    served.start()
    shows(tab, "fish", answer("fish"))
    assert len(provider.requests) == asked


def test_the_printed_address_opens_from_a_link_on_another_site(served, new_context):
    other = served.url.replace("127.0.0.1", "localhost") + "/elsewhere"
    page = new_context((served.url, other)).new_page()
    link = f'<a href="{served.address}">console</a>'
    page.route(other, lambda route: route.fulfill(body=link, content_type="text/html"))
    page.goto(other)
    page.get_by_role("link").click()
    expect(page.locator("#caller")).to_have_text("console")


@pytest.mark.parametrize("by_key", [False, True])
def test_stop_ends_the_answer_and_the_chat_goes_on(tab, provider, by_key):
    provider.flow.clear()
    send(tab, "long")
    is_in_mid_answer(tab, "long")
    tab.keyboard.press("Control+.") if by_key else press(tab, "Stop")
    expect(tab.locator(".stopped")).to_have_text("Stopped")
    tab.reload()
    expect(tab.locator(".ending")).to_contain_text("On long: 0 1 2")
    expect(tab.locator("#stop")).to_be_hidden()
    expect(tab.locator("#draft")).to_be_hidden()
    provider.flow.set()
    send(tab, "again")
    expect(tab.locator("#items .assistant").last).to_contain_text(f"again: {COUNTING}")


# Mounted in an app


def test_a_call_stays_open_and_keeps_the_focus_as_it_changes(desk):
    call = last_call(desk.ask("ada", "a", "call credit_check {}"))
    page = desk.open("ada", "#/chat/a")
    page.locator(".call summary").press("Enter")
    with User(desk.url, "manager") as manager:
        manager.act("a", call["call_id"], "resolve", result="good").raise_for_status()
    expect(page.locator(".call .result")).to_have_text("good")
    expect(page.locator(".call .result")).to_be_visible()
    expect(page.locator(".call summary")).to_be_focused()


def test_the_list_is_filtered_by_status_and_paged(desk):
    desk.ask("ada", "failed", "fail")
    desk.ask("bob", "asking", 'call refund {"order": 1}')
    for number in range(29):
        with Conversation(desk.shop.agent(), store=desk.store, user_id="ada") as chat:
            chat.send_message(f"hello {number}")
    page = desk.open("manager")
    rows = page.locator("#rows a")
    expect(rows).to_have_count(30)
    press(page, "Show older")
    expect(rows).to_have_count(31)
    expect(rows.locator(".title").first).to_have_text("hello 28")
    page.get_by_label("Status").select_option("Needs approval")
    expect(rows).to_have_text([re.compile("call refund.*Needs approval.*bob")])
    page.get_by_label("Status").select_option("Failed")
    expect(rows.locator(".title")).to_have_text(["fail"])
    rows.click()
    expect(page.locator("#items .problem")).to_contain_text(SECRET)
    expect(page.locator("#read-only")).to_contain_text("ada")
    expect(page.locator("#composer")).to_be_hidden()


def test_markdown_is_drawn_but_markup_stays_text(desk):
    text = (
        f"**bold** `code` {MARKUP}\n\n"
        "[good](https://example.invalid/a) [bad](javascript:alert(1)) [near](#/approvals) "
        "![cat](https://example.invalid/cat.png)\n\n"
        f"3. three\n4. four\n\n| a | b |\n|---|--:|\n| 1 | 2 |\n\n```html\n{MARKUP}\n```"
    )
    page = desk.open("admin")
    send(page, text)
    reply = page.locator("#items .assistant")
    expect(reply.locator("strong")).to_have_text("bold")
    expect(reply.locator("p").first).to_contain_text(MARKUP)
    expect(reply.locator("pre")).to_have_text(MARKUP)
    expect(reply.locator("ol[start='3'] li")).to_have_text(["three", "four"])
    expect(reply.locator("td").last).to_have_css("text-align", "right")
    expect(reply.locator("a")).to_have_text(["good", "Image: cat"])
    assert page.locator("#items .user .text").text_content() == text

    desk.ask("ada", "<img src=x>", 'call stock {"item": "<img src=x>\\u202e"}')
    page.get_by_role("link", name="call stock").click()
    expect(page.locator(".call dd")).to_have_text('"<img src=x>\\u202e"')
    expect(page.locator(".call .result")).to_contain_text("<img src=x>")
    expect(page.locator("#rows, #page, #title").locator("img, script")).to_have_count(0)
    assert page.title() != "ran"


def test_the_inspector_follows_a_conversation_and_the_theme(desk):
    desk.ask("ada", "a", "hello")
    page = desk.open("manager", "#/chat/a")
    page.get_by_role("link", name="Inspector").click()
    frame = page.frame_locator("iframe")
    expect(frame.locator("body")).to_contain_text("You said hello", use_inner_text=True)
    desk.ask("ada", "a", "goodbye")
    expect(frame.locator("body")).to_contain_text("You said goodbye", use_inner_text=True)
    press(page, "Switch between light and dark")
    expect(frame.locator("html")).to_have_css("color-scheme", "dark")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_an_event_that_is_selected_in_the_inspector_has_an_address(desk):
    desk.ask("ada", "a", "hello")
    page = desk.open("manager", "#/inspector/a")
    frame = page.frame_locator("iframe")
    frame.locator("#transcript .entry.user button").click()
    expect(page).to_have_url(re.compile(r"#/inspector/a/\d+$"))
    page.reload()
    expect(frame.locator("#transcript .now")).to_have_class(re.compile("user"))


def test_on_a_phone_nothing_overflows_and_files_can_be_sent(desk):
    desk.ask("bob", "wide", "x" * 300 + "\n\n```\n" + "y" * 300 + "\n```")
    page = desk.open("bob", **PHONE)
    expect(page.locator("#sidebar")).to_be_hidden()
    press(page, "Menu")
    page.get_by_role("link", name="xxx").click()
    expect(page.locator("#sidebar")).to_be_hidden()
    expect(page.locator("#items pre")).to_be_visible()
    assert page.evaluate("scroller.scrollWidth") <= 360

    files = [("a.png", "image/png", b64decode(PNG)), ("notes.txt", "text/plain", b"hi")]
    page.locator("#picker").set_input_files(
        [{"name": name, "mimeType": type, "buffer": data} for name, type, data in files]
    )
    page.locator("#message").fill("look")
    press(page, "Send")
    expect(page.locator("#items .file")).to_have_text(["a.png", "notes.txt"])
    expect(page.locator("#items .assistant").last).to_be_in_viewport()


def test_a_long_conversation_opens_at_its_end(desk):
    with Conversation(desk.shop.agent(), id="long", store=desk.store, user_id="ada") as chat:
        for number in range(110):
            chat.send_message(f"hello {number}")
    page = desk.open("ada", "#/chat/long")
    expect(page.get_by_text("You said hello 109")).to_be_in_viewport()
    expect(page.locator("#items .message")).to_have_count(200)
    press(page, "Show earlier")
    expect(page.locator("#items .message")).to_have_count(220)


def test_another_users_conversation_is_not_found(desk):
    desk.ask("ada", "a", "hello")
    page = desk.open("bob", "#/inspector/a")
    expect(page.locator("#banner")).to_have_text("There is no such conversation")
    expect(page.locator("#rows a, #items *, iframe")).to_have_count(0)


def test_a_login_can_send_strangers_elsewhere(tmp_path):
    def to_login(request):
        raise HTTPException(303, headers={"Location": "/login"})

    app = create_app(Shop().agent(), store=tmp_path / "db", authenticate=to_login, console=True)
    with serving(app) as url, User(url, "nobody") as stranger:
        assert stranger.get("/").headers["location"] == "/login"


@pytest.mark.parametrize("console", [True, False])
def test_who_may_use_each_of_the_consoles_routes(tmp_path, console):
    expected = {  # for a stranger, another user, the owner and a reviewer
        "/": [401, 200, 200, 200],
        "/console/caller": [401, 200, 200, 200],
        "/console/static/main.js": [401, 200, 200, 200],
        "/console/static/index.html": [401, 404, 404, 404],
        "/console/static/palette.css": [401, 200, 200, 200],
        "/console/conversations/a/inspector": [401, 404, 403, 200],
        "/console/conversations/a/inspector.json": [401, 404, 403, 200],
        "/console/conversations/a/inspector.json?seq=x": [401, 400, 400, 400],
    }
    store = tmp_path / "shop.db"
    app = create_app(Shop().agent(), store=store, authenticate=authenticate, console=console)
    with serving(app) as url:
        users = [User(url, name) for name in ("nobody", "bob", "ada", "manager")]
        seq = users[2].ask("a", "hello")["seq"]
        expected[f"/console/conversations/a/inspector.json?seq={seq}"] = [401, 404, 403, 204]
        for path, statuses in expected.items():
            answers = [user.get(path) for user in users]
            assert [it.status_code for it in answers] == (statuses if console else [404] * 4), path
            assert not any(SECRET in it.text for it in answers[:3])
            if console:
                assert "default-src 'none'" in answers[3].headers["content-security-policy"]
