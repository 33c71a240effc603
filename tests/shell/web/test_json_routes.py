"""The JSON routes and their stream, as a page of one's own uses them."""

import base64

from support.web import Page, last_call, texts
from turnfold import RemoteConversation

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n....").decode()


def test_a_message_is_answered_once_however_often_it_is_posted(site, id):
    answers = [site.ada.say(id, "hello", key="k") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [202] * 3
    seen = site.ada.settled(id)
    assert texts(seen["items"]) == ["hello", "You said hello"]
    assert (seen["status"], seen["user_id"], seen["items"][0]["key"]) == ("idle", "ada", "k")
    assert seen["may"] == {"send": True, "decide": False, "review": False}


def test_a_key_from_the_web_cannot_use_up_the_applications(site, id):
    site.ada.say(id, "mine", key="invoice-1")
    site.ada.settled(id)
    with RemoteConversation(id=id, store=site.store) as chat:
        assert chat.send_message("theirs", key="invoice-1").unwrap().content == "You said theirs"


def test_a_reload_and_a_second_tab_each_show_everything_once(site, id):
    site.ada.say(id, "slow")
    first, second = Page(), Page()
    with site.ada.events(f"/conversations/{id}/stream") as events:
        first.follow(events, lambda page: page.draft == "One two")
    site.ada.say(id, "next")
    resumed = site.ada.events(
        f"/conversations/{id}/stream?after=0", headers={"last-event-id": first.seq}
    )
    with resumed as events, site.ada.events(f"/conversations/{id}/stream") as others:
        first.follow(events, lambda page: not page.draft)
        for page, source in (first, events), (second, others):
            page.follow(source, lambda page: page.draft)
            assert (page.draft, texts(page.queued)) == ("One two", ["next"])
        site.shop.gate.set()
        for page, source in (first, events), (second, others):
            page.follow(source, lambda page: page.status == "idle")
            assert page.texts == ["slow", "One two three", "next", "You said next"]
            assert (page.draft, page.queued) == ("", [])
    assert list(first.items.values()) == site.ada.settled(id)["items"]


def test_a_resumed_stream_brings_only_what_changed(site, id):
    asked = site.bob.ask(id, 'call refund {"order": 7}')
    site.bob.act(id, last_call(asked)["call_id"], "approve")
    site.bob.settled(id, "idle")
    with site.bob.events(f"/conversations/{id}/stream?after={asked['seq']}") as events:
        _, _, update = next(events)
    assert not update["reset"]
    assert [it.get("status") or it["text"] for it in update["items"]] == [
        "done",
        "Result: refunded 5",
    ]


def test_a_stop_ends_the_turn_and_the_draft(site, id):
    site.ada.say(id, "slow")
    page = Page()
    with site.ada.events(f"/conversations/{id}/stream") as events:
        page.follow(events, lambda page: page.draft)
        assert site.ada.post(f"/conversations/{id}/cancel", json={}).json()["cancelled"]
        page.follow(events, lambda page: page.status == "idle" and not page.draft)
    assert [item.get("kind") for item in page.items.values()] == [None, "cancelled"]
    assert not site.ada.post(f"/conversations/{id}/cancel", json={}).json()["cancelled"]


def test_a_reset_empties_an_open_page(site, id):
    site.ada.ask(id, "hello")
    page = Page()
    with site.ada.events(f"/conversations/{id}/stream") as events:
        page.follow(events, lambda page: page.items)
        with RemoteConversation(id=id, store=site.store) as chat:
            chat.reset_conversation().unwrap()
        site.ada.say(id, "again")
        page.follow(events, lambda page: "You said again" in page.texts)
    assert page.texts == ["again", "You said again"]


def test_a_reviewer_edits_and_approves_from_the_inbox(site, id):
    site.ada.ask(id, 'call refund {"order": "7"}')
    inbox = site.manager.get("/approvals").json()["approvals"]
    [row] = [row for row in inbox if row["conversation_id"] == id]
    assert (row["arguments"], row["may_edit"]) == ({"order": 7, "amount": 5.0}, True)
    bad = site.manager.act(id, row["call_id"], "approve", arguments={"order": "seven"})
    assert (bad.status_code, "order" in bad.json()["error"]["message"]) == (400, True)
    edit = {"order": 7, "amount": 2}
    for _ in range(2):
        answer = site.manager.act(id, row["call_id"], "approve", arguments=edit, by="the boss")
        assert answer.status_code == 202
    assert site.manager.act(id, row["call_id"], "deny").status_code == 409
    call = last_call(site.manager.settled(id, "idle"))
    assert (call["status"], call["by"], call["arguments"]) == ("done", "manager", edit)
    assert site.shop.refunds == [(7, 2.0)]


def test_a_denial_runs_nothing_and_only_a_reviewer_sees_its_reason(site, id):
    call_id = last_call(site.ada.ask(id, 'call refund {"order": 7}'))["call_id"]
    site.manager.act(id, call_id, "deny", reason="too late")
    call = last_call(site.ada.settled(id, "idle"))
    assert (call["status"], call["reason"], call["by"]) == ("denied", None, None)
    assert "too late" not in site.ada.get(f"/conversations/{id}").text
    assert last_call(site.manager.settled(id))["reason"] == "too late"
    assert site.shop.refunds == []


def test_guards_act_before_anything_is_stored(site, id):
    blocked = site.ada.say(id, "a forbidden word")
    assert blocked.status_code == 422
    assert blocked.json()["error"] == {"kind": "blocked", "message": "that word is not allowed"}
    assert texts(site.ada.ask(id, "card 4242")["items"]) == ["card [card]", "You said card [card]"]
    call_id = last_call(site.ada.ask(id, "call credit_check {}"))["call_id"]
    assert site.manager.act(id, call_id, "resolve", result="on 4242").status_code == 202
    assert texts(site.ada.settled(id, "idle")["items"])[-1] == "Result: on [card]"
    with RemoteConversation(id=id, store=site.store) as chat:
        stored = repr(
            [(getattr(it, "message", ""), getattr(it, "result", "")) for it in chat.events()]
        )
    assert "[card]" in stored
    assert "4242" not in stored
    assert "forbidden" not in stored


def test_attachments_reach_the_model_and_are_listed_without_their_data(site, id):
    image = {"type": "image", "data": PNG, "media_type": "image/png", "name": "a.png"}
    file = {"type": "document", "data": "aGk=", "media_type": "text/plain", "name": "a.txt"}
    seen = site.ada.ask(id, [{"type": "text", "text": "look"}, image, file])
    listed = seen["items"][0]["attachments"]
    assert [(it["type"], it["media_type"], it["name"]) for it in listed] == [
        ("image", "image/png", "a.png"),
        ("document", "text/plain", "a.txt"),
    ]
    assert PNG not in repr(seen)
    assert [part.data for part in site.shop.requests[-1].messages[0].parts[1:]] == [PNG, "aGk="]


def test_lists_are_paged_and_hold_only_what_the_caller_may_see(site, id):
    for number in range(3):
        site.ada.ask(f"{id}-a{number}", "hello")
        site.bob.ask(f"{id}-b{number}", "fail")

    def listed(user, **query):
        ids, query = [], query | {"limit": 2}
        while True:
            page = user.get("/conversations", params=query).json()
            assert len(page["conversations"]) <= 2
            ids += [row["id"].removeprefix(id) for row in page["conversations"] if id in row["id"]]
            if page["next"] is None:
                return ids
            query["before"] = page["next"]

    assert listed(site.ada) == ["-a2", "-a1", "-a0"]
    assert listed(site.manager) == listed(site.admin) == ["-b2", "-a2", "-b1", "-a1", "-b0", "-a0"]
    assert listed(site.manager, status="failed") == ["-b2", "-b1", "-b0"]
    assert listed(site.rival) == []


def test_a_reviewer_gets_every_raw_event_once_and_in_order(site, id):
    site.ada.ask(id, "hello")
    seqs = []
    with site.manager.events(f"/conversations/{id}/stream?events=true&after=2") as events:
        site.ada.say(id, "again")
        for name, _, data in events:
            seqs += [data["seq"]] if name == "event" else []
            if name == "event" and data["type"] == "turn_ended" and data["data"]["turn"] == 2:
                break
    assert seqs == list(range(3, site.ada.settled(id)["seq"] + 1))
