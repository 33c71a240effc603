"""Taking text out of a stored log, and out of all that was made from it."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support.stores import dump, file_bytes, until
from turnfold import (
    Agent,
    AsyncConversation,
    AsyncRemoteConversation,
    Block,
    Compaction,
    Conversation,
    Deferred,
    Document,
    Flow,
    Group,
    Guard,
    Replace,
    ToolContext,
    Worker,
    memory_tools,
    tool,
    workflow,
)
from turnfold.adapters import StoreError, open_store
from turnfold.adapters.stores import Snapshot
from turnfold.core import encode_event, replay
from turnfold.core.context.memory import Fact
from turnfold.testing import ScriptedModel, call

run = asyncio.run

CARD = "4111111111111111"
ANN = {"conversation_id": "other", "user_id": "ann"}


def hide(text):
    return text.replace(CARD, "[card]")


def charge(card: int, context: ToolContext) -> dict:
    """Charge a card."""
    return {"receipt": f"charged:\n{card}"}


@tool(needs_approval=True)
def refund(note: str) -> str:
    """Refund."""
    return "refunded"


def shop(*script, **options):
    tools = [charge, refund, *memory_tools()]
    return Agent(ScriptedModel(script), name="shop", tools=tools, **options)


def talk(store, id="a"):
    """The card is in a message, a file, arguments, a result, state, a fact, and every index."""
    agent = shop(
        call("charge", card=int(CARD)),
        call("remember_fact", text=f"Pays by {CARD}"),
        f"{CARD} it is.",
    )
    with Conversation(agent, id=id, user_id="ann", store=store) as chat:
        chat.update_state("card", CARD).unwrap()
        chat.update_metadata("card", int(CARD)).unwrap()
        file = Document(f"card\n{CARD}".encode(), "text/csv", name=f"{CARD}.csv")
        chat.send_message([f"Use {CARD} please", file], key="first").unwrap()
        return chat.events()


def lines(store, id="a"):
    return "\n".join(map(encode_event, run(store.read(id))))


def index(store):
    found = run(store.list_logs(text=CARD))
    passages = run(store.memory.search_messages(CARD, **ANN))
    return [log.id for log in found], len(passages), run(store.memory.recall(CARD, **ANN))


def test_the_text_is_gone_from_the_log_and_all_that_was_made_from_it(any_store):
    last = talk(any_store)[-1]
    snapshot = Snapshot("r", last.seq, last.id, CARD.encode())
    assert run(any_store.save_snapshot("a", snapshot, {"k": CARD}, base=0))
    assert index(any_store) == (["a"], 2, [Fact("entity", f"Pays by {CARD}")])

    count = run(any_store.redact("a", hide))

    events = run(any_store.read("a"))
    assert (events[-1].type, events[-1].texts, count) == ("redacted", 10, 10)
    assert CARD not in lines(any_store)
    assert index(any_store) == ([], 0, [])
    assert run(any_store.titles(["a"])) == {"a": "Use [card] please"}
    assert run(any_store.memory.recall("", **ANN)) == [Fact("entity", "Pays by [card]")]
    assert run(any_store.load_snapshot("a")) is None
    assert not run(any_store.save_snapshot("a", snapshot, {}, base=0))  # a slow writer's
    assert run(any_store.redact("a", hide)) == 0
    assert run(any_store.read("a")) == events

    agent = shop("Fine.")
    with Conversation(agent, id="a", store=any_store) as chat:
        assert chat.get_state() == {"card": "[card]"}
        assert chat.get_messages()[0].parts[1] == Document(
            b"card\n[card]", "text/csv", name="[card].csv"
        )
        assert chat.send_message("Again", key="second").unwrap().content == "Fine."
    assert CARD not in repr(agent.model.requests)


def test_no_row_and_no_file_keeps_it_and_other_logs_stay(store_location):
    with closing(open_store(store_location)) as store:
        talk(store)
        with Conversation(shop("Hi."), id="b", user_id="ann", store=store) as other:
            other.send_message("Hello").unwrap()
        index(store)
        file = Document(f"card\n{CARD}".encode(), "text/csv").data
        assert CARD in dump(store_location) and file in dump(store_location)
        run(store.redact("a", hide))
        assert run(store.read("b")) == list(other.events())
        assert CARD not in dump(store_location) and file not in dump(store_location)
        if not store_location.startswith("postgres"):
            assert CARD.encode() not in file_bytes(store_location)


@pytest.mark.parametrize("lazy", [False, True])
def test_an_open_conversation_takes_up_the_new_text(any_store, lazy):
    talk(any_store)
    agent = shop("One.", "Two.")
    with Conversation(agent, id="a", store=any_store, lazy=lazy) as chat:
        chat.send_message("Before").unwrap()
        run(any_store.redact("a", hide))
        chat.send_message("After").unwrap()
        assert CARD not in repr((chat.get_messages(), chat.events(), agent.model.requests[1]))


def test_a_summary_is_redacted(any_store):
    summaries = Compaction(keep_recent=1, model=ScriptedModel([f"Ann gave {CARD}."]))
    agent = shop("One.", "Two.", "Three.")
    with Conversation(agent, id="a", store=any_store, compaction=summaries) as chat:
        for text in ("Hello", "Hello again"):
            chat.send_message(text).unwrap()
        chat.compact().unwrap()
        assert run(any_store.redact("a", hide)) == 2
        chat.send_message("And?").unwrap()
    assert "Ann gave [card]." in repr(agent.model.requests[-1])


def test_open_work_is_never_changed_but_what_came_before_it_is(any_store):
    talk(any_store)
    with Conversation(
        shop(call("refund", note="urgent"), "Done."), id="a", store=any_store
    ) as chat:
        chat.send_message("Refund it").unwrap()
        chat.submit("Hurry").unwrap()
        before = lines(any_store)
        for word in ("urgent", "Refund it", "Hurry"):
            with pytest.raises(StoreError, match="open work") as raised:
                run(any_store.redact("a", lambda text, it=word: hide(text).replace(it, "x")))
            assert (raised.value.kind, lines(any_store)) == ("busy", before)
        assert run(any_store.redact("a", hide))
        assert [log.status for log in run(any_store.list_logs())] == ["awaiting_approval"]
        assert chat.approve(chat.pending_approvals()[0].id).unwrap().content == "Done."


def test_a_change_that_fails_changes_nothing(any_store):
    talk(any_store)
    before = lines(any_store)
    for change, error in [
        (lambda text: 1 / 0 if "it is" in text else "x", ZeroDivisionError),
        (lambda text: None, TypeError),
        ("4111", TypeError),
    ]:
        with pytest.raises(error):
            run(any_store.redact("a", change))
    assert lines(any_store) == before
    assert run(any_store.redact("unknown", hide)) == 0


def test_a_group_is_redacted(any_store):
    with Group("cards", id="g", store=any_store) as group:
        group.add_agent(Agent(ScriptedModel([f"{CARD}, yes.", "Bye."]), name="Ada"))
        group.add_message("Host", f"Is it {CARD}?").unwrap()
        group.converse("Ada", "Answer.").unwrap()
        assert run(any_store.redact("g", hide)) == 2
        group.converse("Ada", "Go on.").unwrap()
        assert [it.text for it in group.conversation_history][:2] == [
            "Is it [card]?",
            "[card], yes.",
        ]
    assert CARD not in lines(any_store, "g")


def test_redactions_beside_a_busy_worker_lose_nothing(store_location):
    async def scenario(store):
        agent = Agent(ScriptedModel(lambda request: "Noted."), name="shop")
        async with AsyncConversation(agent, id="a", store=store) as chat:
            for word in words:
                (await chat.send_message(f"secret-{word}")).unwrap()
        async with Worker(agent, store=store), AsyncRemoteConversation(id="a", store=store) as chat:

            async def send():
                for n in range(8):
                    assert (await chat.send_message(f"line {n}")).unwrap().content == "Noted."

            async def redact(word):
                with closing(open_store(store_location)) as other:
                    assert (
                        await other.redact("a", lambda it: it.replace(f"secret-{word}", word)) == 1
                    )

            await asyncio.gather(send(), *map(redact, words))
        return replay(await store.read("a")).unwrap().messages

    words = ["x", "y", "z"]
    with closing(open_store(store_location)) as store:
        said = [it.text for it in run(scenario(store)) if it.role == "user"]
    assert said == [*words, *(f"line {n}" for n in range(8))]


KILLED_AT = """
from turnfold.adapters.stores import tables
def killed(*arguments, real=tables.{step}):
    real(*arguments)
    os.kill(os.getpid(), 9)
tables.{step} = killed
"""


def test_a_redaction_that_is_killed_half_way_changes_nothing(store_location, store_process):
    with closing(open_store(store_location)) as store:
        talk(store)
        before = lines(store), index(store)
        body = KILLED_AT.format(step="rewrite") + "await store.redact('a', str.upper)"
        assert store_process(store_location, body).wait() == -9
        assert (lines(store), index(store)) == before
        assert run(store.redact("a", hide)) == 10


@pytest.mark.parametrize("verdict", [Block("no cards"), Replace("my card")], ids=repr)
@pytest.mark.parametrize("at", [None, datetime(2020, 1, 1, tzinfo=UTC)], ids=["sent", "timer"])
def test_what_a_workers_guard_keeps_out_is_overwritten(store_location, verdict, at):
    async def scenario(store):
        agent = shop(
            "Noted.", guards=[Guard(input=lambda text, _: verdict if CARD in text else None)]
        )

        async def has_a_verdict():
            return any(event.type == "input_guarded" for event in await store.read("a"))

        async with AsyncRemoteConversation(id="a", user_id="ann", store=store) as chat:
            file = Document(b"a scan", "text/plain")
            (await chat.submit([f"It is {CARD}", file], key="k", at=at)).unwrap()
            assert await store.list_logs(text=CARD) == []
            async with Worker(agent, store=store):
                await until(has_a_verdict)
                assert CARD not in dump(store_location)
                reply = await chat.send_message([f"It is {CARD}", file], key="k")
        if isinstance(verdict, Block):
            assert reply.failure().kind == "blocked"
        else:
            assert reply.unwrap().content == "Noted."

    with closing(open_store(store_location)) as store:
        run(scenario(store))
        assert index(store) == ([], 0, [])
        assert replay(run(store.read("a"))).unwrap().setup.redacted_seq == 0
    assert ("YSBzY2Fu" in dump(store_location)) == isinstance(verdict, Replace)
    if not store_location.startswith("postgres"):
        assert CARD.encode() not in Path(store_location).read_bytes()


def wait() -> Deferred:
    """Wait."""
    return Deferred()


@pytest.mark.parametrize("way", ["added", "imported", "resolved", "resolved for a subagent"])
def test_whichever_way_it_came(any_store, way):
    def hidden(text, _):
        return Replace(hide(text))

    async def scenario():
        clerk = Agent(ScriptedModel([call("wait"), "Done."]), name="clerk", tools=[wait])
        first = {"resolved": [call("wait")], "resolved for a subagent": [call("clerk", task="Go")]}
        agent = Agent(
            ScriptedModel([*first.get(way, []), "Noted."]),
            name="shop",
            tools=[wait, clerk.as_tool(approvals="ask")],
            guards=[Guard(input=hidden, result=hidden)],
        )
        async with AsyncRemoteConversation(id="a", store=any_store) as chat:
            if way == "added":
                (await chat.add_message("user", CARD)).unwrap()
            if way == "imported":
                messages = [{"role": "user", "content": it} for it in ("Hi", CARD)]
                (await chat.import_conversation({"messages": messages})).unwrap()
            async with Worker(agent, store=any_store):
                reply = (await chat.send_message("Hello")).unwrap()
                if way in first:
                    [waiting] = reply.deferred
                    reply = (await chat.resolve(waiting.id, f"paid by {CARD}")).unwrap()
                    (await chat.resolve(waiting.id, f"paid by {CARD}")).unwrap()
        assert reply.content == "Noted."

    run(scenario())
    assert CARD not in lines(any_store) and "[card]" in lines(any_store)
    assert replay(run(any_store.read("a"))).unwrap().turn is None


def test_a_turn_that_is_under_way_in_a_worker_goes_on_with_the_new_text(store_location):
    async def scenario(store):
        async def slow() -> str:
            """Take a while."""
            with closing(open_store(store_location)) as operator:
                return str(await operator.redact("a", hide))

        agent = Agent(ScriptedModel([call("slow"), "Done."]), name="shop", tools=[slow])
        async with Worker(agent, store=store), AsyncRemoteConversation(id="a", store=store) as chat:
            assert (await chat.send_message("Go on")).unwrap().content == "Done."
        return [CARD in repr(list(request.messages)) for request in agent.model.requests]

    with closing(open_store(store_location)) as store:
        talk(store)
        assert run(scenario(store)) == [True, False]


def test_a_workflow_its_signals_and_what_its_guard_keeps_out(any_store):
    @workflow(tools=[charge], guards=[Guard(result=lambda text, _: Replace(hide(text)))])
    async def returns(flow: Flow, note: str) -> str:
        await flow.call(charge, card=7)
        return f"{note}: {await flow.wait_for('paid')}"

    async def scenario():
        async with AsyncRemoteConversation(id="a", store=any_store) as client:
            (await client.submit("Ann's")).unwrap()
            (await client.signal("paid", f"by {CARD}")).unwrap()
            async with Worker(returns, store=any_store):
                await until(lambda: any_store.list_logs(status="idle"), 10)

    run(scenario())
    assert CARD not in lines(any_store) and "Ann's: by [card]" in lines(any_store)
    assert run(any_store.redact("a", str.upper))
    with Conversation(returns, id="a", store=any_store) as again:
        assert again.get_messages()[-1].text == "ANN'S: BY [CARD]"
        assert again.send_message("Bob's").unwrap().status == "waiting"


@pytest.mark.parametrize("padding", [0, 100])
def test_what_is_rewound_leaves_searches_and_can_still_be_redacted(any_store, padding):
    script = "Hello.", call("charge", card=int(CARD)), "Charged."
    with Conversation(shop(*script), id="a", user_id="ann", store=any_store) as chat:
        chat.send_message("Hi").unwrap()
        for number in range(padding):
            chat.update_state("number", number).unwrap()
        chat.send_message(f"Use {CARD}").unwrap()
        assert index(any_store) == (["a"], 1, [])
        chat.rewind().unwrap()
    assert index(any_store) == ([], 0, [])
    assert [it.text for it in run(any_store.memory.search_messages("", **ANN))] == ["Hello.", "Hi"]
    assert [log.id for log in run(any_store.list_logs(text="hi", tool="charge"))] == ["a"]
    with pytest.raises(StoreError, match="not to be repeated"):  # the next turn has its credit
        run(any_store.redact("a", hide))
    with Conversation(shop("Goodbye."), id="a", store=any_store) as chat:
        chat.send_message("Never mind").unwrap()
    assert run(any_store.redact("a", hide))
    assert CARD not in lines(any_store)


@pytest.mark.parametrize("retried_with", [CARD, hide(CARD)])
def test_a_call_that_was_redacted_and_then_rewound_is_not_made_again(any_store, retried_with):
    charged = []

    def charge(card: str) -> str:
        charged.append(card)
        return "charged"

    def chat_with(*script):
        agent = Agent(ScriptedModel(script), name="shop", tools=[charge])
        return Conversation(agent, id="a", store=any_store)

    with chat_with(call("charge", card=CARD), "Done.") as chat:
        chat.send_message(f"Use {CARD}").unwrap()
    assert run(any_store.redact("a", hide))
    retry = call("charge", card=retried_with)
    with chat_with(retry, "It may be paid. Again?", retry, "Done.") as chat:
        chat.rewind().unwrap()
        assert CARD not in lines(any_store)
        chat.send_message("Use my card").unwrap()
        assert charged == [CARD]
        chat.send_message("Yes, again").unwrap()
    assert charged == [CARD, retried_with]
