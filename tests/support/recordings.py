"""Logs recorded from real conversations, for the tests of replay and of the inspector."""

from pathlib import Path

from turnfold import Agent, Conversation, Image
from turnfold.core import ModelFailed, ModelReplied
from turnfold.testing import ScriptedModel, call

from .agents import add
from .fake_provider import Call, FakeProvider, Raw, Say

GOLDEN = Path(__file__).parent.parent / "golden"
PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def seqs_of(events, *types):
    return [event.seq for event in events if isinstance(event, types)]


def model_calls(events):
    return seqs_of(events, ModelReplied, ModelFailed)


def eventful(dialect, fallback, store):
    """The events of a conversation in which much changes, and the bodies that its provider got."""
    busy = Raw(429, {"error": {"message": "slow down"}}, {"retry-after": "0"})

    def meddle():
        with Conversation(agent, id="eventful", store=store) as other:
            other.update_state("user.name", "Zoë").unwrap()
            other.set_history_mode("last-n", 3).unwrap()
        return Call("add", {"a": 3, "b": 4})

    script = iter(
        [
            busy,
            Say(calls=[Call("add", {"a": 1, "b": 2}), Call("add", {"a": 2})], thinking="Add."),
            "It is 3 \N{GRINNING FACE}",
            *[busy, busy, "The fallback speaks."],
            *[meddle, "It is 7."],
            *["Streamed.", "Alone.", "All of it.", "A summary.", "After it."],
        ]
    )

    def answer(_):
        step = next(script)
        return step() if step is meddle else step

    with FakeProvider(answer) as provider:
        models = [provider.model(dialect), provider.model(fallback)]
        agent = Agent(models, instructions="Add up.", tools=[add], max_retries=1)
        with Conversation(agent, id="eventful", store=store) as chat:
            chat.send_message(["1 + 2, s'il vous plaît\u2028", Image(PNG)]).unwrap()
            chat.send_message("Anyone there?").unwrap()
            chat.send_message("3 + 4?").unwrap()
            list(chat.stream_message("Stream."))[-1].unwrap()
            chat.set_history_mode("none").unwrap()
            chat.send_message("Forget.").unwrap()
            chat.set_history_mode("full").unwrap()
            chat.send_message("Remember.").unwrap()
            assert chat.compact().unwrap()
            del provider.bodies[-1]  # a summary is asked for in a log of its own
            chat.send_message("And now?").unwrap()
            return chat.events(), provider.bodies


def long_log(turns, spec=None, between=lambda chat, turn: None, **options):
    """Eight events a turn, and `between`'s. `spec` says which model the log takes this one for."""
    model = ScriptedModel(
        step for turn in range(turns) for step in (call("add", a=turn, b=1), f"It is {turn + 1}.")
    )
    model.spec = spec or model.spec
    with Conversation(Agent(model, instructions="Add up. " * 50, tools=[add]), **options) as chat:
        for turn in range(turns):
            chat.send_message(f"What is {turn} + 1?").unwrap()
            between(chat, turn)
        return chat.events()
