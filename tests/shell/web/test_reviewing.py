"""What a reviewer needs: to find a conversation, see its files, decide in order, and take over."""

import base64
from datetime import UTC, datetime, timedelta

from support.recordings import PNG
from support.web import last_call, texts
from turnfold import RemoteConversation


def post(user, id, route, **body):
    return user.post(f"/conversations/{id}/{route}", json=body)


def file(data, media_type, name):
    encoded = base64.b64encode(data).decode()
    return {"type": "document", "data": encoded, "media_type": media_type, "name": name}


def test_a_search_keeps_to_the_callers_reach(site, id):
    for user, suffix in (site.ada, "a"), (site.bob, "b"):
        user.ask(f"{id}-{suffix}", "hello")
        user.ask(f"{id}-{suffix}", f"Müller {id}")

    def found(user, words):
        rows = user.get("/conversations", params={"q": words}).json()["conversations"]
        return sorted((row["id"][-1], row["title"]) for row in rows)

    assert found(site.manager, f'muller "{id}*') == [("a", "hello"), ("b", "hello")]
    assert found(site.ada, id) == [("a", "hello")]
    assert found(site.rival, id) == found(site.admin, f"{id} absent") == []


def test_an_attachment_is_given_to_readers_and_never_as_something_that_runs(site, id):
    script = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    kinds = ["image/svg+xml", "text/html", "text/javascript"]
    files = [file(script + it.encode(), it, 'a"é.html') for it in kinds]
    seen = site.ada.ask(id, [file(base64.b64decode(PNG), "text/html", "a.png"), *files])
    picture, *others = [
        f"/conversations/{id}/attachments/{it['digest']}" for it in seen["items"][0]["attachments"]
    ]
    answer = site.manager.get(picture)
    assert (answer.headers["content-type"], answer.content) == ("image/png", base64.b64decode(PNG))
    for answer in map(site.ada.get, others):
        assert answer.content.startswith(script)
        assert answer.headers["content-type"] == "application/octet-stream"
        assert (
            answer.headers["content-disposition"] == "attachment; filename*=UTF-8''a%22%C3%A9.html"
        )
        assert "sandbox" in answer.headers["content-security-policy"]
    site.bob.ask(f"{id}-bob", "hello")
    assert site.bob.get(picture).status_code == 404
    assert site.bob.get(picture.replace(id, f"{id}-bob")).status_code == 404


def test_the_oldest_approvals_come_first(site, id):
    for number in range(3):
        site.ada.ask(f"{id}-{number}", 'call refund {"order": 1}')
    ids, query = [], {"limit": 2}
    while query.get("before", "") is not None:
        page = site.manager.get("/approvals", params=query).json()
        ids += [it["conversation_id"] for it in page["approvals"]]
        query["before"] = page["next"]
    assert [it[-1] for it in ids if id in it] == ["0", "1", "2"]


def test_an_approval_is_refused_if_the_customer_has_said_more_than_was_seen(site, id):
    asked = site.ada.ask(id, 'call refund {"order": 7, "amount": 500}')
    call_id, seen = last_call(asked)["call_id"], asked["items"][0]["id"]
    [correction] = site.ada.ask(id, "sorry, 50")["queued"]
    assert site.manager.act(id, call_id, "approve", seen=seen).status_code == 409
    edit = {"order": 7, "amount": 50}
    site.manager.act(id, call_id, "approve", seen=correction["id"], arguments=edit)
    call = last_call(site.ada.settled(id, "idle"))
    assert (call["proposed"]["amount"], call["arguments"], site.shop.refunds) == (
        500,
        edit,
        [(7, 50)],
    )


def test_a_reviewer_takes_a_chat_over_and_hands_it_back(site, id):
    site.ada.ask(id, "hello")
    assert post(site.ada, id, "pause").status_code == 403
    assert post(site.manager, id, "pause").status_code == 202
    assert site.ada.ask(id, "Refund order 7")["waits"] == [
        {"for": "resume", "name": None, "due_at": None}
    ]
    assert post(site.ada, id, "replies", content="Granted").status_code == 403
    for _ in range(2):
        assert post(site.manager, id, "replies", content="Refunded.", key="k").status_code == 202
    assert post(site.ada, id, "resume").status_code == 403
    assert post(site.manager, id, "resume").status_code == 202
    items = site.ada.ask(id, "thanks")["items"]
    assert texts(items)[2:] == ["Refund order 7", "Refunded.", "thanks", "You said thanks"]
    assert items[3]["author"] == "manager"


def test_an_update_says_what_is_waited_for(site, id):
    site.ada.ask(id, 'call clerk {"task": "go"} & call credit_check {}')
    with RemoteConversation(id=id, store=site.store) as chat:
        due = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
        chat.submit("Follow up.", at=due, notice=True).unwrap()

    def waits(user):
        return sorted(tuple(it.values()) for it in user.settled(id)["waits"])

    rest = [("result", "credit_check", None), ("timer", None, due.timestamp() * 1000)]
    assert waits(site.manager) == [("approval", "refund", None), *rest]
    assert waits(site.ada) == [("approval", None, None), *rest]
