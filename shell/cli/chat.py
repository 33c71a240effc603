"""`turnfold chat`: a long-lived agent in the terminal."""

import asyncio
import os
import shlex
import sys
from typing import Any, TextIO

import click

from ..agent import Agent
from .activity import AWAITING_APPROVAL, AWAITING_RESULT, left_pending, left_waiting
from .common import default_store, note
from .options import Options, shared_options, warn_of_missing_tools
from .plain import Piped
from .session import Frontend, Session


@click.command()
@shared_options
def chat(**chosen: Any) -> None:
    """Talk with an agent. The conversation is saved, and --id continues it.

    Type while the agent works, to steer it. Esc interrupts the turn, Ctrl-D finishes what is queued
    and leaves, and /help lists the commands. With no terminal, each line of stdin is a message.
    """
    options, stdout = Options(**chosen), sys.stdout
    with options.agent_on_console() as agent:
        sys.exit(asyncio.run(_converse(agent, options, stdout)))


async def _converse(agent: Agent, options: Options, stdout: TextIO) -> int:
    """Give the exit code."""
    store = default_store() if options.store is None else options.store
    frontend = _frontend(stdout)
    async with Session(agent, frontend, options, store) as session:
        with options.saving_log(lambda: session.chat.events(), store):  # /model replaces `chat`
            warn_of_missing_tools(session.chat, agent)
            await session.run()
    state, id = session.state, session.chat.id
    if state.pending_approvals:
        note(left_pending(state.pending_approvals[0], id))
        return AWAITING_APPROVAL
    if state.deferred_calls:
        note(left_waiting(state.deferred_calls[0], id))
        return AWAITING_RESULT
    if state.paused:
        note("The conversation is paused. What you sent is kept until it is resumed.")
    if state.seq and options.id is None:
        note(f"To continue, add --id {shlex.quote(id)}")
    return 1 if session.follower.has_failed and isinstance(frontend, Piped) else 0


def _frontend(stdout: TextIO) -> Frontend:
    is_terminal = sys.stdin and sys.stdin.isatty() and stdout.isatty()
    if not is_terminal or os.environ.get("TERM") in ("dumb", "unknown"):
        return Piped(stdout)
    from .terminal import Terminal

    return Terminal(stdout)
