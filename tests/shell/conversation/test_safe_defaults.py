"""With no options set: guards, approvals and unknown outcomes hold, and a full window is mended."""

import asyncio
import itertools
from dataclasses import dataclass, field

import pytest

from support.agents import results
from turnfold import (
    Agent,
    AsyncConversation,
    Block,
    Conversation,
    Deferred,
    Guard,
    OutcomeUnknown,
    RemoteConversation,
    Replace,
    ToolContext,
    tool,
)
from turnfold.adapters import open_store
from turnfold.core import Fault, Problem, replay
from turnfold.core.views.status import status_of
from turnfold.testing import ScriptedModel, assert_promises, assert_replays, call

CARD = "4111 1111"
NO_CARDS = Guard(
    input=lambda text, _: Block("a card") if CARD in text else None,
    output=lambda text, _: Block("a card") if CARD in text else None,
    result=lambda text, _: Replace(text.replace(CARD, "****")),
)
OTHER_GUARD = Guard(input=lambda *_: None, result=lambda *_: None, output=lambda *_: None)


@pytest.fixture
def where(tmp_path):
    store = open_store(tmp_path / "chats.db")
    yield {"id": "c", "store": store}
    store.close()


def shop(*script, **options):
    return Agent(ScriptedModel(script), name="shop", **options)


def has_seen(agent, text):
    return any(text in it.content for request in agent.model.requests for it in request.messages)


HISTORY = [
    {"role": "user", "content": f"It is {CARD}"},
    {"role": "user", "content": "Look it up"},
    {
        "role": "assistant",
        "content": f"Looking up {CARD}",
        "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
        ],
    },
    {"role": "tool", "tool_call_id": "a", "content": f"Found {CARD}"},
    {"role": "assistant", "content": "Found."},
]
WAYS_IN = {
    "submit": lambda chat: chat.submit(CARD),
    "as the user": lambda chat: chat.add_message("user", CARD),
    "as the assistant": lambda chat: chat.add_message("assistant", CARD),
    "import": lambda chat: chat.import_conversation(HISTORY),
    "answered in a pause": lambda chat: [
        chat.pause(),
        chat.submit(CARD),
        chat.add_message("assistant", "Noted."),
    ][-1],
}


@pytest.mark.parametrize("guards", [[], [OTHER_GUARD]], ids=["no guards", "other guards"])
@pytest.mark.parametrize("way", WAYS_IN)
def test_the_agents_guards_are_asked_whatever_the_client_had(where, way, guards):
    with RemoteConversation(**where, guards=guards) as client:
        WAYS_IN[way](client).unwrap()
    agent = shop("Hi.", guards=[NO_CARDS])
    with Conversation(agent, **where) as chat:
        assert chat.resume().map(lambda _: "done").value_or("blocked") == (
            "blocked" if way == "submit" else "done"
        )
        assert chat.send_message("Hello").unwrap().content == "Hi."
        assert not has_seen(agent, CARD)
        assert not any(CARD in it.content for it in chat.get_messages())
        assert_promises(chat.events())


def test_a_result_from_a_client_with_other_guards_is_guarded(where):
    agent = shop(
        call("check"), "Done.", tools=[tool(lambda: Deferred(), name="check")], guards=[NO_CARDS]
    )
    with Conversation(agent, **where) as chat:
        [waiting] = chat.send_message("Check").unwrap().deferred
        with RemoteConversation(**where, guards=[OTHER_GUARD], timeout=0.01) as client:
            client.resolve(waiting.id, CARD)
        assert chat.resume().unwrap().content == "Done."
    assert has_seen(agent, "****") and not has_seen(agent, CARD)


def test_a_deploys_guards_are_asked_about_what_is_still_queued_and_ones_own_only_once(where):
    with Conversation(shop(guards=[OTHER_GUARD]), **where) as chat:
        chat.submit(CARD).unwrap()
    asked = []
    agent = shop("Hi.", guards=[Guard(input=lambda text, _: asked.append(text)), NO_CARDS])
    with Conversation(agent, **where) as chat:
        chat.send_message("Hello").unwrap()
    assert sorted(asked) == [CARD, "Hello"] and not has_seen(agent, CARD)


def refunds(paid, **options):
    def refund(amount: int) -> str:
        paid.append(amount)
        return "refunded"

    return tool(refund, **options)


def test_a_deploys_second_call_guard_blocks_a_call_that_was_waiting(where):
    paid, first = [], Guard(call=lambda *_: None)
    tools = [refunds(paid, needs_approval=True)]
    with Conversation(
        shop(call("refund", amount=900), tools=tools, guards=[first]), **where
    ) as chat:
        [pending] = chat.send_message("Refund").unwrap().pending
    limit = Guard(call=lambda it, _: Block("over 100") if it.arguments["amount"] > 100 else None)
    with Conversation(shop("No.", tools=tools, guards=[first, limit]), **where) as chat:
        assert (chat.approve(pending.id).unwrap().content, paid) == ("No.", [])


def test_a_deploys_rule_is_asked_about_a_call_that_was_queued_behind_an_approval(where):
    paid, lock = [], tool(lambda: "ok", name="lock", needs_approval=True, exclusive=True)
    before = shop(
        [call("lock"), call("refund", amount=5)],
        tools=[lock, refunds(paid, needs_approval=lambda _: False)],
    )
    with Conversation(before, **where) as chat:
        [first] = chat.send_message("Go").unwrap().pending
    with Conversation(
        shop("Done.", tools=[lock, refunds(paid, needs_approval=True)]), **where
    ) as chat:
        [second] = chat.approve(first.id).unwrap().pending
        assert (second.name, paid) == ("refund", [])
        assert (chat.approve(second.id).unwrap().content, paid) == ("Done.", [5])
        assert_promises(chat.events())


def test_screening_again_neither_halves_twice_nor_asks_about_a_generated_default(where):
    serial, paid = itertools.count(), []

    @dataclass
    class Payment:
        amount: int
        number: int = field(default_factory=lambda: next(serial))

    @tool(needs_approval=True)
    def pay(payment: Payment) -> str:
        paid.append(vars(payment))
        return "paid"

    half = Guard(
        call=lambda it, _: Replace({"payment": {"amount": it.arguments["payment"]["amount"] // 2}})
    )
    agent = shop(call("pay", payment={"amount": 100}), "Done.", tools=[pay], guards=[half])
    with Conversation(agent, **where) as chat:
        [pending] = chat.send_message("Pay").unwrap().pending
        assert chat.approve(pending.id).unwrap().content == "Done."
        assert paid == [pending.checked_arguments["payment"]] and paid[0]["amount"] == 50
        assert_promises(chat.events())
        assert_replays(chat.events(), agent, ignore=[r'"number":\d+'])


def test_a_charge_that_was_cut_off_is_made_again_only_once_a_person_has_heard_of_it():
    charged = []

    async def main():
        started = asyncio.Event()

        async def charge(amount: int, context: ToolContext) -> str:
            charged.append(amount)
            context.if_cut_off(lambda: "card accepted")
            started.set()
            await asyncio.sleep(60 if len(charged) == 1 else 0)
            return "charged"

        again = call("charge", amount="5")
        agent = shop(
            call("charge", amount=5), again, "It may have.", again, "Done.", tools=[charge]
        )
        async with AsyncConversation(agent) as chat:
            first = asyncio.create_task(chat.send_message("Charge me"))
            await started.wait()
            (await chat.send_message("Hurry", when="now")).unwrap()
            await first
            assert charged == [5]
            lost, refused = results(chat.get_messages())
            assert lost.content.endswith("card accepted") and "not run" in refused.content
            (await chat.send_message("It did not. Try again.")).unwrap()
            assert_promises(chat.events())

    asyncio.run(main())
    assert charged == [5, 5]


def losing(runs, **options):
    def charge(amount: int) -> str:
        runs.append(amount)
        raise OutcomeUnknown("the bank hung up")

    return tool(charge, **options)


def test_a_message_from_before_the_answer_a_failure_or_a_reset_does_not_lift_the_refusal():
    runs, charge = [], call("charge", amount=5)

    def submit_meanwhile() -> str:
        chat.submit("Well?").unwrap()
        return "ok"

    script = [[charge, call("submit_meanwhile")], "Unsure.", charge, OSError("down"), charge, "No."]
    chat = Conversation(shop(*script[:2], *script[2:], tools=[losing(runs), submit_meanwhile]))
    chat.send_message("Charge me").unwrap()
    assert (runs, status_of(replay(chat.events()).unwrap()).status) == ([5], "failed")
    chat = Conversation(shop(charge, OSError("down"), charge, "No.", tools=[losing(runs)]))
    chat.send_message("Charge me").failure()
    chat.reset_conversation().unwrap()
    assert (chat.send_message("Charge me").unwrap().content, runs) == ("No.", [5, 5])


def test_an_imported_unknown_outcome_is_not_repeated():
    runs, charge = [], call("charge", amount=5)
    first = Conversation(shop(charge, OSError("down"), tools=[losing(runs)]))
    first.send_message("Charge me").failure()
    second = Conversation(shop(charge, "No.", charge, "Unsure.", tools=[losing(runs)]))
    second.import_conversation(first.export_conversation()).unwrap()
    assert (second.send_message("Well?").unwrap().content, runs) == ("No.", [5])
    assert (second.send_message("Again").unwrap().content, runs) == ("Unsure.", [5, 5])


def test_a_repeat_that_needs_approval_is_asked_with_a_warning_even_if_it_was_approved_before():
    runs, charge = [], call("charge", amount=5)
    agent = shop([charge, charge], "Unsure.", tools=[losing(runs, needs_approval=True)])
    chat = Conversation(agent)
    first, second = chat.send_message("Charge me").unwrap().pending
    chat.approve(first.id).unwrap()
    assert chat.approve(second.id).failure().kind == "conflict"
    [again] = chat.pending_approvals()
    assert ("outcome unknown" in again.warning, runs) == (True, [5])
    assert (chat.approve(again.id).unwrap().content, runs) == ("Unsure.", [5, 5])
    assert_promises(chat.events())


@pytest.mark.parametrize("last", [call("refund", amount=5), OSError("down")])
def test_a_fork_of_an_unfinished_turn_is_paused_and_can_be_resumed(last):
    chat = Conversation(shop(last, "Done.", tools=[refunds([], needs_approval=True)]))
    chat.send_message("Refund")
    fork = chat.fork().unwrap()
    assert status_of(replay(fork.events()).unwrap())[:2] == ("paused", False)
    assert fork.resume().unwrap().content == "Done."


@pytest.mark.parametrize("how", ["the key", "resume"])
def test_a_send_that_timed_out_gets_its_answer_after_all(how):
    async def wait() -> str:
        await asyncio.sleep(60)

    async def main():
        async with AsyncConversation(shop(call("wait"), "Here.", tools=[wait])) as chat:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(chat.send_message("Hi", key="k"), 0.3)
            assert status_of(replay(chat.events()).unwrap()).status == "idle"
            reply = await (chat.resume() if how == "resume" else chat.send_message("Hi", key="k"))
            assert reply == await chat.send_message("Hi", key="k")
            return reply.unwrap().content

    assert asyncio.run(main()) == "Here."


def test_a_subagents_parent_gets_its_checked_value():
    @dataclass
    class Verdict:
        amount: int

    clerk = Agent(
        ScriptedModel(['Sure!\n```json\n{"amount": "5"}\n```']), name="clerk", output_type=Verdict
    )
    chat = Conversation(shop(call("clerk", task="Judge"), "Done.", tools=[clerk.as_tool()]))
    chat.send_message("Go").unwrap()
    assert results(chat.get_messages())[0].content == '{"amount":5}'


@pytest.mark.parametrize("compaction", [None, False])
def test_a_full_window_is_compacted_and_not_before(compaction):
    def small_model(request):
        if request.system.startswith("You summarise"):
            return "They said much."
        if sum(len(it.text) for it in request.messages) > 1_000_000:
            return Fault(Problem("context_overflow", "too long"), "overflow")
        return "Noted."

    chat = Conversation(Agent(ScriptedModel(small_model), name="shop"), compaction=compaction)
    for _ in range(3):
        chat.send_message("word " * 60_000).unwrap()
    assert not any(event.type == "summarized" for event in chat.events())
    reply = chat.send_message("word " * 60_000)
    assert reply.map(lambda it: it.content).value_or(None) == (
        None if compaction is False else "Noted."
    )
