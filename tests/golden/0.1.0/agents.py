"""The agents of the stores and logs in this folder, as a user of 0.1.0 would write them."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

from turnfold import Agent, ExecutionContext, ToolContext, load_skills, memory_tools, tool
from turnfold.testing import ScriptedModel


def _pay(order, context):
    """`deps` is the list of orders paid so far, or "crash"."""
    if context.deps == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    context.deps.append(order)
    return f"paid {order}"


@tool(needs_approval=True)
def refund(order: int, context: ToolContext, note: str = "none") -> str:
    """Refund an order."""
    return _pay(order, context)


def pay(order: int, context: ToolContext) -> str:
    """Pay for an order."""
    return _pay(order, context)


@tool(repeatable=True)
def pay_once(order: int, context: ToolContext) -> str:
    """Pay for an order, unless it is paid."""
    return _pay(order, context)


def tabulate(rows: list, corner: tuple[int, int], widths: tuple[int, ...] = (), style: dict | None = None) -> dict:
    """Lay rows out.

    Args:
        rows: What to lay out.
        corner: Where to start.
    """
    return {"rows": len(rows), "corner": corner}


@dataclass
class Ticket:
    priority: int
    tags: list[str]
    span: tuple[int, int]


def support(script=(), clerk=(), billing=()):
    helper = Agent(ScriptedModel(clerk), name="clerk", description="Pays.", tools=[pay])
    other = Agent(ScriptedModel(billing), name="billing", instructions="You bill.", transfers=["support"])
    return Agent(
        ScriptedModel(script),
        name="support",
        instructions="You are support.",
        tools=[refund, pay, pay_once, helper.as_tool(), memory_tools()],
        transfers=[other],
    )


def speaker(name, script=()):
    return Agent(ScriptedModel(script), name=name, persona={"role": "buyer"}, tools=[pay])


def skilled(script=()):
    """It works in the current folder."""
    folder = Path("skills/greet")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text("---\nname: greet\ndescription: Leave a greeting.\n---\nWrite note.txt.\n")
    context = ExecutionContext(working_directory="work")
    return Agent(ScriptedModel(script), tools=load_skills("skills").unwrap(), context=context)


def typed(script=()):
    return Agent(ScriptedModel(script), output_type=Ticket)


def tabulator(script=()):
    return Agent(ScriptedModel(script), tools=[tabulate])


def loose(script=(), repeatable=True):
    @tool(repeatable=repeatable)
    def ping() -> str:
        """Ping."""
        return "pong"

    return Agent(ScriptedModel(script), tools=[ping])
