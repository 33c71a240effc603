"""A chat on a terminal: the transcript scrolls by above an input line that is always there.

A line answers a question only if it was begun after that question had replaced the prompt. Any
other line is a message, so nothing that is typed ahead can approve a call.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import Awaitable, Callable
from typing import TextIO

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from returns.result import Failure

from turnfold import LoopError, ToolCall
from turnfold.core import State
from turnfold.core.machine import tree
from turnfold.core.values.events import SUMMARY
from turnfold.core.views.status import status_of

from ..errors import unwrap
from ..terminal_text import one_line
from . import approval
from .common import describe
from .live_chat import LiveChat
from .options import AgentOptions
from .screen import Screen, StrayOutput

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
/undo          take back your last message, and all that followed
/model [M]     show the model, or change it
/retry         go on after a failure or a pause
//TEXT         send /TEXT as a message"""


def is_command(line: str) -> bool:
    return _COMMAND.fullmatch(line.strip()) is not None


class Commands:
    def __init__(self, session: LiveChat, tell: Callable[[str, str], None]) -> None:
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
            "/undo": self._undo,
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

    async def _undo(self) -> None:
        if isinstance(rewound := await self._session.chat.rewind(), Failure):
            if rewound.failure().kind == "busy":
                raise click.ClickException("the agent is at work: let it finish, or press Esc")
            raise rewound.failure()
        await self._session.catch_up()
        stays = " What tools did is not undone." if self._session.state.notice else ""
        self._tell(f"Your last message is taken back.{stays}", "dim")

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
        if status_of(self._session.state).has_work:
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


def meter(state: State, options: AgentOptions) -> str:
    """The model, how full its window is, and what the conversation has cost."""
    window, used, totals = options.window, max(state.history.tokens, 0), state.analytics
    if options.model_name in map(str, state.config.models):  # what was learnt is of that model
        window = min(window, state.jobs.window_tokens or window)
    parts = [
        one_line(options.model_name, 40),
        f"context {_short(used)} of {_short(window)} ({used / window:.0%})",
    ]
    if totals.cost is not None:
        parts.append(f"${totals.cost:.{2 if totals.cost >= 1 else 4}f}")
    elif totals.usage.total_tokens:
        parts.append(f"{_short(totals.usage.total_tokens)} tokens spent")
    return " | ".join(parts)


def running_calls(state: State) -> dict[str, str]:
    """The tools' names, by the id of the call, at any depth."""
    calls = (call for _, each in tree.walk(state) for call in each.own_calls())
    return {call.request.id: call.request.name for call in calls if call.status == "running"}


def what_is_happening(state: State, now: float, is_leaving: bool) -> str:
    """Empty if nothing is under way."""
    if not (is_at_work := status_of(state).has_work):
        waiting = ", ".join(call.name for call in state.deferred_calls)
        parts = [f"Waiting for the result of {one_line(waiting, 40)}"] if waiting else []
    elif state.child(SUMMARY) is not None:
        parts = ["Summarising"]
    elif running := ", ".join(running_calls(state).values()):
        parts = [f"Running {one_line(running, 40)}"]
    else:
        parts = ["Thinking"]
    if parts and state.turn:
        minutes, seconds = divmod(max(int(now - state.turn.started_at / 1000), 0), 60)
        taken = f"{minutes}:{seconds:02}; " if is_at_work else ""
        parts[0] += f" ({taken}Esc interrupts)"
        parts += [f"{len(state.inbox)} queued"] if state.inbox else []
    if parts and is_leaving:
        parts.append("then leaving")
    return ", ".join(parts)


def _short(count: int) -> str:
    if count < 1_000:
        return str(count)
    scaled, unit = (count / 1e3, "k") if count < 999_500 else (count / 1e6, "M")
    return f"{scaled:.{1 if scaled < 10 else 0}f}".removesuffix(".0") + unit


_FRAME = 0.1  # seconds
_REACTION_TIME = 0.4  # a key pressed sooner than this after a request was not meant for it
_ESCAPE_TIME = 0.05  # an Esc that nothing follows this soon is not the start of another key
_SPINNER = "|/-\\"
_FAINT = "ansibrightblack"


class Terminal(Screen):
    _session: LiveChat
    _commands: Commands

    def __init__(self, stdout: TextIO) -> None:
        self._question: ToolCall | None = None
        self._line_may_answer = False
        output = create_output(stdout)
        if isinstance(output, Vt100_Output):
            output.enable_cpr = False  # we never need the cursor's position
        self._prompt = PromptSession[None](
            self._above_input,
            multiline=True,
            prompt_continuation="  ",
            key_bindings=self._keys(),
            erase_when_done=True,
            reserve_space_for_menu=0,
            output=output,
        )
        self._app, self._line = self._prompt.app, self._prompt.default_buffer
        self._app.min_redraw_interval = _FRAME / 2
        self._app.ttimeoutlen = self._app.timeoutlen = _ESCAPE_TIME
        self._app.before_render += lambda _: self._print_finished()
        super().__init__(stdout, self._app.invalidate)

    async def serve(self, session: LiveChat) -> None:
        self._session, self._commands = session, Commands(session, self.note)
        self._greet()
        stray, animation = StrayOutput(self.note), asyncio.create_task(self._animate())
        try:
            with contextlib.redirect_stdout(stray), contextlib.redirect_stderr(stray):
                await self._prompt.prompt_async(set_exception_handler=False)
        except EOFError:  # the terminal has gone
            session.leave()
        finally:
            animation.cancel()
            self.transcript.end_reply()
            self._app.output.write_raw(self.transcript.take())
            self._app.output.flush()

    def _greet(self) -> None:
        session, options, state = self._session, self._session.options, self._session.state
        self.note(one_line(f"turnfold: {options.model_name}, conversation {session.chat.id}"))
        if options.workspace:
            self.note(one_line(f"Working in {options.workspace}"))
        if options.has_commands:
            self.note(one_line(options.confinement))
        self.note("Type to steer a turn. Esc interrupts it, Ctrl-D leaves, /help lists the rest.")
        self.transcript.add_recent(state)
        for message in state.messages:
            if message.role == "user" and message.source is None:
                self._prompt.history.append_string(message.text)
        if state.paused:
            self.note("The conversation is paused. /retry resumes it.", "yellow")

    async def ask(self, call: ToolCall, request: str) -> None:
        self.transcript.add_request(request)
        self._app.invalidate()
        await asyncio.sleep(_REACTION_TIME)
        try:
            self._set_question(call)
            await asyncio.Future()
        finally:
            self._set_question(None)

    def _set_question(self, call: ToolCall | None) -> None:
        self._question, self._line_may_answer = call, False
        self._app.invalidate()

    # What the user does.

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add("enter")(self._enter)
        keys.add("escape", "enter")(lambda _: self._line.insert_text("\n"))
        keys.add("escape")(self._escape)
        keys.add("c-c")(self._control_c)
        keys.add("<sigint>")(self._control_c)
        keys.add("c-d")(lambda _: self._line.delete() if self._line.text else self._session.leave())
        return keys

    def _enter(self, _: KeyPressEvent) -> None:
        text, session = self._line.text, self._session
        verdict = approval.read_verdict(text) if self._line_may_answer else None
        self._line.reset(append_to_history=verdict is None)
        if self._question and verdict is not None:
            self.note(f"Run {one_line(self._question.name)}? {text.strip()}", "yellow")
            session.judge(self._question, verdict)
            self._set_question(None)
        elif text.strip():
            if is_command(text):  # a message is shown once it is in the log
                self.transcript.add_user(text)
            elif session.state.turn and session.state.pending_approvals:
                self.note("Kept as a message, to be answered once the call is decided.")
            session.tasks.start_action(self._commands.handle(text))

    def _escape(self, _: KeyPressEvent) -> None:
        if self._session.state.turn is not None:
            self._session.tasks.start_action(self._session.cancel())

    def _control_c(self, event: KeyPressEvent) -> None:
        if self._session.state.turn is not None:
            self._escape(event)
        elif self._line.text:
            self._line.reset()
        elif self._session.is_leaving:  # and is held up by a call in the background
            self._session.tasks.end(click.Abort())
        else:
            self.note("Nothing to cancel. Ctrl-D leaves.")

    # Drawing.

    def _print_finished(self) -> None:
        """Just before each frame, so that a block leaves the preview as it is printed."""
        if text := self.transcript.take():
            self._app.renderer.erase()
            self._app.output.write_raw(text)

    def _above_input(self) -> StyleAndTextTuples:
        state, size = self._session.state, self._app.output.get_size()
        room = size.rows - 5 - self._line.document.line_count
        live = self.live_output(running_calls(state))[-max(room // 2, 1) :]
        parts = to_formatted_text(ANSI(self.transcript.preview(room - len(live))))
        parts += [(_FAINT, line.expandtabs()[: size.columns - 1] + "\n") for line in live]
        parts.append(("", "\n"))
        if self._question is None:
            parts.append((_FAINT, meter(state, self._session.options) + "\n"))
            if doing := what_is_happening(state, time.time(), self._session.is_leaving):
                spinner = _SPINNER[int(time.monotonic() / _FRAME) % len(_SPINNER)]
                parts.append((_FAINT, f"{spinner if status_of(state).has_work else '*'} {doing}\n"))
        elif self._line_may_answer or not self._line.text:
            self._line_may_answer = True  # from this frame on, the user can see what is asked
            return [*parts, ("bold ansiyellow", approval.question(self._question))]
        else:
            parts.append((_FAINT, "Send or clear this line, and you will be asked.\n"))
        return [*parts, ("bold ansicyan", "> ")]

    async def _animate(self) -> None:
        drawn = self._session.state
        while True:
            if status_of(state := self._session.state).has_work or state is not drawn:
                self._app.invalidate()
            drawn = state
            await asyncio.sleep(_FRAME)
