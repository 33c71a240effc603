"""What counts as said."""

from functools import reduce

from support.polling import wait_until
from turnfold import Agent, Conversation, tool
from turnfold.core import Config, ModelSpec, replay
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message, Text, user_message
from turnfold.core.views import said
from turnfold.core.views.chat.access import Access
from turnfold.core.views.chat.transcript import Transcript, step
from turnfold.core.views.chat.updates import update
from turnfold.testing import ScriptedModel, call

GUARDED = Config(models=(ModelSpec("m"),), guards=("input",))


def lines(events):
    return [(it.speaker, it.text) for it in said.dialogue(events).unwrap()]


def test_everyone_is_quoted_under_their_own_name():
    tools = [
        tool(lambda: "shipped", name="ship", background=True),
        tool(lambda: "42", name="finish", final=True),
    ]
    steps = iter([call("finish"), ["On it.", call("ship")]])
    model = ScriptedModel(lambda it: "Noted." if it.messages[-1].source else next(steps, "Soon."))
    with Conversation(Agent(model, name="shop", tools=tools)) as chat:
        chat.send_message("a").unwrap()
        chat.add_message("assistant", "A person here.", author="Grace").unwrap()
        chat.send_message("b").unwrap()
        wait_until(lambda: ("assistant", "Noted.") in lines(chat.events()))
        found = lines(chat.events())
    assert found[:5] == [
        *(("user", "a"), ("assistant", "42"), ("assistant", "A person here.")),
        *(("user", "b"), ("assistant", "On it.")),
    ]
    assert [who for who, text in found if "shipped" in text] == ["notice"]


def test_what_guards_keep_out_was_never_said():
    log = [e.Opened(), e.Configured(GUARDED)]
    log += [e.InputQueued(user_message("card 4111")), e.InputQueued(user_message("pin 1234"))]
    assert said.queued(replay(log).unwrap()) == []
    log += [
        e.InputGuarded(e.Guarded("blocked", "no cards"), 3),
        e.InputGuarded(e.Guarded("replaced"), 4, user_message("pin [hidden]")),
    ]
    assert [it.text for it in said.queued(replay(log).unwrap())] == ["pin [hidden]"]
    assert lines([*log, e.TurnStarted()]) == [("user", "pin [hidden]")]


def test_nothing_is_shown_as_queued_before_the_agents_guards_are_known():
    assert said.queued(replay([e.Opened(), e.InputQueued(user_message("4111"))]).unwrap()) == []


def test_an_answer_that_was_sent_back_and_all_before_an_import_are_unsaid():
    complaints = iter(["Again."])
    agent = Agent(
        ScriptedModel(["Wrong", "Right"]),
        name="shop",
        validate_output=lambda *_: next(complaints, None),
    )
    with Conversation(agent) as chat:
        chat.send_message("a").unwrap()
        assert lines(chat.events()) == [("user", "a"), ("assistant", "Right")]
        chat.import_conversation(chat.export_conversation()).unwrap()
        events = chat.events()
    assert lines(events) == [("user", "a"), ("assistant", "Right")]
    takers = [
        it.type for at, it in enumerate(events) if said.takes_back(replay(events[:at]).unwrap(), it)
    ]
    assert takers == ["nudged", "imported"]
    assert "rejected" in str(said.dialogue([e.ToolStarted("nothing")]).failure())


def answer(text):
    return Message("assistant", (Text(text),))


def chat_of(events):
    """The chat's own fold must agree."""
    items = update(reduce(step, events, Transcript()), Access(is_owner=True))["items"]
    assert [(it["role"], it["text"]) for it in items] == lines(events)
    return [(it["text"], it["author"]) for it in items]


def test_what_is_added_or_imported_is_said_once_the_guards_have_seen_it():
    log = [e.Opened(), e.Imported((user_message("4111"), user_message("pin 1"), answer("Hi")))]
    log += [e.MessageAdded(user_message("pin 2"), "Grace")]
    assert chat_of(log) == chat_of([*log, e.Configured(GUARDED)]) == []
    unguarded = [*log, e.Configured(Config(models=GUARDED.models))]
    assert [text for text, _ in chat_of(unguarded)] == ["4111", "pin 1", "Hi", "pin 2"]
    assert chat_of([*unguarded, e.Configured(GUARDED)]) == []
    verdicts = [
        e.Configured(GUARDED),
        e.InputGuarded(e.Guarded("blocked"), 2, index=0),
        e.InputGuarded(e.Guarded("replaced"), 2, user_message("pin"), index=1),
        e.InputGuarded(e.Guarded(), 2, index=2),
        e.InputGuarded(e.Guarded("replaced"), 3, user_message("pin too")),
    ]
    for start in log, unguarded:
        assert chat_of([*start, *verdicts]) == [("pin", None), ("Hi", None), ("pin too", "Grace")]


def test_a_message_that_is_added_during_a_turn_waits_for_the_guards_too():
    log = [e.Opened(), e.Configured(GUARDED), e.InputQueued(user_message("a")), e.TurnStarted()]
    log += [e.MessageAdded(user_message("4111")), e.ModelReplied(answer("b")), e.TurnEnded(1)]
    assert lines(log) == [("user", "a"), ("assistant", "b")]
    assert chat_of([*log, e.InputGuarded(e.Guarded("blocked"), 5)]) == chat_of(log)
    # Older releases had the client ask the guards, so the next turn began without a verdict.
    log += [e.InputQueued(user_message("c")), e.TurnStarted()]
    assert [text for text, _ in chat_of(log)] == ["a", "b", "4111", "c"]
