"""What someone who is asked to approve a call is shown, and what their answer means."""

import difflib
import re
from pathlib import Path
from typing import NamedTuple

from turnfold import ToolCall
from turnfold.adapters.tools.workspace import TOOL_NAMES
from turnfold.adapters.tools.workspace.files import Refused, Unfit
from turnfold.core import State
from turnfold.core.machine import tree
from turnfold.core.values.text import decode, encoding_of

from ..terminal_text import one_line, safe
from .activity import as_json, labelled
from .options import Options, read_inside

DECLINED = "The user declined."

_MOST_COMPARED = 3_000  # lines; difflib is quadratic at its worst


class Verdict(NamedTuple):
    approves: bool
    is_standing: bool = False  # it holds for later calls of its kind too
    reason: str = DECLINED


class Trust:
    """The calls that need no question: by an option, or because the user has said "always"."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._always: set[tuple[str | None, ...]] = set()

    def covers(self, call: ToolCall, state: State) -> bool:
        if call.warning:  # it may have run already, which no earlier answer knew
            return False
        is_confined = self._options.sandbox and call.name in TOOL_NAMES
        if self._options.yes or (is_confined and _subagent(call, state) is None):
            return True
        return _kind(call, state) in self._always

    def learn(self, call: ToolCall, state: State, verdict: Verdict) -> None:
        if verdict.is_standing:
            self._always.add(_kind(call, state))


def _kind(call: ToolCall, state: State) -> tuple[str | None, ...]:
    """What "always" covers: one agent's tool, or of `bash_tool` one command."""
    command = as_json(call.checked_arguments.get("command")) if call.name == "bash_tool" else None
    return _subagent(call, state), call.name, command


def _subagent(call: ToolCall, state: State) -> str | None:
    path, _ = tree.find_call(state, call.id) or ((), None)
    subagent = tree.at_path(state, path) if path else None
    return subagent.config.name if subagent else None


def question(call: ToolCall) -> str:
    always = "always this command" if call.name == "bash_tool" else "always"
    return f"Run {one_line(call.name)}? [y/n] (a: {always}, n REASON: say why) "


def read_verdict(line: str) -> Verdict | None:
    """An approval is one bare word, as "yes, but only one" approves something else."""
    word = line.strip().lower()
    if word in ("y", "yes", "a", "always"):
        return Verdict(True, is_standing=word in ("a", "always"))
    if found := re.fullmatch(r"no?(?:[\s,.:;!]+(.*))?", line.strip(), re.IGNORECASE | re.DOTALL):
        return Verdict(False, reason=f"{DECLINED} They said: {found[1]}" if found[1] else DECLINED)
    return None


def request(call: ToolCall, state: State, folder: Path) -> str:
    """All that the function will get. Nothing is cut, and no value can pass for another."""
    subagent = _subagent(call, state)
    # A subagent may have a workspace of its own, so its paths say nothing about this folder.
    body = _edit(call, None if subagent else folder) or _arguments(call)
    lines = [f"{one_line(call.name)} needs your approval", *map(safe, body)]
    lines += [f"Warning: {one_line(call.warning)}"] if call.warning else []
    return labelled("\n".join(lines), subagent)


def _arguments(call: ToolCall) -> list[str]:
    lines = []
    for key, value in call.checked_arguments.items():
        label = key if key.isidentifier() else as_json(key)
        if isinstance(value, str) and "\n" in value and "\r" not in value:
            lines += [f"  {label}:", *(f"    | {line}" for line in value.split("\n"))]
        else:
            lines.append(f"  {label}: {as_json(value)}")
    return lines


def _edit(call: ToolCall, folder: Path | None) -> list[str] | None:
    """The change that one of the workspace's tools would make, if a diff can show all of it."""
    match call.name, call.checked_arguments:
        case "str_replace", {"path": str(path), "old_str": str(old), "new_str": str(new), **rest}:
            text = _present_text(folder, path)
            if text and old and text.count(old) == 1:
                diff = _diff(text, text.replace(old, new))
            else:
                diff = _diff(old, new, context=_MOST_COMPARED)
        case "create_file", {"path": str(path), "file_text": str(new), **rest}:
            text = _present_text(folder, path)
            diff = [] if text is None else _diff(text, new)
        case _:
            return None
    return [f"  path: {as_json(path)}", *diff] if diff and not rest else None


def _present_text(folder: Path | None, path: str) -> str | None:
    try:
        data = read_inside(folder, path) if folder else None
    except FileNotFoundError:
        return ""
    except (OSError, Refused, Unfit):
        return None
    return decode(data) if data is not None and encoding_of(data) else None


def _diff(old: str, new: str, context: int = 3) -> list[str]:
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    if max(len(before), len(after)) > _MOST_COMPARED:
        return []
    lines = []
    for line in list(difflib.unified_diff(before, after, n=context))[2:]:  # less the file's names
        lines.append("  " + line.removesuffix("\n"))
        if not line.endswith("\n") and old.endswith("\n") != new.endswith("\n") and old:
            lines.append("  \\ No newline at the end")
    return lines
