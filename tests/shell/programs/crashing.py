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
from turnfold.adapters.stores.sqlite import SQLiteStore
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


class Doomed(SQLiteStore):
    """It dies after an append, or else before the next, when that one's effects have happened."""

    points_left = None

    async def append(self, id, events):
        self._pass_a_point()
        stored = await super().append(id, events)
        self._pass_a_point()
        return stored

    def _pass_a_point(self):
        if self.points_left is not None:
            self.points_left -= 1
            if not self.points_left:
                os.kill(os.getpid(), signal.SIGKILL)


def see_through(program, point):
    agent, message = program(is_deployed=point is None)
    store = Doomed("shop.db")
    store.points_left = point
    with Conversation(agent, id="return-7", store=store) as run:
        reply = run.send_message(message, key="ticket").unwrap()
        while reply.pending:
            reply = run.approve(reply.pending[0].id).unwrap()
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
    program, top = globals()[sys.argv[1]], Path.cwd()
    for point in itertools.count(1):
        (top / str(point)).mkdir()
        os.chdir(top / str(point))
        if (code := in_a_process(program, point)) == 0:
            break
        assert code == -signal.SIGKILL, f"the first run failed, at point {point}"
        assert in_a_process(program, None) == 0, f"the second run failed, at point {point}"
