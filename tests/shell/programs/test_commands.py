"""`turnfold check`, `turnfold signal`, and the terminal's `--code` and `/undo`."""

import contextlib
import sys
import types

import pytest

from support.command_line import SHOP, Tmux, turnfold
from support.fake_provider import Call, FakeProvider, transcript
from turnfold import Agent, AsyncConversation, Conversation, Flow, tool, workflow
from turnfold.testing import ScriptedModel, call


@pytest.fixture
def command(place, monkeypatch):
    """Run a command on the store, with `deployed:agent` as the given agent."""

    def run(*arguments, agent=None):
        monkeypatch.setitem(sys.modules, "deployed", types.SimpleNamespace(agent=agent))
        monkeypatch.setattr(sys, "path", sys.path.copy())
        options = ["--agent", "deployed:agent"] if agent else []
        with FakeProvider([]) as provider:
            return turnfold(provider, *arguments, *options, "--store", str(place["store"]))

    return run


def process(*tools, amount=10, before=lambda flow: flow.gather()):
    @workflow(tools=tools)
    async def returns(flow: Flow, order: int) -> str:
        await before(flow)
        await flow.call("pay", order=order, amount=amount if order == 1 else 10)
        return await (flow.call("refund", order=order) if order else flow.wait_for("parcel"))

    return returns


def test_check_lists_the_open_work_that_new_code_would_break(shop, place, command):
    old, store = process(shop.pay, shop.refund), place["store"]
    clerk = Agent(ScriptedModel([call("refund", order=9)]), name="clerk", tools=[shop.refund])
    for id, agent, message in [("a", old, 1), ("b", old, 2), ("c", old, 0), ("d", clerk, "go")]:
        with Conversation(agent, id=id, store=store) as run:
            run.send_message(message).unwrap()

    def logs():
        return [command("log", id).stdout for id in "abcd"]

    def broken(agent):
        result = command("check", agent=agent)
        rows = sorted(line.split(None, 1) for line in result.stdout.splitlines()[1:])
        assert result.exit_code == bool(rows)
        return "".join(id for id, _ in rows), " ".join(problem for _, problem in rows)

    @tool(name="refund", needs_approval=True)
    def stricter(order: int, reason: str) -> str: ...

    @tool(name="refund", needs_approval=True)
    def wider(order: int, amount: int = 10, currency: str = "EUR") -> str: ...

    before = logs()
    added = process(shop.pay, shop.refund, shop.note, before=lambda it: it.call("note", text="x"))
    assert [broken(agent) for agent in (old, added, clerk)] == [("", "")] * 3
    for agent, ids, words in [
        (process(shop.pay, shop.refund, amount=11), "a", "diverged"),
        (process(shop.pay, shop.refund, before=lambda flow: 1 / 0), "abc", "ZeroDivisionError"),
        (process(shop.pay), "ab", "its tool is gone"),
        (process(shop.pay, stricter), "ab", "`reason`: required"),
        (process(shop.pay, wider), "ab", "EUR"),
        (Agent(ScriptedModel([]), name="clerk"), "d", "its tool is gone"),
        (lambda id, store: AsyncConversation(process(shop.pay), id=id, store=store), "ab", "gone"),
    ]:
        found, problems = broken(agent)
        assert (found, words in problems) == (ids, True), problems
    assert (logs(), len(shop.refunds), shop.notes) == (before, 3, [])


def test_check_sees_the_failure_that_a_waiting_branch_holds_back(shop, place, command):
    def release(result_type, then=lambda value: value):
        def find(order: int) -> result_type:
            return {"sum": order}

        def broken() -> None:
            raise OSError

        @workflow(tools=[find, broken, shop.refund])
        async def returns(flow: Flow, order: int):
            async def look():
                return then(await flow.call(find, order=order))

            with contextlib.suppress(KeyError):  # caught, and so over
                await flow.gather(look(), fail())
            late = flow.wait_for("parcel", timeout=0)
            await flow.gather(look(), flow.call(broken), late, flow.call("refund", order=order))

        return returns

    async def fail():
        raise KeyError

    with Conversation(release(dict[str, int]), **place) as run:
        assert run.send_message(1).unwrap().pending
    assert command("check", agent=release(dict[str, int])).exit_code == 0
    result = command("check", agent=release(dict[str, int], then=lambda value: value["total"]))
    assert (result.exit_code, "KeyError: 'total'" in result.stdout) == (1, True)
    assert "cannot be delivered" in command("check", agent=release(dict[str, str])).stdout


def test_check_names_the_agents_whose_work_a_renamed_one_would_leave(shop, place, command):
    with Conversation(process(shop.pay), **place) as run:
        run.send_message(0).unwrap()
    assert "renamed" not in command("check", agent=process(shop.pay)).stderr
    renamed = Agent(ScriptedModel([]), name="refunds")
    assert "take up those of returns." in command("check", agent=renamed).stderr


def test_signal_stores_json_once_and_refuses_what_is_none(shop, place, command):
    with Conversation(process(shop.pay), **place) as run:
        run.send_message(0).unwrap()
        assert "needs its quotes" in command("signal", "run", "parcel", "dented").stderr
        assert "no log 'other'" in command("signal", "other", "parcel").stderr
        for _ in range(2):
            assert command("signal", "run", "parcel", '"dented"', "--key", "k").exit_code == 0
        assert run.resume().unwrap().output == "dented"
        assert sum(event.type == "signalled" for event in run.events()) == 1


def test_the_terminal_runs_a_script_and_undoes_a_message(tmp_path, monkeypatch):
    pytest.importorskip("pydantic_monty")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.py").write_text(SHOP)
    script = Call("run_code", {"code": "await refund(order=await add(a=3, b=4))"})
    with (
        FakeProvider([script, "Refunded.", script, "It was already."]) as provider,
        Tmux(provider, "chat", "--tools", "shop.py", "--code") as terminal,
    ):
        terminal.see("Ctrl-D")
        terminal.enter("refund seven")
        terminal.see("Run refund?")
        terminal.enter("y")
        terminal.see("Refunded.")
        terminal.enter("/undo")
        terminal.see("is taken back")
        terminal.enter("refund 7")
        terminal.see("It was already.")
    assert (tmp_path / "ledger").read_text() == "7\n"
    assert "refund seven" not in str(transcript(provider.requests[-1]))
