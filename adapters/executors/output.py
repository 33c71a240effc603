"""What a terminal would show of a command's output, in bounded memory."""

import re
import threading
from collections import deque

KEPT_CHARACTERS = 250_000  # at each end: far more than a model is sent, so guards see past that cut
_SCREEN_LINES = 100  # how far up the cursor can go

# A control sequence, a title or a link, any other escape, or a control character.
_CONTROL = re.compile(
    r"\x1b\[([0-?]{0,40})[ -/]?([@-~])|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)"
    r"|\x1b[ -/]?[0-~]|[\r\x08\x07]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?|\][^\x07\x1b\n]{0,2000}\x1b?|[ -/])?\Z")


class Output:
    """Colours are dropped, and a line that is redrawn, such as a progress bar, is kept once."""

    def __init__(self) -> None:
        self._head: list[str] = []  # pieces that have scrolled off the screen
        self._tail: deque[str] = deque()
        self._head_size = self._tail_size = self._left_out = 0
        self._screen, self._row, self._column = [""], 0, 0
        self._held = ""  # the start of an escape
        self._lock = threading.Lock()

    def write(self, text: str) -> None:
        with self._lock:
            self._write(text)

    def text(self) -> str:
        with self._lock:
            head, tail = "".join(self._head), "".join([*self._tail, "\n".join(self._screen)])
            gap = f"\n[{self._left_out:,} characters left out]\n" if self._left_out else ""
        return head + gap + tail

    def _write(self, text: str) -> None:
        text, self._held = self._held + text, ""
        if unfinished := _UNFINISHED.search(text, max(len(text) - 2100, 0)):
            text, self._held = text[: unfinished.start()], unfinished[0]
        text, done = text.replace("\r\n", "\n"), 0
        for control in _CONTROL.finditer(text):
            self._print(text[done : control.start()])
            self._obey(control[2] or control[0], control[1] or "")
            done = control.end()
        self._print(text[done:])

    def _print(self, text: str) -> None:
        screen, (first, *lines) = self._screen, text.split("\n")
        self._overwrite(first)
        redrawn = len(screen) - 1 - self._row
        for line in lines[:redrawn]:
            self._row, self._column = self._row + 1, 0
            self._overwrite(line)
        if new := lines[redrawn:]:
            screen += new
            self._row, self._column = len(screen) - 1, len(new[-1])
        if self._row == len(screen) - 1 and (new or self._column > KEPT_CHARACTERS):
            self._scroll()

    def _overwrite(self, text: str) -> None:
        if text:
            line, start = self._screen[self._row], self._column
            self._column += len(text)
            self._screen[self._row] = line[:start].ljust(start) + text + line[self._column :]

    def _obey(self, control: str, parameter: str) -> None:
        screen, row = self._screen, self._row
        count = min(int(parameter), 1000) if parameter.isdigit() else 0
        match control:
            case "\r":
                self._column = 0
            case "\x08" | "D":
                self._column = max(self._column - (count or 1), 0)
            case "C":
                self._column += count or 1
            case "G":
                self._column = max(count - 1, 0)
            case "A" | "F":
                self._row = max(row - (count or 1), 0)
                self._column = 0 if control == "F" else self._column
            case "B":
                self._row = min(row + (count or 1), len(screen) - 1)
            case "K":
                screen[row] = "" if count else screen[row][: self._column]
            case "J" if not count:
                screen[row:] = [screen[row][: self._column]]

    def _scroll(self) -> None:
        screen = self._screen
        if sum(map(len, screen[-_SCREEN_LINES:])) > KEPT_CHARACTERS:  # too wide to be redrawn
            gone, screen[:], self._column = "\n".join(screen), [""], 0
        elif len(screen) > 2 * _SCREEN_LINES:
            gone, screen[:-_SCREEN_LINES] = "\n".join([*screen[:-_SCREEN_LINES], ""]), []
        else:
            return
        self._row = len(screen) - 1
        if self._head_size < KEPT_CHARACTERS:
            self._head.append(gone)
            self._head_size += len(gone)
            return
        self._tail.append(gone)
        self._tail_size += len(gone)
        while self._tail_size - len(self._tail[0]) >= KEPT_CHARACTERS:
            dropped = len(self._tail.popleft())
            self._tail_size, self._left_out = self._tail_size - dropped, self._left_out + dropped


def as_shown(text: str) -> str:
    (output := Output()).write(text)
    return output.text()
