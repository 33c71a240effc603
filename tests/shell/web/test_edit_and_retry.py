"""Editing, rewinding and bursts, and a workflow behind the same routes."""

import asyncio
import threading
from contextlib import closing

import pytest

from support.recordings import PNG
from support.web import User, authenticate, last_call, returns, serving, texts
from turnfold import Agent, Conversation, RemoteConversation
from turnfold.adapters import open_store
from turnfold.testing import ScriptedModel, assert_promises
from turnfold.web import create_app


def post(user, id, route, **body):
    return user.post(f"/conversations/{id}/{route}", json=body)


def ai_sdk(user, id, *lines, **fields):
    """Each line is a message's id and text."""
    messages = [
        {"id": key, "role": "user", "parts": [{"type": "text", "text": text}]}
        for key, text in lines
    ]
    return user.post("/ai-sdk", json={"id": id, "messages": messages, **fields})


def test_a_rewind_hides_what_followed_but_reviewers_see_its_calls(site, id):
    site.ada.ask(id, "hello")
    asked = site.ada.ask(id, 'call refund {"order": 7}')
    item = asked["items"][2]["id"]
    assert post(site.ada, id, "rewind", item=item).status_code == 409
    assert post(site.ada, id, "messages", replaces=asked["items"][0]["id"]).status_code == 409
    site.manager.act(id, last_call(asked)["call_id"], "approve")
    site.ada.settled(id, "idle")
    with site.ada.events(f"/conversations/{id}/stream") as events:
        before = next(events)[2]["items"]
        assert post(site.ada, id, "rewind", item=item).status_code == 202
        removed = next(data["removed"] for name, _, data in events if name == "update")
    assert removed == [it["id"] for it in before[2:]]
    assert len(site.ada.settled(id)["items"]) == 2
    kept = last_call(site.manager.settled(id))
    assert (kept["status"], kept["rewound"]) == ("done", True)
    assert post(site.ada, id, "rewind", item=item).status_code == 400
    assert id not in site.ada.get("/conversations?q=refund").text


def test_regenerating_never_refunds_twice(site, id):
    asked = site.bob.ask(id, 'call refund {"order": 7}')
    site.bob.act(id, last_call(asked)["call_id"], "approve")
    site.bob.settled(id, "idle")
    for _ in range(2):  # as if the first answer had been lost
        post(site.bob, id, "messages", replaces=asked["items"][0]["id"], key="k").raise_for_status()
    seen = site.bob.settled(id, "idle")
    assert (len(seen["items"]), last_call(seen)["credited"]) == (4, True)
    assert site.shop.refunds == [(7, 5)]


def test_an_edit_keeps_its_attachments_and_one_that_is_refused_takes_nothing_back(site, id):
    photo = {"type": "image", "data": PNG, "media_type": "image/png"}
    old, _ = site.ada.ask(id, [{"type": "text", "text": "look"}, photo])["items"]
    assert (
        post(site.ada, id, "messages", replaces=old["id"], content="forbidden").status_code == 422
    )
    assert post(site.manager, id, "messages", replaces=old["id"], content="no").status_code == 403
    assert texts(site.ada.settled(id)["items"]) == ["look", "You said look"]
    post(site.ada, id, "messages", replaces=old["id"], content="see").raise_for_status()
    items = site.ada.settled(id)["items"]
    assert (texts(items), items[0]["attachments"]) == (["see", "You said see"], old["attachments"])
    post(site.ada, id, "rewind").raise_for_status()
    path = f"/conversations/{id}/attachments/{old['attachments'][0]['digest']}"
    assert site.ada.get(path).status_code == 404


def test_a_repeated_post_is_no_edit_though_its_text_was_guarded_or_redacted(site, id):
    def length_after(*lines):
        ai_sdk(site.ada, id, *lines).raise_for_status()
        return site.ada.settled(id)["seq"]

    assert length_after(("1", "card 4242")) == length_after(("1", "card 4242"))
    length = length_after(("2", "pin 9876x"))
    assert length_after(("1", "changed"), ("2", "pin 9876x")) == length
    assert length_after(("1", "card 4242")) == length  # a shorter history
    redact(site, id, "9876x")
    assert length_after(("2", "pin 9876x")) == length + 1
    assert (
        "9876x" not in ai_sdk(site.ada, id, ("2", "pin 9876x"), trigger="regenerate-message").text
    )


def redact(site, id, text):
    with closing(open_store(site.store)) as store:
        assert asyncio.run(store.redact(id, lambda it: it.replace(text, "***")))


def test_only_a_message_that_no_redaction_has_changed_can_be_edited(site, id):
    def after(*lines):
        ai_sdk(site.ada, id, *lines).raise_for_status()
        return site.ada.settled(id)

    first, second = ("1", "pin 9876x"), ("2", "word 5432y")
    after(first), after(first, second), after(first, second, ("3", "five hundred"))
    redact(site, id, "9876x"), redact(site, id, "5432y")
    edited = after(first, second, ("3", "fifty"))
    assert "fifty" in str(edited) and "five hundred" not in str(edited)
    assert after(first, second)["seq"] == after(first)["seq"] == edited["seq"]


@pytest.mark.parametrize("how", ["regenerated", "rewound", "replaced"])
def test_a_stale_client_brings_no_redacted_text_back(site, id, how):
    line = "1", "pin 9876x"
    ai_sdk(site.ada, id, line).raise_for_status()
    redact(site, id, "9876x")
    if how == "regenerated":
        ai_sdk(site.ada, id, line, trigger="regenerate-message").raise_for_status()
    elif how == "rewound":
        post(site.ada, id, "rewind").raise_for_status()
    else:
        item = site.ada.settled(id)["items"][0]["id"]
        post(site.ada, id, "messages", replaces=item).raise_for_status()
        site.ada.settled(id)
    for _ in range(2):
        ai_sdk(site.ada, id, line).raise_for_status()
    assert texts(site.ada.settled(id)["items"])[-2:] == ["pin ***", "You said pin ***"]
    with RemoteConversation(id=id, store=site.store) as chat:
        assert "9876x" not in repr(chat.events())


def test_an_edit_takes_the_place_of_the_messages_that_are_queued_behind_it(site, id):
    asking = "1", 'call refund {"order": 7}'
    ai_sdk(site.ada, id, asking).raise_for_status()
    for key in "2", "3":
        site.ada.say(id, "are you there?", key).raise_for_status()
    assert "You said" not in ai_sdk(site.ada, id, asking, ("2", "hello?")).text
    waiting = site.ada.settled(id, "awaiting_approval")
    assert texts(waiting["queued"]) == ["hello?"]

    assert "never" in ai_sdk(site.ada, id, ("1", "never mind")).text
    seen = site.ada.settled(id, "idle")
    assert (texts(seen["items"]), seen["queued"]) == (["never mind", "You said never mind"], [])
    site.ada.say(id, "its key is free", "2").raise_for_status()
    assert texts(site.ada.settled(id, "idle")["items"])[-1] == "You said its key is free"
    with RemoteConversation(id=id, store=site.store) as chat:
        assert_promises(chat.events())
    assert not site.shop.refunds


def test_ag_ui_edits_a_running_turn_with_a_message_behind_it(site, id):
    site.ada.say(id, "slow", "1").raise_for_status()
    with site.ada.events(f"/conversations/{id}/stream") as events:
        next(data for name, _, data in events if name == "delta" and data["text"])
    site.ada.say(id, "hurry", "2").raise_for_status()
    edit = {"id": "1", "role": "user", "content": "quick"}
    run = site.ada.post("/ag-ui", json={"threadId": id, "runId": "r", "messages": [edit]})
    assert "RUN_FINISHED" in run.text and "hurry" not in run.text
    assert texts(site.ada.settled(id)["items"]) == ["quick", "You said quick"]


def test_an_edit_drops_no_notice_of_the_applications(site, id):
    ai_sdk(site.ada, id, ("1", 'call refund {"order": 7}')).raise_for_status()
    with RemoteConversation(id=id, store=site.store) as chat:
        chat.submit("The parcel is back.", notice=True).unwrap()
    assert ai_sdk(site.ada, id, ("1", "never mind")).status_code == 409
    assert site.ada.settled(id)["status"] == "awaiting_approval"


def test_a_message_that_was_rewound_is_answered_anew_if_a_post_ends_with_it(site, id):
    for lines in [("1", "hello")], [("1", "hello")], [("1", "hello"), ("2", "bye")]:
        ai_sdk(site.ada, id, *lines).raise_for_status()
        assert texts(site.ada.settled(id)["items"]) == [lines[-1][1], f"You said {lines[-1][1]}"]
        post(site.ada, id, "rewind").raise_for_status()


def test_a_message_that_was_blocked_can_be_mended_under_its_id(site, id):
    assert ai_sdk(site.ada, id, ("1", "forbidden")).status_code == 422
    ai_sdk(site.ada, id, ("1", "fine")).raise_for_status()
    assert texts(site.ada.settled(id)["items"]) == ["fine", "You said fine"]


def test_a_blocked_message_is_not_in_the_way_of_an_edit(site, id):
    for text in "helo", "hello":
        ai_sdk(site.ada, id, ("1", "forbidden"), ("2", text)).raise_for_status()
    assert texts(site.ada.settled(id)["items"]) == ["hello", "You said hello"]


def test_a_verdict_or_a_result_that_was_refused_refuses_no_later_post(site, id):
    def posting(part, *later):
        reply = {"id": "a", "role": "assistant", "parts": [{"type": "tool-x", **part}]}
        lines = [
            {"id": it, "role": "user", "parts": [{"type": "text", "text": it}]} for it in later
        ]
        return site.bob.post("/ai-sdk", json={"id": id, "messages": [reply, *lines]})

    call_id = last_call(site.bob.ask(id, 'call refund {"order": 7}'))["call_id"]
    post(site.bob, id, "cancel")
    late = {"toolCallId": call_id, "state": "approval-responded"}
    late["approval"] = {"id": call_id, "approved": True}
    assert [posting(late).status_code, posting(late, "hi").status_code] == [400, 200]
    ai_sdk(site.bob, id, ("2", "call locate {}"), tools={"locate": {}}).raise_for_status()
    call_id = last_call(site.bob.settled(id))["call_id"]
    huge = {"toolCallId": call_id, "state": "output-available", "output": "x" * 1_000_001}
    assert [posting(huge).status_code, posting(huge, "bye").status_code] == [413, 200]
    assert (texts(site.bob.settled(id)["items"])[-1], site.shop.refunds) == ("You said bye", [])


def test_a_burst_gets_one_answer():
    thinking = threading.Event()

    class Slow(ScriptedModel):
        async def respond(self, request, on_delta):
            if len(request.messages) == 1:
                thinking.set()
                await asyncio.Event().wait()
            return await super().respond(request, on_delta)

    agent = Agent(Slow(["Refunding 50."]), name="shop")
    app = create_app(agent, store=None, authenticate=authenticate)
    with serving(app) as url, User(url, "ada") as ada:
        ada.say("c", "Refund 500")
        assert thinking.wait(30)
        assert texts(ada.ask("c", "sorry, 50")["items"]) == [
            "Refund 500",
            "sorry, 50",
            "Refunding 50.",
        ]


def test_a_workflow_is_checked_signalled_and_resumed():
    app = create_app(returns(), store=None, authenticate=authenticate)
    with serving(app) as url, User(url, "ada") as ada, User(url, "manager") as manager:
        assert ada.say("r", "seven").status_code == 400
        seen = ada.ask("r", "7")
        assert (seen["workflow"], seen["waits"][0]["for"], seen["waits"][0]["name"]) == (
            True,
            "signal",
            "warehouse",
        )
        assert post(ada, "r", "signals/warehouse", value="fine").status_code == 403
        for _ in range(2):
            post(manager, "r", "signals/warehouse", value="dented", key="k").raise_for_status()
        assert ada.settled("r", "failed")["items"][-1]["kind"] == "program_error"
        post(ada, "r", "resume").raise_for_status()
        items = ada.settled("r", "idle")["items"]
        assert [it["type"] for it in items] == ["message", "call", "call", "message"]
        assert items[-1]["text"] == "Order 7 came dented"
        assert post(ada, "r", "rewind").status_code == 400


def test_a_chat_response_ends_with_a_programs_failure_and_a_repeated_post_retries_it():
    app = create_app(returns(), store=None, authenticate=authenticate)
    with serving(app) as url, User(url, "ada") as ada, User(url, "manager") as manager:
        assert '"status":"waiting"' in ai_sdk(ada, "r", ("1", "7")).text
        post(manager, "r", "signals/warehouse", value="whole").raise_for_status()
        ada.settled("r", "failed")
        assert "could not be finished" in ada.get("/ai-sdk/r/stream").text
        assert "Order 7 came whole" in ai_sdk(ada, "r", ("1", "7")).text


def test_a_watcher_is_told_of_a_programs_failure():
    told = []
    with Conversation(returns(), on_progress=told.append) as run:
        run.signal("warehouse").unwrap()
        assert run.send_message("7").failure().kind == "program_error"
    assert [it.metadata["kind"] for it in told if it.type == "error"] == ["program_error"]
