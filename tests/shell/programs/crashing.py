"""crashing.py KIND: kill a run after each of its appends in turn, and finish it after a deploy.

Each attempt has a folder of its own, under this one. Forking spares each the cost of the imports.
"""

import itertools
import os
import signal
import sys
import types
from pathlib import Path

from turnfold import Agent, Conversation, code_tool, tool, write_log
from turnfold.adapters.stores.opening import open_store
from turnfold.testing import ScriptedModel, call

EXAMPLE = (Path(__file__).parents[3] / "examples/returns_process.py").read_text()
NEW_STEP = """
def log_return(order: int) -> None:
    Path("audit.txt").write_text(str(order))

@workflow(tools=[log_return, find_order,"""


def returns_process(is_deployed):
    """The example, with a model that needs no weights."""
    source = EXAMPLE.replace("\nmodel = ", "\n_ = ")
    if is_deployed:
        source = source.replace("\n@workflow(tools=[find_order,", NEW_STEP).replace(
            "    reason = ", "    await flow.call(log_return, order=order.id)\n    reason = "
        )
    module = sys.modules["example"] = types.ModuleType("example")
    module.model = ScriptedModel(lambda it: '"damaged"' if "Why" in it.system else "Sorry!")
    exec(compile(source, "example", "exec"), vars(module))
    return module.returns, module.Ticket(7, "It came broken")


SCRIPT = """
for order in (7, 8):
    try:
        await refund(order=order)
    except RuntimeError:
        if not await is_refunded(order=order):
            await refund(order=order)
"""


def refunding_script(is_deployed):
    """The first script fails after its loop, so the model mends it and runs all of it again."""
    payments = Path("payments.txt")

    @tool(needs_approval=True)
    def refund(order: int) -> None:
        with payments.open("a") as file:
            print(order, 40, file=file)

    @tool(repeatable=True)
    def is_refunded(order: int) -> bool:
        return payments.exists() and f"{order} 40" in payments.read_text()

    def log_return(order: int) -> None:
        Path("audit.txt").write_text(str(order))

    def reply(request):
        scripts = [f"{SCRIPT}oops", SCRIPT + "await log_return(order=7)" * is_deployed]
        made = sum(message.role == "tool_result" for message in request.messages)
        return call("run_code", code=scripts[made]) if made < len(scripts) else "Sorry!"

    tools = [refund, is_refunded, *[log_return] * is_deployed]
    return Agent(ScriptedModel(reply), name="coder", tools=[code_tool(tools)]), "Refund 7 and 8"


def doomed(store, points):
    """It dies after an append, or else before the next, when that one's effects have happened."""
    append, passed = store.append, itertools.count(1)

    def pass_a_point():
        if next(passed) == points:
            os.kill(os.getpid(), signal.SIGKILL)

    async def appending(id, events):
        pass_a_point()
        stored = await append(id, events)
        pass_a_point()
        return stored

    store.append = appending
    return store


def judge(run, call):
    """An approver who is warned of an earlier attempt looks whether that was paid."""
    payments = Path("payments.txt")
    paid = payments.read_text() if call.warning and payments.exists() else ""
    return (run.deny if f"{call.arguments['order']} 40" in paid else run.approve)(call.id)


def see_through(program, point):
    agent, message = program(is_deployed=point is None)
    store = doomed(open_store("shop.db"), point)
    with Conversation(agent, id="return-7", store=store) as run:
        reply = run.send_message(message, key="ticket").unwrap()
        while reply.pending:
            reply = judge(run, reply.pending[0]).unwrap()
        if reply.status == "waiting":
            run.signal("warehouse", "dented", key="parcel").unwrap()
            reply = run.resume().unwrap()
        assert reply.content == "Sorry!", reply
        write_log(run.events(), "log.jsonl")


def in_a_process(*arguments):
    if not (pid := os.fork()):
        see_through(*arguments)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


if __name__ == "__main__":
    globals()[sys.argv[1]](is_deployed=True)  # which does the imports that wait for a first use
    program, top = globals()[sys.argv[1]], Path.cwd()
    for point in itertools.count(1):
        (top / str(point)).mkdir()
        os.chdir(top / str(point))
        if (code := in_a_process(program, point)) == 0:
            break
        assert code == -signal.SIGKILL, f"the first run failed, at point {point}"
        assert in_a_process(program, None) == 0, f"the second run failed, at point {point}"
