"""Scripts that a model writes."""

import asyncio
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from turnfold import Agent, Block, Conversation, Guard, OutcomeUnknown, code_tool, tool
from turnfold.testing import ScriptedModel, assert_promises, assert_replays, call

pytest.importorskip("pydantic_monty")


def coder(tools, *scripts, guards=(), beside=(), **options):
    """An agent that runs each script in turn, and then answers."""
    replies = [call("run_code", code=it) if isinstance(it, str) else it for it in scripts]
    model = ScriptedModel([*replies, "Done."])
    return Agent(model, name="coder", tools=[code_tool(tools, **options), *beside], guards=guards)


def told(agent):
    return [request.messages[-1].tool_result for request in agent.model.requests[1:]]


def results(agent):
    with Conversation(agent) as chat:
        assert chat.send_message("go").unwrap().content == "Done."
        assert_promises(chat.events())
    return told(agent)


def test_only_what_is_printed_and_the_last_expression_go_back(shop):
    code = """import asyncio
orders = await asyncio.gather(*[find(order=n) for n in range(50)])
print(len(orders), "orders")
{"total": sum(order["price"] for order in orders)}"""
    agent = coder([shop.find], code, "x = 1")
    assert [it.content for it in results(agent)] == ['50 orders\n{"total":12250}', "(no output)"]
    assert len(agent.model.requests[-1].messages) == 5


def test_gather_runs_calls_side_by_side():
    barrier = []

    async def meet() -> int:
        barrier[:] = barrier or [asyncio.Barrier(3)]
        return await barrier[0].wait()

    code = "import asyncio\nsorted(await asyncio.gather(meet(), meet(), meet()))"
    assert results(coder([meet], code))[0].content == "[0,1,2]"


def test_the_description_has_typed_signatures():
    @dataclass
    class Line:
        sku: str
        count: int = 1

    def order(lines: list[Line], speed: Literal["slow", "fast"] = "slow") -> Line | None:
        """Place an order.

        Args:
            lines: What to send.
        """

    clerk = Agent(ScriptedModel([]), name="clerk", output_type=list[int])
    text = code_tool([order, tool(order, name="2-for-1"), clerk], timeout=3).spec.description
    stubs = text.split("```python\n")[1].split("```")[0]
    compile(stubs, "stubs", "exec", dont_inherit=True)
    assert '"sku": str,\n    "count": NotRequired[int],' in stubs
    signature = "(*, lines: list[Lines], speed: Literal['fast', 'slow'] = 'slow') -> Lines | None:"
    assert f'async def order{signature}\n    """Place an order.\n    lines: What to send.' in stubs
    assert "async def _2_for_1(" in stubs
    assert "async def clerk(*, task: str) -> list[int]:" in stubs
    assert "3 s of CPU" in text


def test_values_are_json_data_and_any_tool_has_a_name(shop):
    def zip_code() -> str:
        return "10001"

    clerk = Agent(ScriptedModel(['{"value": [1]}']), name="clerk", output_type=list[int])
    tools = [tool(zip_code, name="open"), tool(zip_code, name="zip-code"), shop.note, clerk]
    code = "[await open(), await zip_code(), await note(text='x'), await clerk(task='Count')]"
    assert results(coder(tools, code))[0].content == '["10001","10001",null,[1]]'


def test_an_approval_pauses_the_script_and_time_and_chance_come_from_the_log(shop, place):
    code = """import datetime, random, time
mark = [random.random(), time.time(), str(datetime.datetime.now()), str(datetime.date.today())]
print("once")
await note(text=str(mark))
for order in (1, 2):
    try:
        print(await refund(order=order))
    except RuntimeError as error:
        print(error)
str(mark)"""
    agent = coder([shop.note, shop.refund], code, "import random\nrandom.random()")
    with Conversation(agent, **place) as chat:
        (first,) = chat.send_message("go").unwrap().pending
    with Conversation(agent, **place) as chat:
        (second,) = chat.approve(first.id).unwrap().pending
    with Conversation(agent, **place) as chat:
        assert chat.deny(second.id, "too late").unwrap().content == "Done."
        assert_promises(chat.events())
        assert_replays(chat.events(), agent)
    once, receipt, denial, mark = told(agent)[0].content.split("\n")
    assert (once, receipt, [mark], shop.refunds) == ("once", "receipt 1", shop.notes, [(1, 10)])
    assert denial.startswith("denied: ")
    assert told(agent)[1].content not in mark


def test_the_agents_guards_hold_inside_a_script(shop):
    guard = Guard(call=lambda call, _: Block("no") if call.name == "pay" else None)
    (result,) = results(coder([shop.pay], "await pay(order=1)", guards=[guard]))
    assert ("RuntimeError: not_run: " in result.content, shop.refunds) == (True, [])


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = 1\ny = (", "SyntaxError"),
        ("print('so far')\n1 / 0", "line 2"),
        ("print('so far')\n1 / 0", "so far"),
        ("await find(1)", "keyword arguments only"),
        ("await find(ordre=1)", "`ordre`: unknown argument"),
        ("await find(order=print)", "no JSON form"),
        ("await missing()", "'missing' is not defined"),
        ("missing", "'missing' is not defined"),
        ("pay(order=1)", "without awaiting"),
        ("while True: pass", "time limit"),
        ("while True:\n  try:\n    while True: pass\n  except BaseException: pass", "time limit"),
        ("'a' * 10**10", "MemoryError"),
        ("'a' * 10_000_001", "over 10 MB"),
        ("print('a' * 11_000_000)", "MemoryError"),
        ("10**5000", "cannot be written as text"),
        ("{'total': [10**5000]}", "cannot be written as text"),
        ("await find(order=10**5000)", "cannot be sent"),
        ("x = []\nfor _ in range(3000): x = [x]\nawait find(order=x)", "cannot be sent"),
        ("def f(): f()\nf()", "RecursionError"),
        ("while True: await find(order=1)", "more than 5 calls"),
        ("while True: pay(order=1)", "more than 5 calls"),
        ("open('notes.txt').read()", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "No module named"),
        ("import time\ntime.sleep(100)", "not supported"),
    ],
)
def test_a_bad_script_gives_the_model_a_clear_error(code, words, shop):
    (result,) = results(coder([shop.find, shop.pay], code, timeout=0.2, max_calls=5))
    assert result.is_error
    assert words in result.content
    assert shop.refunds == []


def test_a_call_without_code_is_refused(shop):
    (result,) = results(coder([shop.find], call("run_code", task="1")))
    assert "give `code`" in result.content


def interpreters():
    """Those that this process has started."""

    def read(path):
        try:
            return Path(path).read_text()
        except (FileNotFoundError, ProcessLookupError):  # that thread or process has just ended
            return ""

    children = " ".join(map(read, Path("/proc/self/task").glob("*/children")))
    return [int(it) for it in children.split() if "monty" in read(f"/proc/{it}/comm")]


@pytest.mark.skipif(not list(Path("/proc/self/task").glob("*/children")), reason="needs /proc")
def test_an_interpreter_that_dies_loses_nothing_and_none_outlives_its_script(shop):
    from support.polling import wait_until

    def kill() -> None:
        for pid in interpreters():
            os.kill(pid, signal.SIGKILL)

    scripts = "await pay(order=1)\nawait kill()\n1", "await pay(order=1)", "await refund(order=2)"
    agent = coder([shop.pay, shop.refund, kill], *scripts)
    with Conversation(agent) as chat:
        assert chat.send_message("go").unwrap().status == "awaiting_approval"
        wait_until(lambda: not interpreters())
    assert "The interpreter stopped" in told(agent)[0].content
    assert shop.refunds == [(1, 10)]


LOOP = "for order in (1, 2, 2):\n    print(await refund(order=order))\n"


def approve_all(chat, reply):
    count = 0
    while reply.pending:
        reply, count = chat.approve(reply.pending[0].id).unwrap(), count + 1
    return count


def test_a_mended_script_spends_credits_in_place_of_its_calls(shop):
    broken = f"await find(order=1)\n{LOOP}oops"
    agent = coder([shop.find, shop.refund], broken, broken, f"{LOOP}await refund(order=2)")
    with Conversation(agent) as chat:
        assert approve_all(chat, chat.send_message("go").unwrap()) == 4
        assert_promises(chat.events())
        assert_replays(chat.events(), agent)
    first, second, mended = (it.content for it in told(agent))
    assert all(words in first for words in ("NameError", "line 4", 'refund({"order":2})'))
    assert "receipt 3" in second
    assert mended.startswith("receipt 1\nreceipt 2\nreceipt 3\nreceipt 4\n")
    assert "anew" in mended
    assert [order for order, _ in shop.refunds] == [1, 2, 2, 2]


def test_a_credit_is_spent_at_any_depth_once_and_only_in_its_turn(shop):
    again = call("pay", order="1", amount=10)  # the same, as the tool would get it
    agent = coder([shop.pay], "await pay(order=1)\noops", again, again, beside=[shop.pay])
    _, credited, anew = results(agent)
    assert credited.content.startswith("receipt 1\n")
    assert all(words in credited.content for words in (" ago", "anew"))
    assert anew.content == "receipt 2"

    model = ScriptedModel(
        [call("run_code", code="await pay(order=5)\noops"), "No.", call("pay", order=5), "Yes."]
    )
    with Conversation(Agent(model, name="coder", tools=[code_tool([shop.pay]), shop.pay])) as chat:
        chat.send_message("one").unwrap()
        chat.send_message("two").unwrap()
    assert shop.refunds[2:] == [(5, 10), (5, 10)]


def test_a_call_that_an_approver_edited_leaves_a_credit_for_what_was_asked(shop):
    code = "await refund(order=1, amount=70)"
    agent = coder([shop.refund], f"{code}\noops", code)
    with Conversation(agent) as chat:
        (pending,) = chat.send_message("go").unwrap().pending
        assert chat.approve(pending.id, arguments={"order": 1, "amount": 15}).unwrap().content
    assert shop.refunds == [(1, 15)]
    assert '"amount":15' in told(agent)[0].content


def test_a_script_that_fails_lets_its_running_calls_finish_and_closes_the_rest(shop):
    async def slow() -> str:
        await asyncio.sleep(0.1)
        shop.notes.append("slow")
        return "slow"

    shop.down.add(1)
    code = "import asyncio\nawait asyncio.gather(pay(order=1), slow(), refund(order=2))"
    agent = coder([shop.pay, slow, shop.refund], code, "await slow()")
    failed, credited = results(agent)
    assert "the bank is down" in failed.content
    assert (credited.content[:4], shop.notes, shop.refunds) == ("slow", ["slow"], [])


def test_a_mended_script_does_not_repeat_a_call_whose_outcome_is_unknown():
    attempts = []

    def charge() -> None:
        attempts.append(1)
        raise OutcomeUnknown("the line went dead")

    first, second = results(coder([charge], "await charge()", "await charge() # again"))
    assert "RuntimeError: unknown: " in first.content
    assert ("RuntimeError: not_run: " in second.content, attempts) == (True, [1])


def test_bad_options_are_refused(shop):
    for options in ({"name": "a b"}, {"timeout": 0}, {"max_calls": 0}):
        with pytest.raises(ValueError, match=next(iter(options))):
            code_tool([shop.find], **options)
