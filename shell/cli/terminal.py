"""A chat on a terminal: the transcript scrolls by above an input line that is always there.

A line answers a question only if it was begun after that question had replaced the prompt. Any
other line is a message, so nothing that is typed ahead can approve a call.
"""

import asyncio
import contextlib
import io
import time
from collections.abc import Callable
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from turnfold.core.machine.decider import has_work
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import ToolCall
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from ..errors import LoopError
from . import activity
from .common import one_line
from .session import Session
from .transcript import Transcript

_FRAME = 0.1  # seconds
_REACTION_TIME = 0.4  # a key pressed sooner than this after a request was not meant for it
_SPINNER = "|/-\\"
_HELP = """\
Enter       send, even while the agent works
Alt-Enter   start a new line
Up, Down    recall what you sent
Ctrl-C      cancel the turn, or clear the line
Ctrl-D      finish what is queued, and leave (or /exit)
/retry      go on after a failure or a pause"""


class Terminal:
    _session: Session

    def __init__(self, stdout: TextIO, model: str) -> None:
        self._model, self._transcript = model, Transcript(stdout)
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
        self._app.before_render += lambda _: self._print_finished()

    async def serve(self, session: Session) -> None:
        self._session, state = session, session.state
        self._note(one_line(f"turnfold: {self._model}, conversation {session.chat.id}"))
        self._note("Ctrl-C cancels a turn, Ctrl-D leaves, and /help lists the rest.")
        self._transcript.add_recent(state)
        for message in state.messages:
            if message.role == "user":
                self._prompt.history.append_string(message.text)
        if state.paused:
            self._note("The conversation is paused. /retry resumes it.", "yellow")
        stray, animation = _StrayOutput(self._note), asyncio.create_task(self._animate())
        try:
            with contextlib.redirect_stdout(stray), contextlib.redirect_stderr(stray):
                await self._prompt.prompt_async(set_exception_handler=False)
        except EOFError:  # the terminal has gone
            session.leave()
        finally:
            animation.cancel()
            self._transcript.end_reply()
            self._app.output.write_raw(self._transcript.take())
            self._app.output.flush()

    async def ask(self, call: ToolCall) -> None:
        self._transcript.end_reply()
        self._note(activity.approval_request(call), "yellow")
        await asyncio.sleep(_REACTION_TIME)
        try:
            self._set_question(call)
            await asyncio.Future()
        finally:
            self._set_question(None)

    def _set_question(self, call: ToolCall | None) -> None:
        self._question, self._line_may_answer = call, False
        self._app.invalidate()

    # What the agent does.

    def on_delta(self, delta: Delta) -> None:
        if delta.type == "text":
            self._transcript.add_reply(delta.text)
        elif delta.type == "reset":
            self._transcript.discard_reply()
        self._app.invalidate()

    def on_progress(self, progress: Progress) -> None:
        self._transcript.end_reply()
        if progress.type == "thinking":
            self._transcript.has_reply = False
        if line := activity.progress_line(progress):
            self._note(line, "red" if progress.metadata.get("is_error") else "dim")

    def on_reply(self, reply: Reply) -> None:
        if reply.status == "done" and not self._transcript.has_reply:
            self._transcript.add_reply(reply.content or "*(no answer)*")
        self._transcript.end_reply()
        self._transcript.has_reply = False
        self._app.invalidate()

    def on_error(self, error: LoopError) -> None:
        self._transcript.has_reply = False
        if error.kind == "cancelled":
            self._note("Cancelled.", "yellow")
        else:
            self._note(f"error: {one_line(error.message)}", "red")
            if self._session.state.turn is None and error.kind not in ("store_error", "conflict"):
                self._note("/retry tries again.")

    # What the user does.

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add("enter")(self._enter)
        keys.add("escape", "enter")(lambda _: self._line.insert_text("\n"))
        keys.add("c-c")(self._interrupt)
        keys.add("<sigint>")(self._interrupt)
        keys.add("c-d")(lambda _: self._line.delete() if self._line.text else self._leave())
        return keys

    def _enter(self, _: KeyPressEvent) -> None:
        text, may_answer = self._line.text, self._line_may_answer
        verdict = activity.read_verdict(text) if may_answer else None
        self._line.reset(append_to_history=verdict is None)
        if self._question and verdict is not None:
            self._note(activity.approval_question(self._question) + text.strip(), "yellow")
            self._session.judge(self._question, verdict)
            self._set_question(None)
        elif text.strip() == "/help":
            self._note(_HELP)
        elif text.strip() == "/retry":
            self._session.retry()
        elif text.strip() in ("/exit", "/quit"):
            self._leave()
        elif text.strip():
            self._transcript.add_user(text)
            self._session.say(text)
            if self._session.state.pending_approvals:
                self._note("Kept as a message, to be answered once the call is decided.")

    def _interrupt(self, _: KeyPressEvent) -> None:
        if self._session.state.turn is not None:
            self._session.cancel()
        elif self._line.text:
            self._line.reset()
        else:
            self._note("Nothing to cancel. Ctrl-D leaves.")

    def _leave(self) -> None:
        if not self._session.is_leaving:
            self._session.leave()

    # Drawing.

    def _note(self, text: str, style: str = "dim") -> None:
        self._transcript.add_line(text, style)
        self._app.invalidate()

    def _print_finished(self) -> None:
        """Just before each frame, so that a block leaves the preview as it is printed."""
        if text := self._transcript.take():
            self._app.renderer.erase()
            self._app.output.write_raw(text)

    def _above_input(self) -> StyleAndTextTuples:
        room = self._app.output.get_size().rows - 4 - self._line.document.line_count
        parts = [*to_formatted_text(ANSI(self._transcript.preview(room))), ("", "\n")]
        if status := self._status():
            spinner = _SPINNER[int(time.monotonic() / _FRAME) % len(_SPINNER)]
            parts.append(("ansibrightblack", f"{spinner} {status}\n"))
        if self._question and (self._line_may_answer or not self._line.text):
            self._line_may_answer = True  # from this frame on, the user can see what is asked
            return [*parts, ("bold ansiyellow", activity.approval_question(self._question))]
        if self._question:
            parts.append(("ansibrightblack", "Send or clear this line, and you will be asked.\n"))
        return [*parts, ("bold ansicyan", "> ")]

    def _status(self) -> str:
        state = self._session.state
        if not has_work(state):
            return ""
        calls = state.turn.calls.values() if state.turn else ()
        running = ", ".join(call.request.name for call in calls if call.status == "running")
        parts = [f"Running {one_line(running, 40)}" if running else "Thinking"]
        if state.turn and state.inbox:
            parts.append(f"{len(state.inbox)} queued")
        if self._session.is_leaving:
            parts.append("then leaving")
        return ", ".join(parts)

    async def _animate(self) -> None:
        was_busy = False
        while True:
            is_busy = has_work(self._session.state)
            if is_busy or was_busy:
                self._app.invalidate()
            was_busy = is_busy
            await asyncio.sleep(_FRAME)


class _StrayOutput(io.StringIO):
    """What tools and libraries print, from any thread, shown a line at a time."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show, self._loop, self._partial = show, asyncio.get_running_loop(), ""

    def write(self, text: str) -> int:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._collect, text)
        return len(text)

    def _collect(self, text: str) -> None:
        lines, _, self._partial = (self._partial + text).rpartition("\n")
        if lines:
            self._show(lines)
