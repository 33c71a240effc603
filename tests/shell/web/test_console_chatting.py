"""Chatting in the console: on a bad connection, after a failure, and as the login changes."""

from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import Error, expect

from support.console import Desk, by_cookie, press, send, shows
from support.recordings import PNG
from support.web import returns, serving
from turnfold import RemoteConversation
from turnfold.web import create_app

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("is_stored", [False, True])
def test_lines_keep_their_order_and_are_stored_once_through_a_cut_and_a_reload(desk, is_stored):
    page = desk.open("ada")

    def cut(route):
        with suppress(Error):  # a reload or `unroute` may end the request first
            if is_stored:
                route.fetch()
            route.abort()

    page.route("**/messages", cut)
    for text in "one", "two", "three":
        send(page, text)
    expect(page.locator("#outbox .text").last).to_have_text("three")
    page.reload()
    expect(page.locator(".user .text")).to_have_text(["one", "two", "three"])
    page.unroute("**/messages")
    expect(page.locator("#items .user .text")).to_have_text(["one", "two", "three"])
    expect(page.locator("#outbox *, #queued *")).to_have_count(0)
    expect(page.locator("#banner")).to_be_hidden()


def test_a_refused_line_holds_up_no_other_and_can_be_mended(desk):
    page = desk.open("ada")
    send(page, "a forbidden word")
    send(page, "hello")
    expect(page.locator("#outbox")).to_contain_text("Not sent. That word is not allowed")
    expect(page.locator("#items .assistant")).to_have_text("You said hello")
    press(page, "Edit")
    expect(page.locator("#message")).to_have_value("a forbidden word")
    expect(page.locator("#outbox *")).to_have_count(0)


def test_search_finds_the_words_of_any_message(desk):
    for id, text in ("a", "hello"), ("a", "My name is Müller"), ("b", "goodbye"):
        desk.ask("ada", id, text)
    page = desk.open("manager", "#/approvals")
    expect(page.locator("#rows .title")).to_have_count(2)
    page.keyboard.type("/muller")
    expect(page.locator("#rows .title")).to_have_text(["hello"])
    page.keyboard.type(" nobody")
    expect(page.locator("#no-rows")).to_have_text("None found.")


def test_the_page_says_what_it_waits_for_and_a_reviewer_gives_it(desk):
    desk.ask("ada", "a", "hello")
    with RemoteConversation(id="a", store=desk.store) as chat:
        chat.submit("Follow up.", at=datetime.now(UTC) + timedelta(hours=50), notice=True).unwrap()
    page, manager = desk.open("ada", "#/chat/a"), desk.open("manager", "#/chat/a")
    expect(page.locator("#waits")).to_contain_text("(in 2 days)")
    expect(page.locator("#status, #rows .status")).to_have_text(["Timer set"] * 2)
    send(page, "call credit_check {}")
    expect(page.locator("#waits")).to_contain_text("Waiting for the result of credit_check.")
    send(page, "well?")
    expect(page.locator("#queued")).to_contain_text("Queued until the result comes")
    expect(page.locator(".answer")).to_have_count(0)
    manager.get_by_label("Result").fill("good")
    press(manager, "Give result")
    expect(page.locator("#items .assistant").last).to_have_text("You said well?")
    expect(manager.locator(".call .result")).to_have_text("good")


def test_attachments_have_names_and_open_after_a_reload(desk):
    page = desk.open("ada")
    files = [("a.png", "image/png", b64decode(PNG)), ("bill.pdf", "application/pdf", b"%PDF-1.4")]
    expect(page.locator("#message")).to_be_focused()
    page.locator("#picker").set_input_files(
        [{"name": name, "mimeType": type, "buffer": data} for name, type, data in files]
    )
    press(page, "Send")
    expect(page.locator("#items .assistant")).to_be_visible()
    page.reload()
    expect(page.locator("#items .file")).to_have_text(["a.png", "bill.pdf"])
    expect(page.locator("#items img")).to_have_js_property("naturalWidth", 1)
    with page.expect_download() as download:
        page.get_by_role("link", name="bill.pdf").click()
    assert download.value.suggested_filename == "bill.pdf"


def test_a_failed_turn_is_retried(desk):
    page = desk.open("ada")
    send(page, "fail once")
    expect(page.locator("#items .problem")).to_be_visible()
    press(page, "Retry")
    shows(page, "fail once", "You said fail once")
    expect(page.locator("#items .problem")).to_have_count(0)


def test_a_message_is_edited_and_an_answer_regenerated(desk):
    desk.ask("ada", "a", "helo")
    desk.ask("ada", "a", "more")
    page = desk.open("ada", "#/chat/a")
    page.get_by_label("Message", exact=True).fill("half written")
    page.get_by_label("Edit this message").first.click()
    expect(page.locator("#message")).to_have_value("helo")
    send(page, "count")
    shows(page, "count", "Request 3")
    expect(page.locator("#message")).to_have_value("half written")
    press(page, "Regenerate")
    shows(page, "count", "Request 4")


def test_a_workflows_run_is_shown_as_steps_and_takes_a_signal(new_context):
    app = create_app(returns(), store=None, authenticate=by_cookie, console=True)
    with serving(app) as url:
        desk = Desk(url, None, None, new_context)
        desk.ask("ada", "r", "7")
        page = desk.open("manager", "#/chat/r")
        expect(page.locator(".steps .name")).to_have_text(["find_order", "wait for a signal"])
        expect(page.locator("#waits")).to_contain_text("Waiting for the signal warehouse, until")
        page.get_by_label("Value").fill("dented")
        press(page, "Give signal")
        expect(page.locator("#items .problem")).to_contain_text("the printer is jammed")
        press(page, "Retry")
        shows(page, "7", "Order 7 came dented")
        page.close()


def test_a_reviewer_takes_over_and_hands_back(desk):
    desk.ask("ada", "a", "hello")
    customer, manager = desk.open("ada", "#/chat/a"), desk.open("manager", "#/chat/a")
    press(manager, "Take over")
    expect(customer.locator("#waits")).to_contain_text("Paused")
    expect(customer.locator("#next button")).to_have_count(0)
    send(customer, "A person, please")
    expect(manager.locator("#queued .text")).to_have_text("A person, please")
    send(manager, "Grace here.")
    expect(customer.locator("#items .assistant").last).to_contain_text("Grace here.")
    press(manager, "Resume")
    shows(customer, "hello", "You said hello", "A person, please", "managerGrace here.")


def test_a_stop_that_can_stop_nothing_says_why(desk):
    desk.ask("ada", "a", 'call ship {"order": 1}')
    page = desk.open("ada", "#/chat/a")
    press(page, "Stop")
    expect(page.locator("#chat-problem")).to_contain_text("in the background goes on by itself")


@pytest.mark.parametrize("change", ["expired", "login page", "another user"])
def test_a_page_is_cleared_when_its_login_ends(desk, change):
    desk.ask("ada", "a", "private")
    page = desk.open("ada", "#/chat/a")
    shows(page, "private", "You said private")

    def without_polls(route):  # or one may see the change first, and start the page again
        return route.abort() if route.request.method == "GET" else route.fallback()

    page.route("**/*", without_polls)
    if change == "login page":
        page.route(
            "**/messages", lambda route: route.fulfill(body="<form>", content_type="text/html")
        )
    else:
        user = "bob" if change == "another user" else "nobody"
        page.context.add_cookies([{"name": "user", "value": user, "url": desk.url}])
    send(page, "unsent")
    expect(page.get_by_text("You are signed out")).to_be_visible()
    assert "private" not in page.content()
    page.unroute("**/*", without_polls)
    if change == "another user":
        expect(page.locator("#caller")).to_have_text("bob")
        expect(page.locator("#no-rows")).to_have_text("None yet.")
    elif change == "expired":
        page.context.add_cookies([{"name": "user", "value": "ada", "url": desk.url}])
        shows(page, "private", "You said private", "unsent", "You said unsent")
