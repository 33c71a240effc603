"""`turnfold chat`: a long-lived agent in the terminal."""

import asyncio
import contextlib
import os
import shlex
import sys
from typing import Any, TextIO

import click

from ..api.agent import Agent
from .activity import AWAITING_APPROVAL, left_pending
from .common import default_store, note
from .options import Options, shared_options, warn_of_missing_tools
from .piped import Piped
from .session import Face, Session


@click.command()
@shared_options
def chat(**chosen: Any) -> None:
    """Talk with an agent. The conversation is saved, and --id continues it.

    Type while the agent works. Ctrl-C cancels the turn, and Ctrl-D finishes what is queued and
    leaves. With no terminal, each line of stdin is a message.
    """
    options, stdout = Options(**chosen), sys.stdout
    with contextlib.redirect_stdout(sys.stderr), options.agent(asks=not options.yes) as agent:
        sys.exit(asyncio.run(_converse(agent, options, stdout)))


async def _converse(agent: Agent, options: Options, stdout: TextIO) -> int:
    """Give the exit code."""
    store = default_store() if options.store is None else options.store
    face = _face(agent, stdout)
    session = Session(agent, face, id=options.id, store=store, yes=options.yes)
    async with session.chat as chat:
        with options.saving_log(chat.events, store):
            warn_of_missing_tools(chat, agent)
            await session.run()
    if pending := session.state.pending_approvals:
        note(left_pending(pending[0], chat.id))
        return AWAITING_APPROVAL
    if session.state.paused:
        note("The conversation is paused. What you sent is kept until it is resumed.")
    if session.state.seq and options.id is None:
        note(f"To continue, add --id {shlex.quote(chat.id)}")
    return 1 if session.has_failed and isinstance(face, Piped) else 0


def _face(agent: Agent, stdout: TextIO) -> Face:
    is_terminal = sys.stdin and sys.stdin.isatty() and stdout.isatty()
    if not is_terminal or os.environ.get("TERM") in ("dumb", "unknown"):
        return Piped(stdout)
    from .terminal import Terminal

    return Terminal(stdout, model=str(agent._config.models[0]))
