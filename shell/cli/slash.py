"""A line that was typed into the chat: a message, or a command that begins with a slash."""

import asyncio
import re
from collections.abc import Awaitable, Callable

import click

from turnfold.core.machine.decider import has_work

from ..errors import LoopError, unwrap
from .common import describe, one_line
from .session import Session

_COMMAND = re.compile(r"(/[\w?-]*)(?:\s+(.*))?", re.DOTALL)  # so /etc/hosts is none
_HELP = """\
Enter          send; while the agent works, it reads this before its next step
Alt-Enter      start a new line
Up, Down       recall what you sent
Esc            interrupt the turn
Ctrl-C         interrupt the turn, or clear the line
Ctrl-D, /exit  finish what is queued, and leave
/compact       replace the history with a summary
/clear         forget the history
/model [M]     show the model, or change it
/retry         go on after a failure or a pause
//TEXT         send /TEXT as a message"""


def is_command(line: str) -> bool:
    return _COMMAND.fullmatch(line.strip()) is not None


class Commands:
    def __init__(self, session: Session, tell: Callable[[str, str], None]) -> None:
        """`tell` shows a text in a style."""
        self._session, self._tell = session, tell
        self._in_order = asyncio.Lock()  # a message after /clear or /model must come after it
        self._commands: dict[str, Callable[[], Awaitable[None]]] = {
            "/clear": self._clear,
            "/compact": lambda: self._meanwhile(self._compact),
            "/exit": self._exit,
            "/help": self._help,
            "/model": self._model,
            "/quit": self._exit,
            "/retry": lambda: self._meanwhile(self._retry),
        }

    async def handle(self, line: str) -> None:
        async with self._in_order:
            if found := _COMMAND.fullmatch(line.strip()):
                await self._reporting(lambda: self._run(found[1].lower(), found[2]))
            elif line.startswith("//") and is_command(line[1:]) and line[2:3].strip():
                await self._session.steer(line[1:])
            else:
                await self._session.steer(line)

    async def _run(self, name: str, argument: str | None) -> None:
        if name not in self._commands:
            raise click.ClickException(
                f"there is no command {name}, and nothing was sent. "
                f"/help lists them; to send this as a message, write /{name}"
            )
        if argument and name != "/model":
            raise click.ClickException(f"{name} takes no argument")
        await (self._change_model(argument) if argument else self._commands[name]())

    async def _reporting(self, command: Callable[[], Awaitable[None]]) -> None:
        try:
            await command()
        except (LoopError, click.ClickException) as error:
            self._tell(f"error: {one_line(describe(error))}", "red")

    async def _meanwhile(self, command: Callable[[], Awaitable[None]]) -> None:
        """For one that waits for the model, which later lines must not."""
        self._session.tasks.start_action(self._reporting(command))

    async def _clear(self) -> None:
        unwrap(await self._session.chat.reset_conversation())
        await self._session.catch_up()
        self._tell("Cleared. The model starts afresh, and the log keeps what was said.", "dim")

    async def _compact(self) -> None:
        if not unwrap(await self._session.chat.compact()):
            self._tell("There is no finished turn to summarise.", "dim")

    async def _exit(self) -> None:
        self._session.leave()

    async def _help(self) -> None:
        self._tell(_HELP, "dim")

    async def _model(self) -> None:
        self._tell(f"The model is {one_line(self._session.options.model_name)}.", "dim")

    async def _change_model(self, name: str) -> None:
        await self._session.catch_up()
        if has_work(self._session.state):
            raise click.ClickException("the agent is at work: let it finish, or press Esc")
        await self._session.change_model(name)
        await self._model()

    async def _retry(self) -> None:
        chat = self._session.chat
        length = len(chat.events())
        result = await chat.resume()
        if len(chat.events()) == length:  # or else the turn reports its own failure
            unwrap(result)
            self._tell("There is nothing to retry.", "dim")
