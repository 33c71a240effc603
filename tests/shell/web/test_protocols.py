"""The chat protocols' frames, where the official clients would hide a difference."""

from support.recordings import PNG
from support.web import last_call, parse_events, texts
from turnfold import RemoteConversation


def user(id, text):
    return {"id": id, "role": "user", "content": text, "parts": [{"type": "text", "text": text}]}


def frames(response):
    return [data for _, _, data in parse_events(response.raise_for_status().iter_lines())]


def ag_ui(client, id, *messages, **fields):
    body = {"threadId": id, "runId": "r", "messages": messages, **fields}
    return frames(client.post("/ag-ui", json=body))


def test_a_turn_is_told_as_events_even_if_it_is_over_already(site, id):
    for _ in range(2):
        events = ag_ui(site.ada, id, user("m", 'call stock {"item": "tea"}'))
        text = ["TEXT_MESSAGE_START", "TEXT_MESSAGE_END"]
        assert [it["type"] for it in events if it["type"] != "TEXT_MESSAGE_CONTENT"] == [
            *("RUN_STARTED", *text),
            *("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END", "TOOL_CALL_RESULT"),
            *(*text, "RUN_FINISHED"),
        ]
    assert len(texts(site.ada.settled(id)["items"])) == 3


def test_a_snapshot_brings_what_came_another_way_and_it_is_not_sent_again(site, id):
    site.ada.ask(id, "from a page")
    with RemoteConversation(id=id, store=site.store, guards=site.shop.agent().guards) as chat:
        chat.add_message("assistant", "A person here.").unwrap()
        chat.add_message("user", "by telephone").unwrap()
    site.ada.settled(id)  # the agent's own guards see it first
    [snapshot] = [it["messages"] for it in ag_ui(site.ada, id) if "messages" in it]
    said = ["from a page", "You said from a page", "A person here.", "by telephone"]
    assert [message["content"] for message in snapshot] == said
    assert all("messages" not in it for it in ag_ui(site.ada, id, *snapshot, user("m", "hi")))
    assert texts(site.ada.settled(id)["items"]) == [*said, "hi", "You said hi"]


def test_a_snapshot_has_the_attachments(site, id):
    site.ada.ask(id, [{"type": "image", "data": PNG, "media_type": "image/png"}])
    [snapshot] = [it["messages"] for it in ag_ui(site.ada, id) if "messages" in it]
    assert snapshot[0]["content"][0]["source"]["value"] == PNG


def test_a_second_tab_is_told_only_its_own_answer(site, id):
    site.ada.say(id, "slow")
    with site.ada.events(f"/ai-sdk/{id}/stream") as first:
        next(data for _, _, data in first if data["type"] == "text-delta")
        body = {"id": id, "messages": [user("m", "mine")]}
        with site.ada.stream("POST", "/ai-sdk", json=body) as response:
            site.shop.gate.set()
            second = frames(response)
        assert "".join(data.get("delta", "") for _, _, data in first) == " three"
    assert "".join(chunk.get("delta", "") for chunk in second) == "You said mine"
    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert site.ada.get(f"/ai-sdk/{id}/stream").status_code == 204


def test_an_approved_background_call_is_followed_to_its_answer(site, id):
    [interrupt] = ag_ui(site.bob, id, user("m", 'call ship {"order": 1}'))[-1]["outcome"][
        "interrupts"
    ]
    resume = {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}
    events = ag_ui(site.bob, id, resume=[resume])
    assert [it["content"] for it in events if it["type"] == "TOOL_CALL_RESULT"] == ["shipped"]
    assert "".join(it.get("delta", "") for it in events).endswith("Noted.")


def test_a_call_that_the_client_passes_over_does_not_hold_up_its_next_message(site, id):
    body = {"id": id, "messages": [user("1", "call locate {}")], "tools": {"locate": {}}}
    [call_id] = [
        it["toolCallId"] for it in frames(site.ada.post("/ai-sdk", json=body)) if "input" in it
    ]
    part = {"type": "tool-locate", "toolCallId": call_id, "state": "input-available"}
    body["messages"] += [{"id": "a", "role": "assistant", "parts": [part]}, user("2", "never mind")]
    chunks = frames(site.ada.post("/ai-sdk", json=body))
    assert "".join(chunk.get("delta", "") for chunk in chunks) == "You said never mind"
    assert last_call(site.ada.settled(id))["status"] == "failed"
