"""Real conversations in which much goes wrong or waits, for the tests of how a log is told."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from turnfold import Agent, Block, Compaction, Conversation, Deferred, Guard, Price, Replace, tool
from turnfold.testing import ScriptedModel, call

PRICES = {"scripted": Price(Decimal(3), Decimal(15))}


def priced(script, **options):
    return Agent(ScriptedModel(script), prices=PRICES, **options)


@tool(needs_approval=True)
def issue_refund(order: int, amount: int = 10) -> str:
    """Pay a customer back."""
    return f"Refunded {amount}."


@tool
def look_up(order: int) -> str:
    """Find an order."""
    return f"Order {order} was delivered."


def four_refunds():
    """They are decided out of order, and STOP arrives before the last approval."""
    refunds = [call("issue_refund", order=order) for order in (1, 2, 3, 4)]
    agent = priced([refunds, "Three are paid.", "Too late."], tools=[issue_refund])
    with Conversation(agent) as chat:
        first, second, third, fourth = chat.send_message("Refund 1 to 4.").unwrap().pending
        chat.approve(third.id, by="maria").unwrap()
        chat.deny(first.id, "too old", by="omar").unwrap()
        chat.approve(fourth.id, by="omar", arguments={"order": 4, "amount": 5}).unwrap()
        chat.submit("STOP").unwrap()
        chat.approve(second.id, by="maria").unwrap()
        chat.resume().unwrap()
        return chat.events()


def subagents():
    """Two work side by side, and one of them has a subagent of its own."""
    clerk = priced([call("look_up", order=7), "It came."], name="clerk", tools=[look_up])
    tracker = priced(
        [call("clerk", task="Order 7?"), "7 came."], name="tracker", tools=[clerk.as_tool()]
    )
    auditor = priced([call("look_up", order=8), "8 came."], name="auditor", tools=[look_up])
    script = [[call("tracker", task="Find 7."), call("auditor", task="Find 8.")], "Both came."]
    with Conversation(priced(script, tools=[tracker.as_tool(), auditor.as_tool()])) as chat:
        chat.send_message("Where are 7 and 8?").unwrap()
        return chat.events()


def crash(folder, *, repeatable):
    """The conversation goes on from a copy of its store that was made while a tool ran."""
    store, copy = folder / "live.db", folder / "crashed.db"

    @tool(repeatable=repeatable)
    def charge(order: int) -> str:
        if not copy.exists():
            with closing(sqlite3.connect(store)) as live, closing(sqlite3.connect(copy)) as saved:
                live.backup(saved)
        return "Charged."

    agent = priced([call("charge", order=7), "Done.", "Done."], tools=[charge])
    with Conversation(agent, id="shop", store=store) as chat:
        chat.send_message("Charge 7.").unwrap()
    with Conversation(agent, id="shop", store=copy) as chat:
        chat.resume().unwrap()
        return chat.events()


def waits():
    """A deferred call, one in the background, timers, and a person who takes over."""

    @tool
    def credit_check() -> Deferred:
        return Deferred(timeout=86_400)

    @tool(background=True, needs_approval=True)
    def export() -> str:
        return "12 rows"

    script = [call("credit_check"), call("export"), "Started.", "Exported.", "Noted."]
    with Conversation(priced(script, tools=[credit_check, export])) as chat:
        (check,) = chat.send_message("Check me.").unwrap().deferred
        chat.resolve(check.id, {"score": 710}).unwrap()
        chat.approve(chat.pending_approvals()[0].id, by="maria").unwrap()
        chat.submit("Follow up.", at=datetime(2100, 1, 1, tzinfo=UTC), key="later").unwrap()
        chat.unschedule("later").unwrap()
        chat.submit("It shipped.", at=datetime.now(UTC) - timedelta(1), notice=True).unwrap()
        chat.resume().unwrap()
        chat.add_message("assistant", "Maria here.", author="maria").unwrap()
        return chat.events()


def guarded():
    """Each kind of guard acts, and the instructions and the tools change with the state."""
    guard = Guard(
        input=lambda text, _: (
            Block("rude") if "idiot" in text else Replace(text.replace("4242", "****"))
        ),
        call=lambda it, _: Block("not yours") if it.arguments["order"] == 9 else None,
        result=lambda text, _: Replace("[private]") if "delivered" in text else None,
        output=lambda text, _: Replace("It is on its way.") if "secret" in text else None,
    )
    agent = priced(
        [call("look_up", order=9), call("look_up", order=7), "A secret.", "Bonjour."],
        instructions=lambda it: f"Serve the shop.\nAnswer in {it.state.get('tongue', 'English')}.",
        tools=[look_up, tool(lambda: "", name="escalate", enabled=lambda it: bool(it.state))],
        guards=[guard],
    )
    with Conversation(agent) as chat:
        assert chat.send_message("You idiot.").failure().kind == "blocked"
        chat.send_message("My card is 4242.").unwrap()
        chat.update_state("tongue", "French").unwrap()
        chat.send_message("مرحبا، أين طلبي order 7 من فضلك؟").unwrap()
        return chat.events()


def long_turn(steps=8):
    """Older results are cleared as it goes, and it ends with a summary."""

    @tool
    def read(page: int) -> str:
        return "".join(f"Line {line} of page {page}.\n" for line in range(60))

    script = [*(call("read", page=page) for page in range(steps)), "Read.", "Yes.", "All was read."]
    agent = priced(script, tools=[read], max_iterations=steps + 2)
    compaction = Compaction(max_tokens=2_000, keep_recent=1, keep_tool_results=2)
    with Conversation(agent, compaction=compaction) as chat:
        chat.send_message("Read it all.").unwrap()
        chat.send_message("Done?").unwrap()
        assert chat.compact().unwrap()
        return chat.events()
