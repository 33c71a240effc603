"""What a log gives to a search, read whole or a piece at a time."""

from attrs import evolve

from turnfold.core import Config, Message, ToolCall
from turnfold.core.values import events as e
from turnfold.core.values.messages import said
from turnfold.core.views.search import harvest, harvest_more

OPEN = e.Opened(), e.Configured(Config())


def log(*events):
    return [evolve(it, seq=seq, at=seq) for seq, it in enumerate(events, 1)]


def turn(number, question, *answers):
    replies = [e.ModelReplied(said("assistant", it)) for it in answers]
    steps = [replies[0], *(each for it in replies[1:] for each in (e.Nudged("Again"), it))]
    return e.InputQueued(said("user", question)), e.TurnStarted(), *steps, e.TurnEnded(number)


def texts(passages):
    return [each.text for each in passages]


def test_an_open_turn_is_searched_but_not_remembered():
    asking = e.ModelReplied(Message("tool_call", (ToolCall("c", "refund"),)))
    found = harvest(log(*OPEN, *turn(1, " one\ntwo", "1"), *turn(2, "three", "3")[:2], asking))
    assert texts(found.settled) == ["one\ntwo", "1"]
    assert texts(found.everything) == ["one\ntwo", "1", "three"]
    assert (found.title, found.tools) == ("one two", {"refund"})


def test_going_on_gives_only_what_is_new_unless_something_is_taken_back():
    start = (*OPEN, *turn(1, "one", "1"))
    rest = harvest(log(*start)).rest
    assert not rest.history.items

    def more(*events):
        return harvest_more(rest, log(*start, *events)[rest.seq :])

    assert texts(more(*turn(2, "two", "2")).settled) == ["two", "2"]
    for events, left in [
        ([e.Reset()], []),
        (turn(2, "two", "wrong", "2"), ["one", "1", "two", "2"]),
        ([e.TurnEnded(7), *turn(2, "after damage", "2")], ["one", "1"]),
    ]:
        assert more(*events) is None
        assert texts(harvest(log(*start, *events)).settled) == left


def test_a_message_that_waits_for_the_guards_is_found_once_they_have_passed_it():
    guarded = e.Opened(), e.Configured(Config(guards=("input",)))
    events = log(*guarded, e.MessageAdded(said("user", "added")), e.InputGuarded(e.Guarded(), 3))
    waiting = harvest(events[:3])
    assert waiting.everything == []
    assert texts(harvest_more(waiting.rest, events[waiting.rest.seq :]).settled) == ["added"]
