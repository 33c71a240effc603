"""Approving in the console, with two reviewers at once and a customer who goes on writing."""

import re

import pytest
from playwright.sync_api import expect

from support.console import PHONE, press, send
from support.polling import wait_until
from support.recordings import PNG
from support.web import last_call

pytestmark = pytest.mark.slow


def refund(order, amount=5):
    return f'call refund {{"order": {order}, "amount": {amount}}}'


def poll(page):
    """As the page itself does every few seconds."""
    page.evaluate("document.dispatchEvent(new Event('stale'))")


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_manager_edits_a_customers_refund_in_the_inbox(desk):
    customer, manager = desk.open("ada"), desk.open("manager", "#/approvals")
    expect(manager.get_by_text("Nothing awaits approval")).to_be_visible()
    send(customer, 'call refund {"order": "7"}')
    expect(customer.locator("#chat .approval")).to_contain_text("A reviewer has to decide")
    expect(customer.locator("#chat .approval button")).to_have_count(0)
    expect(customer.locator("#tabs")).to_be_hidden()
    expect(manager.locator("#count")).to_have_text("1")
    expect(manager.locator(".approval dd")).to_have_text(["7", "5"])  # checked, with the default

    press(manager, "Edit")
    for name, text, complaint in [
        ("amount", "12,50", "Write amount as a number"),
        ("amount", "", "Write amount as a number"),
        ("order", "7.5", "not valid"),
    ]:
        manager.get_by_label(name).fill(text)
        press(manager, "Approve as edited")
        expect(manager.locator(".approval .problem")).to_contain_text(complaint)
        manager.get_by_label(name).fill("7")
    assert desk.shop.refunds == []
    manager.get_by_label("amount").fill("2.50")
    press(manager, "Approve as edited")

    expect(customer.locator("#items .assistant").last).to_contain_text("Result: refunded 2.5")
    expect(manager.locator(".approval dd")).to_have_text(["7", "5, changed to 2.5"])
    expect(manager.locator(".verdict")).to_have_text("Edited and approved by manager")
    customer.reload()
    expect(customer.locator(".call summary")).to_contain_text("amount: 5, changed to 2.5")
    press(manager, "Clear decided")
    expect(manager.get_by_text("Nothing awaits approval")).to_be_visible()
    assert desk.shop.refunds == [(7, 2.5)]


def test_an_edit_survives_other_changes_and_keeps_a_long_number(desk):
    order = 2**63 + 1
    desk.ask("ada", "a", refund(order))
    page = desk.open("manager", "#/approvals")
    expect(page.locator(".approval dd").first).to_have_text(str(order))
    press(page, "Edit")
    (box := page.get_by_label("amount")).fill("1")
    desk.ask("ada", "b", refund(8))
    poll(page)
    expect(page.locator(".approval")).to_have_count(2)
    expect(box).to_be_focused()
    press(page, "Approve as edited")
    assert wait_until(lambda: desk.shop.refunds) == [(order, 1)]


@pytest.mark.parametrize("view", ["#/approvals", "#/chat/a"])
@pytest.mark.parametrize("device", [{}, PHONE], ids=["laptop", "phone"])
def test_no_card_moves_when_another_reviewer_decides(desk, view, device):
    items = desk.ask("ada", "a", f"{refund(1, 5)} & {refund(2, 900)}")["items"]
    page = desk.open("manager", view, **device)
    buttons = page.get_by_role("button", name="Approve", exact=True)
    buttons.first.scroll_into_view_if_needed()
    page.mouse.move(*(aim := middle(buttons.first)))
    other = middle(buttons.last)
    desk.post("admin", "a", f"calls/{items[2]['call_id']}/approve")
    desk.ask("ada", "a", "Is it done?\n" * 20)
    desk.ask("ada", "b", refund(3))
    poll(page)
    expect(page.locator(".verdict")).to_have_text("Approved by admin")
    expect(page.locator(".open .words").first).to_contain_text("Is it done?")
    assert middle(buttons.first) == pytest.approx(other, abs=1)
    page.mouse.click(*aim)
    assert last_call(desk.ask("ada", "a", "Hello?"))["status"] == "awaiting_approval"
    assert desk.shop.refunds == [(1, 5)]


def test_a_card_stays_under_the_pointer_when_the_one_above_it_grows(desk):
    call_id = last_call(desk.ask("ada", "a", refund(1)))["call_id"]
    desk.ask("ada", "b", refund(2))
    page = desk.open("manager", "#/approvals")
    (aimed := page.get_by_role("button", name="Approve", exact=True).last).hover()
    before = middle(aimed)
    desk.post("admin", "a", f"calls/{call_id}/deny", reason="No. " * 200)
    poll(page)
    expect(page.locator(".verdict")).to_have_text("Denied by admin")
    assert middle(aimed) == pytest.approx(before, abs=1)


def test_a_reviewer_who_is_overtaken_is_told_and_their_typing_stays_put(desk):
    call_id = last_call(desk.ask("bob", "a", refund(1)))["call_id"]
    typist, presser = desk.open("bob", "#/chat/a"), desk.open("manager", "#/approvals")
    press(typist, "Deny")
    expect(typist.locator(".approval")).to_contain_text("It may pass this on to the customer")
    typist.keyboard.type("a known ")
    expect(presser.locator(".open")).to_be_visible()
    presser.route("**/approvals?*", lambda route: route.abort())
    desk.post("admin", "a", f"calls/{call_id}/approve")
    expect(typist.locator(".approval .actions")).to_contain_text("ApprovedYours was not sent")
    typist.keyboard.type("fraudster\n")
    expect(typist.get_by_label("Reason")).to_have_value("a known fraudster")
    press(presser, "Approve")
    presser.unroute("**/approvals?*")
    expect(presser.locator(".approval .actions")).to_contain_text(
        "Approved by adminYour decision came"
    )
    assert "fraudster" not in repr(desk.shop.requests)


def test_a_card_has_the_customers_photos_and_is_not_approved_past_unseen_words(desk):
    photo = {"type": "image", "data": PNG, "media_type": "image/png", "name": "crack.png"}
    desk.ask("ada", "a", [photo])
    desk.ask("ada", "a", refund(7, 500))
    page = desk.open("manager", "#/approvals")
    expect(page.locator(".approval .sent img")).to_have_js_property("naturalWidth", 1)
    page.route("**/approvals?*", lambda route: route.abort())
    desk.ask("ada", "a", "sorry, 50")
    press(page, "Approve")
    expect(page.locator(".approval .problem")).to_contain_text("has written again")
    page.unroute("**/approvals?*")
    poll(page)
    expect(page.locator(".words .later .text")).to_have_text("sorry, 50")
    assert desk.shop.refunds == []


def test_on_a_slow_link_an_impatient_reviewer_decides_one_call_once(desk):
    desk.ask("ada", "a", refund(1))
    desk.ask("ada", "b", refund(2, 900))
    page = desk.open("manager", "#/approvals")
    aim = middle(page.get_by_role("button", name="Approve", exact=True).first)
    slow = {"offline": False, "latency": 700, "downloadThroughput": -1, "uploadThroughput": -1}
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", slow)
    posts = []
    page.on("request", lambda it: it.method == "POST" and posts.append(it.url))
    for _ in range(8):
        page.mouse.click(*aim)
        page.wait_for_timeout(300)
    expect(page.locator(".approval .actions").first).to_contain_text("Approved by manager")
    assert (len(posts), wait_until(lambda: desk.shop.refunds)) == (1, [(1, 5)])


def test_the_oldest_of_many_approvals_is_first(desk):
    for number in range(34):
        desk.ask("ada", f"c{number}", refund(number))
    page = desk.open("manager", "#/approvals")
    expect(page.locator(".approval dd:first-of-type")).to_have_text(list(map(str, range(34))))


def test_approving_and_denying_in_the_chat_by_keyboard_alone(desk):
    page = desk.open("bob")
    expect(page.locator("#message")).to_be_focused()
    page.keyboard.type(f"{refund(1)} & {refund(2)}\n")
    expect(page.locator("#chat .approval button")).to_have_text(["Approve", "Deny"] * 2)

    def tab_to(name):
        for _ in range(8):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == name:
                return page.keyboard.press("Enter")
        raise AssertionError(f"{name} is out of reach")

    page.keyboard.press("Escape")
    tab_to("Approve")
    expect(page.locator(".approval.open")).to_have_count(1)
    page.keyboard.press("Enter")  # a second press finds no other call's button
    tab_to("Deny")
    page.keyboard.type("too late\n")
    expect(page.locator("#chat .outcome")).to_have_text(["Done", "Denied"])
    assert desk.shop.refunds == [(1, 5)]

    page.keyboard.press("a")
    expect(page.locator("#title")).to_have_text("Approvals")
    page.keyboard.press("j")
    expect(page.locator(".call")).to_have_count(2)
    expect(page.locator("body")).not_to_contain_text(re.compile("too late"))
    page.keyboard.press("n")
    expect(page.locator("#message")).to_be_focused()
    expect(page.locator(".call")).to_have_count(0)
