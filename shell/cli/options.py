"""The options that `run` and `chat` share: an agent's, and those of one conversation with it."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click
from attrs import frozen

from turnfold.adapters.stores.opening import resolve
from turnfold.core.values.events import Event

from ..agent import Agent, built
from ..blocking import Conversation
from ..conversation import AsyncConversation
from ..engine.registry import Registry
from ..logfiles import write_log
from .agent_options import FILE, AgentOptions, F, agent_options
from .common import logging_as_notes, note

_OPTIONS = (
    click.option("--yes", "-y", is_flag=True, help="Approve every tool call without asking."),
    click.option(
        "--store",
        metavar="DB",
        help="Save to a SQLite file or a postgresql:// URL. "
        "[default: $TURNFOLD_STORE, else a file in your data folder]",
    ),
    click.option("--id", metavar="ID", help="Continue this conversation, or start it."),
    click.option(
        "--save-log",
        metavar="FILE.jsonl",
        type=FILE,
        help="On leaving, write the conversation's events to this file.",
    ),
    click.option("--debug", is_flag=True, help="Show the traceback when a tool raises."),
)


def shared_options(command: F) -> F:
    """Gives the command the keywords of `Options`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return agent_options(command)


@frozen(kw_only=True, repr=False)  # a store's URL may hold a password
class Options(AgentOptions):
    yes: bool
    store: str | None
    id: str | None
    save_log: Path | None
    debug: bool

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.id is not None and not (self.id.strip() and self.id.isprintable()):
            raise click.UsageError("--id must be printable text, and not empty")
        if self.save_log and not os.access(self.save_log.resolve().parent, os.W_OK):
            raise click.UsageError(f"--save-log cannot write to the folder {self.save_log.parent}")

    @contextlib.contextmanager
    def agent_on_console(self) -> Iterator[Agent]:
        """Meanwhile, what its tools print and what the library logs go to stderr."""
        with (
            contextlib.redirect_stdout(sys.stderr),
            logging_as_notes(self.debug),
            self.agent(asks=not self.yes) as agent,
        ):
            yield agent

    @contextlib.contextmanager
    def saving_log(self, read: Callable[[], Sequence[Event]], store: str | None) -> Iterator[None]:
        """Write `--save-log` however the block ends: a failure's log is the one most wanted."""
        place = resolve(store) if store else None
        if self.save_log and isinstance(place, Path) and place.resolve() == self.save_log.resolve():
            raise click.UsageError("--save-log would overwrite the store: name another file")
        try:
            yield
        finally:
            if self.save_log and (events := read()):
                write_log(events, self.save_log)


def warn_of_missing_tools(chat: Conversation | AsyncConversation, agent: Agent) -> None:
    """Tools are code, so the log cannot bring them back: they must be given again."""
    waiting = {call.name for call in chat.pending_approvals()}
    given = {
        name
        for each in Registry(built(agent)).agents()  # a subagent's calls wait here too
        for name in each.toolbox.tools
    }
    for name in sorted(waiting - given):
        note(f"warning: a call to {name} awaits approval, but no option gives that tool")
