"""The fold from a log to a chat's items, with no server."""

import pytest

from support.web import Shop, texts
from turnfold import Agent, Conversation, Image, tool
from turnfold.core.machine.transitions import Impossible
from turnfold.core.values import events as e
from turnfold.core.views.chat.access import Access
from turnfold.core.views.chat.transcript import Transcript, step
from turnfold.core.views.chat.updates import Run, in_protocol, update
from turnfold.testing import ScriptedModel, call

OWNER, REVIEWER = Access(is_owner=True), Access(is_reviewer=True, may_decide=True)


def transcripts(chat):
    """After each event."""
    found = [Transcript()]
    for event in chat.events():
        found.append(step(found[-1], event))
    return found[1:]


def applied(items, data):
    kept = ({} if data["reset"] else items) | {item["id"]: item for item in data["items"]}
    return {id: item for id, item in kept.items() if id not in data["removed"]}


@pytest.fixture(scope="module")
def busy():
    """A conversation in which a bit of everything has happened."""
    complaints = iter(["Say it again."])
    agent = Shop().agent(validate_output=lambda output, context: next(complaints, None))
    with Conversation(agent) as chat:
        chat.send_message(["hello", Image(b"\x89PNG\r\n\x1a\n")]).unwrap()
        chat.add_message("assistant", "A person here.", author="Grace").unwrap()
        reply = chat.send_message('call refund {"order": 1} & call credit_check {}').unwrap()
        chat.submit("hurry", when="next_step").unwrap()
        chat.submit("later").unwrap()
        chat.resolve(reply.deferred[0].id, 700).unwrap()
        chat.deny(reply.pending[0].id, "no").unwrap()
        chat.approve(chat.send_message('call clerk {"task": "go"}').unwrap().pending[0].id).unwrap()
        chat.approve(chat.send_message('call ship {"order": 1}').unwrap().pending[0].id).unwrap()
        chat.send_message('call refund {"order": 2} & call credit_check {} & call explode {}')
        chat.cancel().unwrap()
        chat.compact().unwrap()
        chat.import_conversation(chat.export_conversation()).unwrap()
        chat.send_message("bye").unwrap()
        return transcripts(chat)


@pytest.mark.parametrize("access", [OWNER, REVIEWER])
def test_a_reader_at_any_position_is_brought_up_to_any_later_one(busy, access):
    whole = [applied({}, update(each, access)) for each in busy]
    for start, items in enumerate(whole):
        for end in range(start, len(busy), 7):
            caught_up = applied(items, update(busy[end], access, after=start + 1))
            assert list(caught_up.items()) == list(whole[end].items())


def test_what_became_of_each_call(busy):
    before_import = busy[busy[-1].state.setup.restarted_seq - 2]
    items = update(before_import, REVIEWER)["items"]
    assert [(it["name"], it["status"]) for it in items if it["type"] == "call"] == [
        *(("refund", "denied"), ("credit_check", "done")),
        *(("clerk", "done"), ("stock", "done"), ("refund", "done"), ("ship", "done")),
        *(("refund", "not_run"), ("credit_check", "unknown"), ("explode", "failed")),
    ]
    assert "You said hello" not in texts(items)  # it was sent back
    assert texts(items)[:3] == ["hello", "Noted.", "A person here."]
    assert texts(items)[5:9] == ["hurry", "You said hurry", "later", "You said later"]


def test_a_protocol_shows_no_notice_error_or_subagents_step_even_to_a_reviewer(busy):
    items = busy[busy[-1].state.setup.restarted_seq - 2].items
    hidden = [item for item in items if in_protocol(item, REVIEWER) is None]
    assert [type(item).__name__ for item in hidden] == ["CallItem", "MessageItem", "ErrorItem"]


def test_an_import_replaces_the_items(busy):
    data = update(busy[-1], OWNER, after=5)
    assert (data["reset"], texts(data["items"])[-2:]) == (True, ["bye", "You said bye"])
    assert "Say it again." not in repr(update(busy[-1], REVIEWER))


def test_a_run_follows_a_background_call_into_the_turn_of_its_notice():
    with Conversation(Shop().agent()) as chat:
        id = chat.send_message('call ship {"order": 1}').unwrap().pending[0].id
        chat.send_message("meanwhile").unwrap()
        chat.approve(id).unwrap()
        state = transcripts(chat)[-1].state
    assert (Run(calls=(id,)).turns(state), Run(calls=(id,)).outcome(state).content) == (
        {1, 3},
        "Noted.",
    )


def test_a_blank_answer_that_is_sent_back_discards_no_other():
    complaints = iter(["Say something.", None, "Say something.", None])
    model = ScriptedModel([" ", "One", " ", "Two"])
    with Conversation(
        Agent(model, max_retries=0, validate_output=lambda *_: next(complaints))
    ) as chat:
        chat.send_message("a").unwrap()
        chat.send_message("b").unwrap()
        assert texts(update(transcripts(chat)[-1], OWNER)["items"]) == ["a", "One", "b", "Two"]


def test_a_final_tools_result_is_the_answer():

    agent = Agent(
        ScriptedModel([call("done")]), tools=[tool(lambda: "42", name="done", final=True)]
    )
    with Conversation(agent) as chat:
        chat.send_message("a").unwrap()
        assert texts(update(transcripts(chat)[-1], OWNER)["items"]) == ["a", "42"]


def test_an_owner_who_approves_a_subagents_call_sees_it_without_its_result(busy):
    before_import = busy[busy[-1].state.setup.restarted_seq - 2]
    items = update(before_import, Access(is_owner=True, may_decide=True))["items"]
    assert [(it["name"], it["result"]) for it in items if it.get("subagent")] == [("refund", "")]


def test_an_event_that_cannot_happen_is_refused():
    assert isinstance(step(Transcript(), e.ToolStarted("nothing")), Impossible)
