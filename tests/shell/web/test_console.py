"""The console in a real browser: under `turnfold serve`, and mounted in an app with a login."""

import re
import signal
from base64 import b64decode

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount

from support.fake_provider import transcript
from support.needs import chromium
from support.polling import wait_until
from support.recordings import PNG
from support.serve import Served, SlowProvider
from support.web import CALLERS, SECRET, Shop, User, authenticate, last_call, serving
from turnfold import Conversation
from turnfold.web import create_app

pytestmark = pytest.mark.slow

PREFIX = "/shop/agent"
COUNTING = " ".join(map(str, range(60)))
MARKUP = """<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as launched:
        yield launched


@pytest.fixture
def new_context(browser):
    """No page may raise an error, run into its policy, or ask another host for anything."""
    contexts, trouble = [], []

    def new(url, **options):
        contexts.append(context := browser.new_context(**options))
        context.on("weberror", lambda it: trouble.append(it.error))
        context.on("console", lambda it: "Failed to load" in it.text or trouble.append(it.text))
        context.on("request", lambda it: it.url.startswith(url) or trouble.append(it.url))
        return context

    yield new
    for context in contexts:
        context.close()
    assert not trouble


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def shows(page, *messages):
    """These, once each, and nothing else: no draft and nothing queued."""
    expect(page.locator(".message:visible")).to_have_text(list(messages))
    expect(page.locator("#draft")).to_be_hidden()
    expect(page.locator("#status")).to_be_empty()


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
    expect(tab.locator("#queued")).to_have_text("two")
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
    expect(tab.locator("#chat-problem")).to_contain_text("Not sent")
    expect(tab.locator("#message")).to_have_value("birds")
    provider.flow.set()
    served.start()
    shows(tab, "dogs", answer("dogs"))
    press(tab, "Send")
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


def test_a_message_whose_receipt_was_lost_is_stored_once(tab):
    send(tab, "first")
    shows(tab, "first", answer("first"))
    tab.route("**/messages", lambda route: (route.fetch(), route.abort()), times=1)
    send(tab, "second")
    expect(tab.locator("#chat-problem")).to_contain_text("Not sent")
    press(tab, "Send")
    send(tab, "third")
    shows(tab, *(text for it in ("first", "second", "third") for text in (it, answer(it))))


@pytest.mark.parametrize("by_key", [False, True])
def test_stop_ends_the_answer_and_the_chat_goes_on(tab, provider, by_key):
    provider.flow.clear()
    send(tab, "long")
    is_in_mid_answer(tab, "long")
    tab.keyboard.press("Control+.") if by_key else press(tab, "Stop")
    expect(tab.locator(".stopped")).to_have_text("Stopped")
    expect(tab.locator("#stop")).to_be_hidden()
    expect(tab.locator("#draft")).to_be_hidden()
    provider.flow.set()
    send(tab, "again")
    expect(tab.locator("#items .assistant").last).to_contain_text(f"again: {COUNTING}")


# Mounted in an app


def by_cookie(request):
    return CALLERS.get(request.cookies.get("user")) or authenticate(request)


class Site:
    def __init__(self, url, shop, store, new_context):
        self.url, self.shop, self.store, self._new_context = url, shop, store, new_context

    def open(self, user, fragment="", **options):
        context = self._new_context(self.url, **options)
        context.add_cookies([{"name": "user", "value": user, "url": self.url}])
        page = context.new_page()
        page.goto(self.url + fragment)  # with no slash at the end, as people type it
        return page

    def ask(self, user, id, content):
        with User(self.url, user) as client:
            return client.ask(id, content)


@pytest.fixture
def site(tmp_path, browser, new_context):
    shop, store = Shop(), tmp_path / "shop.db"
    app = create_app(shop.agent(), store=store, authenticate=by_cookie, console=True)
    with serving(Starlette(routes=[Mount(PREFIX, app)])) as url:
        yield Site(url + PREFIX, shop, store, new_context)
        for context in browser.contexts:  # or the server would wait for their streams
            context.close()


def test_a_manager_edits_a_customers_refund_in_the_inbox(site):
    customer, manager = site.open("ada"), site.open("manager", "#/approvals")
    expect(manager.get_by_text("Nothing awaits approval")).to_be_visible()
    send(customer, 'call refund {"order": "7"}')
    expect(customer.locator("#chat .approval")).to_contain_text("A reviewer has to decide")
    expect(customer.locator("#chat .approval button")).to_have_count(0)
    expect(customer.locator("#tabs")).to_be_hidden()
    expect(manager.locator("#count")).to_have_text("1")
    expect(manager.locator(".approval dd")).to_have_text(["7", "5"])  # checked, with the default

    press(manager, "Edit")
    for text, complaint in [("{", "JSON"), ("null", "object"), ('{"order": "seven"}', "order")]:
        manager.get_by_label("Arguments").fill(text)
        press(manager, "Approve as edited")
        expect(manager.locator(".approval .problem")).to_contain_text(complaint)
    assert site.shop.refunds == []
    manager.get_by_label("Arguments").fill('{"order": 7, "amount": 2.5}')
    press(manager, "Approve as edited")

    expect(customer.locator("#items .assistant").last).to_contain_text("Result: refunded 2.5")
    expect(customer.locator(".call summary")).to_contain_text("amount: 2.5")
    expect(manager.get_by_text("Nothing awaits approval")).to_be_visible()
    assert site.shop.refunds == [(7, 2.5)]


def test_an_edit_survives_other_changes_and_keeps_a_long_number(site):
    order = 2**63 + 1
    site.ask("ada", "a", f'call refund {{"order": {order}}}')
    page = site.open("manager", "#/approvals")
    expect(page.locator(".approval dd").first).to_have_text(str(order))
    press(page, "Edit")
    box = page.get_by_label("Arguments")
    box.fill(box.input_value().replace('"amount": 5', '"amount": 1'))
    site.ask("ada", "b", 'call refund {"order": 8}')
    expect(page.locator(".approval")).to_have_count(2)
    expect(box).to_be_focused()
    press(page, "Approve as edited")
    assert wait_until(lambda: site.shop.refunds) == [(order, 1)]


def test_a_double_click_approves_one_call(site):
    site.ask("ada", "a", 'call refund {"order": 1}')
    site.ask("ada", "b", 'call refund {"order": 2}')
    page = site.open("manager", "#/approvals")
    page.get_by_role("button", name="Approve").first.click()
    expect(page.locator(".approval dd")).to_have_text(["2", "5"])
    page.mouse.down(click_count=2)  # the next card's button is now under the pointer
    page.mouse.up(click_count=2)
    press(page, "Deny")
    press(page, "Deny call")
    expect(page.get_by_text("Nothing awaits approval")).to_be_visible()
    assert wait_until(lambda: site.shop.refunds) == [(1, 5)]


def test_approving_and_denying_in_the_chat_by_keyboard_alone(site):
    page = site.open("bob")
    expect(page.locator("#message")).to_be_focused()
    page.keyboard.type('call refund {"order": 1} & call refund {"order": 2}\n')
    expect(page.locator("#chat .approval button")).to_have_text(["Approve", "Deny"] * 2)
    for key in ("Escape", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#chat .approval")).to_have_count(1)
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("too late\n")
    expect(page.locator("#chat .outcome")).to_have_text(["Done", "Denied"])
    expect(page.locator(".call.denied")).to_contain_text("too late")
    assert site.shop.refunds == [(1, 5)]

    page.keyboard.press("a")
    expect(page.locator("#title")).to_have_text("Approvals")
    page.keyboard.press("j")
    expect(page.locator(".call")).to_have_count(2)
    page.keyboard.press("n")
    expect(page.locator("#message")).to_be_focused()
    expect(page.locator(".call")).to_have_count(0)


def test_a_call_stays_open_and_keeps_the_focus_as_it_changes(site):
    call = last_call(site.ask("ada", "a", "call credit_check {}"))
    page = site.open("ada", "#/chat/a")
    page.locator(".call summary").press("Enter")
    with User(site.url, "manager") as manager:
        manager.act("a", call["call_id"], "resolve", result="good").raise_for_status()
    expect(page.locator(".call .result")).to_have_text("good")
    expect(page.locator(".call .result")).to_be_visible()
    expect(page.locator(".call summary")).to_be_focused()


def test_the_list_is_filtered_by_status_and_paged(site):
    site.ask("ada", "failed", "fail")
    site.ask("bob", "asking", 'call refund {"order": 1}')
    for number in range(29):
        with Conversation(site.shop.agent(), store=site.store, user_id="ada") as chat:
            chat.send_message(f"hello {number}")
    page = site.open("manager")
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


def test_markdown_is_drawn_but_markup_stays_text(site):
    text = (
        f"**bold** `code` {MARKUP}\n\n"
        "[good](https://example.invalid/a) [bad](javascript:alert(1)) [near](#/approvals) "
        "![cat](https://example.invalid/cat.png)\n\n"
        f"3. three\n4. four\n\n| a | b |\n|---|--:|\n| 1 | 2 |\n\n```html\n{MARKUP}\n```"
    )
    page = site.open("admin")
    send(page, text)
    reply = page.locator("#items .assistant")
    expect(reply.locator("strong")).to_have_text("bold")
    expect(reply.locator("p").first).to_contain_text(MARKUP)
    expect(reply.locator("pre")).to_have_text(MARKUP)
    expect(reply.locator("ol[start='3'] li")).to_have_text(["three", "four"])
    expect(reply.locator("td").last).to_have_css("text-align", "right")
    expect(reply.locator("a")).to_have_text(["good", "Image: cat"])
    assert page.locator("#items .user .text").text_content() == text

    site.ask("ada", "<img src=x>", 'call stock {"item": "<img src=x>\\u202e"}')
    page.get_by_role("link", name="call stock").click()
    expect(page.locator(".call dd")).to_have_text('"<img src=x>\\u202e"')
    expect(page.locator(".call .result")).to_contain_text("<img src=x>")
    expect(page.locator("#rows, #page, #title").locator("img, script")).to_have_count(0)
    assert page.title() != "ran"


def test_the_inspector_follows_a_conversation_and_the_theme(site):
    site.ask("ada", "a", "hello")
    page = site.open("manager", "#/chat/a")
    page.get_by_role("link", name="Inspector").click()
    frame = page.frame_locator("iframe")
    expect(frame.locator("body")).to_contain_text("You said hello", use_inner_text=True)
    site.ask("ada", "a", "goodbye")
    expect(frame.locator("body")).to_contain_text("You said goodbye", use_inner_text=True)
    press(page, "Switch between light and dark")
    expect(frame.locator("html")).to_have_css("color-scheme", "dark")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_on_a_phone_nothing_overflows_and_files_can_be_sent(site):
    site.ask("bob", "wide", "x" * 300 + "\n\n```\n" + "y" * 300 + "\n```")
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    page = site.open("bob", **phone)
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
    expect(page.locator("#items .file")).to_have_text(["image/png", "notes.txt"])
    expect(page.locator("#items .assistant").last).to_be_in_viewport()


def test_a_long_conversation_opens_at_its_end(site):
    with Conversation(site.shop.agent(), id="long", store=site.store, user_id="ada") as chat:
        for number in range(110):
            chat.send_message(f"hello {number}")
    page = site.open("ada", "#/chat/long")
    expect(page.get_by_text("You said hello 109")).to_be_in_viewport()
    expect(page.locator("#items .message")).to_have_count(200)
    press(page, "Show earlier")
    expect(page.locator("#items .message")).to_have_count(220)


def test_another_users_conversation_is_not_found(site):
    site.ask("ada", "a", "hello")
    page = site.open("bob", "#/inspector/a")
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
        "/console/conversations/a/title": [401, 404, 200, 200],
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
