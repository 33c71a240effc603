"""How many calls a model makes at once, when it holds them back, and when it stops listening."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.fake_provider import FakeProvider, Raw, Say
from support.raw_server import RawServer
from turnfold import Agent, AsyncConversation, Conversation, model
from turnfold.core.providers import ReplyReader, most_events


def test_calls_are_bounded_across_threads_event_loops_and_equal_models():
    running, peak = [], []

    def script(body):
        running.append(body)
        peak.append(len(running))
        time.sleep(0.05)
        running.pop()
        return "ok"

    def ask(agent):
        return asyncio.run(AsyncConversation(agent).send_message("Hi")).unwrap().content

    with FakeProvider(script) as provider, ThreadPoolExecutor(8) as threads:
        agents = [Agent(provider.model("openai", max_concurrency=2)) for _ in range(8)]
        assert list(threads.map(ask, agents)) == ["ok"] * 8
    assert max(peak) <= 2


def test_a_cancelled_call_gives_up_its_slot_or_its_place():
    async def main(provider):
        agent = Agent(provider.model("openai", max_concurrency=1))
        first, second, third = (AsyncConversation(agent) for _ in range(3))
        sends = [asyncio.create_task(first.send_message("1"))]
        await asyncio.to_thread(provider.wait_for, lambda: provider.requests)
        sends += [asyncio.create_task(chat.send_message("2")) for chat in (second, third)]
        await asyncio.sleep(0.1)
        assert len(provider.requests) == 1
        await second.cancel()
        await first.cancel()
        return (await asyncio.gather(*sends))[-1].unwrap().content

    with FakeProvider([Say("never", gate=threading.Event()), "ok"]) as provider:
        assert asyncio.run(main(provider)) == "ok"


@pytest.mark.parametrize("limit", [0, -1, 1.5, True, "2"])
def test_a_bad_bound_raises(limit):
    with pytest.raises(ValueError, match="max_concurrency"):
        model("openai:m", max_concurrency=limit)


def test_a_retry_after_holds_back_that_models_other_calls():
    arrived = []

    def script(body):
        arrived.append(time.monotonic())
        return "ok" if arrived[1:] else Raw(429, {}, {"retry-after-ms": "400"})

    with FakeProvider(script) as provider:
        one, other = (Agent(provider.model("openai"), max_retries=0) for _ in range(2))
        assert Conversation(one).send_message("Hi").failure().kind == "model_error"
        assert Conversation(other).send_message("Hi").unwrap().content == "ok"
    assert arrived[1] - arrived[0] >= 0.4


def test_a_fallback_answers_at_once_while_the_first_model_rests():
    def script(body):
        return Raw(429, {}, {"retry-after": "3600"}) if body["model"] == "first" else "ok"

    with FakeProvider(script) as provider:
        agent = Agent([provider.model("openai", name=name) for name in ("first", "second")])
        assert [Conversation(agent).send_message("Hi").unwrap().content for _ in "12"] == ["ok"] * 2
    assert [body["model"] for body in provider.requests] == ["first", "second", "second"]


PIECE = b'data: {"type":"response.output_text.delta","delta":"a"}\n\n'


def test_a_stream_ends_at_a_number_of_events_that_a_setting_can_raise():
    reader = ReplyReader("openai-responses", "", 100)
    assert len(reader.feed(PIECE * 500)) == 100 and reader.finished
    assert "more than 100 events" in reader.result().failure().problem.message
    assert most_events(model("deepseek:m", settings={"max_tokens": 384_000}).spec) > 384_000


def test_a_very_long_reply_is_shown_whole_in_fewer_pieces():
    reader = ReplyReader("openai-responses", "")
    deltas = reader.feed(PIECE * 12_005 + b'data: {"type":"response.done","response":{}}\n\n')
    assert "".join(delta.text for delta in deltas) == "a" * 12_005 and len(deltas) < 10_200


@pytest.mark.slow
def test_endless_deltas_are_refused():
    def serve(peer):
        peer.request()
        peer.send(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")
        while True:
            peer.send(PIECE * 1000)

    with RawServer(serve) as server:
        chat = Conversation(Agent(model("openai-responses:m", base_url=server.url, stream=True)))
        failure = chat.send_message("Hi").failure()
    assert (failure.kind, server.connections) == ("invalid_response", 1)
    assert "250,000 events" in failure.message
