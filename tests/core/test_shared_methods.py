"""Events, commands and the parts of the state share one comparison, hash and repr."""

from turnfold.core import AwaitTools, AwaitUser, CallModel, Paused, Resumed, State, Stop


def test_values_are_equal_by_their_class_and_their_fields():
    assert Stop("paused") == Stop("paused") != Stop("ended")
    assert AwaitUser() != AwaitTools()
    assert State() == State() != State(paused=True)


def test_equal_values_are_one_member_of_a_set():
    assert len({Stop("paused"), Stop("paused"), Stop("ended"), State(), State()}) == 3


def test_a_command_shows_its_fields():
    assert repr(CallModel(1)) == "CallModel(model=1, delay_ms=0)"


def test_equal_events_are_one_member_of_a_set():
    assert len({Paused(seq=1), Paused(seq=1), Paused(seq=2), Resumed(seq=1)}) == 3
