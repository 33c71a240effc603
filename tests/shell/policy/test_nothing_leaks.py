"""A card number that a guard replaces is in no file, index, trace, stream, request or log line."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from support.agents import user
from support.fake_provider import ALL_DIALECTS, Call, FakeProvider, Say
from turnfold import (
    Agent,
    AsyncConversation,
    AsyncRemoteConversation,
    Block,
    Conversation,
    Deferred,
    Delta,
    Guard,
    Image,
    Replace,
    ToolContext,
    Worker,
    memory_tools,
    run_loop,
    tool,
)
from turnfold.testing import ScriptedModel, assert_replays, call

CARD = "4111111111111111"


def hide(text, context):
    return Replace(text.replace(CARD, "[card]"))


HIDE = Guard(input=hide, result=hide, output=hide)


def look_up(context: ToolContext) -> str:
    context.progress(f"reading {CARD}")
    return f"on file: {CARD}"


def charge() -> str:
    try:
        raise KeyError(CARD)
    except KeyError as error:
        raise ValueError("declined 4111111111111111") from error


def ask_bank() -> Deferred:
    return Deferred()


class Everywhere:
    def __init__(self, folder, spans, caplog):
        self.folder, self._spans, self._caplog, self.shown = folder, spans, caplog, []
        self.store = folder / "store.db"

    def open(self, agent, **options):
        watchers = dict.fromkeys(("on_delta", "on_progress", "on_message"), self.shown.append)
        return Conversation(agent, id="ada", store=self.store, **watchers, **options)

    def check(self, *others):
        places = {
            "files": b"".join(it.read_bytes() for it in self.folder.iterdir() if it.is_file()),
            "traces": "".join(span.to_json() for span in self._spans()),
            "logging": self._caplog.text,
            "streams": self.shown,
            "others": others,
        }
        assert [name for name, held in places.items() if CARD in repr(held)] == []
        assert b"[card]" in places["files"] and "[card]" in places["traces"]


@pytest.fixture
def everywhere(tmp_path, spans, caplog):
    return Everywhere(tmp_path, spans, caplog)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ALL_DIALECTS)
def test_in_a_message_a_result_an_exception_and_an_answer(everywhere, dialect, stream, caplog):
    script = [
        Say(f"Is it {CARD}?", calls=[Call("look_up"), Call("charge")], thinking=f"So {CARD}."),
        Say(f"It is {CARD}.", thinking=f"Say {CARD}."),
        Call("search_messages", {"query": "card"}),
        "Bye.",
    ]
    with FakeProvider(script) as provider:
        model = provider.model(dialect, stream=stream)
        agent = Agent(model, tools=[look_up, charge, memory_tools()], guards=[HIDE])
        with everywhere.open(agent) as chat:
            assert chat.send_message(f"My card is {CARD}").unwrap().content == "It is [card]."
            chat.send_message("Which card?").unwrap()
            everywhere.check(provider.bodies, chat.export_conversation())
            assert_replays(chat.events(), agent)
    sent = provider.bodies[1].decode()
    assert all(f"{it} [card]" in sent for it in ("My card is", "on file:", "declined", "Is it"))
    assert "the tool charge raised ValueError" in caplog.text and "in charge" in caplog.text
    deltas = [it for it in everywhere.shown if isinstance(it, Delta)]
    assert [it.text for it in deltas] == ["Is it [card]?", "It is [card].", "Bye."] * stream


def test_at_any_depth_of_subagents(everywhere):
    script = [[call("look_up"), call("charge")], f"Found {CARD}"]
    clerk = Agent(ScriptedModel(script), name="clerk", tools=[look_up, charge])
    chief = Agent(
        ScriptedModel([call("clerk", task="Go"), CARD]), name="chief", tools=[clerk.as_tool()]
    )
    desk = Agent(
        ScriptedModel([call("chief", task="Go"), "Done."]), tools=[chief.as_tool()], guards=[HIDE]
    )
    with everywhere.open(desk) as chat:
        chat.send_message(CARD).unwrap()
        assert_replays(chat.events(), desk)
    everywhere.check([it.model.requests for it in (clerk, chief, desk)])


def test_a_subagents_own_input_guard_sees_its_task():
    def judge(text, context):
        return Block("not for me") if "poem" in text else hide(text, context)

    clerk = Agent(ScriptedModel(["Noted."]), name="clerk", guards=[Guard(input=judge)])
    script = [call("clerk", task=f"Note {CARD}"), call("clerk", task="A poem"), "Done."]
    desk = Agent(ScriptedModel(script), tools=[clerk.as_tool(history=0)])
    with Conversation(desk) as chat:
        chat.send_message("Go").unwrap()
        assert_replays(chat.events(), desk)
    (request,) = clerk.model.requests
    assert request.messages[0].text.endswith("Note [card]")
    assert "not for me" in desk.model.requests[-1].messages[-1].content


def test_in_a_result_from_outside_or_from_the_background(everywhere):
    later = tool(look_up, background=True)
    script = [call("ask_bank"), call("look_up"), "Wait.", "Done."]
    agent = Agent(ScriptedModel(script), tools=[ask_bank, later], guards=[HIDE])
    with everywhere.open(agent) as chat:
        (waiting,) = chat.send_message("Go").unwrap().deferred
        chat.resolve(waiting.id, {"card": CARD}).unwrap()
        assert chat.resume().unwrap().content == "Done."
        chat.resolve(waiting.id, {"card": CARD}).unwrap()  # the same again is harmless
    everywhere.check(agent.model.requests)


def test_in_an_import_a_timer_a_notice_and_an_added_message(everywhere):
    with Conversation(
        Agent(ScriptedModel([call("note"), "@"]), tools=[tool(lambda: "@", name="note")])
    ) as old:
        old.send_message("@").unwrap()
        export = json.loads(json.dumps(old.export_conversation()).replace("@", CARD))
    assert repr(export).count(CARD) >= 3
    agent = Agent(ScriptedModel(["Yes."]), guards=[HIDE])
    with everywhere.open(agent) as chat:
        chat.import_conversation(export).unwrap()
        chat.add_message("assistant", CARD).unwrap()
        chat.submit(CARD, notice=True).unwrap()
        chat.submit(CARD, at=datetime.now(UTC) + timedelta(days=1)).unwrap()
        chat.send_message([CARD, Image(b"\x89PNG\r\n\x1a\n")]).unwrap()
        assert_replays(chat.events(), agent)
    everywhere.check(agent.model.requests)
    assert any(isinstance(it, Image) for it in agent.model.requests[0].messages[-1].parts)


def test_a_cut_hides_nothing_from_a_guard():
    long = tool(lambda: f"{'x' * 20}{CARD}{'x' * 500}", name="long")
    agent = Agent(
        ScriptedModel([call("long"), "ok"]), tools=[long], guards=[HIDE], max_result_chars=100
    )
    with Conversation(agent) as chat:
        chat.send_message("Go").unwrap()
        assert "41111" not in repr(chat.get_messages())


def test_in_run_loop():
    sent, events = [], []
    replies = iter(
        [
            [{"type": "tool_use", "id": "a", "name": "look_up", "input": {}}],
            [{"type": "text", "text": CARD}],
        ]
    )

    def callback(messages):
        sent.append(messages)
        return {"role": "assistant", "content": next(replies)}

    given = [{"role": "system", "content": "Be brief."}, user(CARD)]
    messages = run_loop(given, [look_up], callback, guards=[HIDE], on_event=events.append).unwrap()
    assert CARD not in repr([sent, events, messages]) and repr(messages).count("[card]") == 3
    assert sent[0][0] == given[0]


def test_blocked_text_is_not_stored_or_streamed(tmp_path):
    def stop(text, context):
        return Block("no cards") if CARD in text else None

    async def main():
        guard = Guard(input=stop, result=stop, output=stop)
        script = [call("look_up"), [f"It is {CARD}", call("charge")], "Sorry."]
        agent = Agent(ScriptedModel(script), tools=[look_up, charge], guards=[guard])
        async with AsyncConversation(agent, store=tmp_path / "store.db") as chat:
            shown = [[it async for it in chat.stream_message(text)] for text in (CARD, "Which?")]
            assert [(it[-1].failure().kind, it[-1].failure().message) for it in shown] == [
                ("blocked", "no cards")
            ] * 2
            assert (await chat.send_message("Well?")).unwrap().content == "Sorry."
            assert "blocked: no cards" in agent.model.requests[1].messages[-1].content
            assert CARD not in repr([shown, chat.events(), agent.model.requests])
            assert_replays(chat.events(), agent)

    asyncio.run(main())


@pytest.mark.parametrize("client_has_guards", [True, False])
def test_through_a_remote_client_and_its_watchers(everywhere, client_has_guards):
    agent = Agent(
        ScriptedModel([call("ask_bank"), f"It is {CARD}"]), tools=[ask_bank], guards=[HIDE]
    )

    async def main():
        options = {"id": "ada", "store": everywhere.store, "guards": [HIDE] * client_has_guards}
        async with (
            Worker(agent, store=everywhere.store),
            AsyncRemoteConversation(**options) as chat,
        ):

            async def watch():
                async for item in chat.watch():
                    everywhere.shown.append(item)
                    if getattr(item, "type", None) == "turn_ended":
                        return

            watching = asyncio.create_task(watch())
            (waiting,) = (await chat.send_message(CARD)).unwrap().deferred
            assert (await chat.resolve(waiting.id, CARD)).unwrap().content == "It is [card]"
            await watching
            if client_has_guards:
                everywhere.check()

    asyncio.run(main())
    assert CARD not in repr(agent.model.requests)
    assert (CARD in repr(everywhere.shown)) != client_has_guards  # the one stated exception
