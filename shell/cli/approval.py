"""What someone who is asked to approve a call is shown, and what their answer means."""

import difflib
import re
from pathlib import Path
from typing import NamedTuple

from turnfold.adapters.tools.workspace.files import Refused, Unfit
from turnfold.core.machine import tree
from turnfold.core.machine.state import State
from turnfold.core.values.messages import ToolCall

from ..terminal_text import safe
from .activity import as_json, labelled
from .common import one_line
from .options import read_inside

DECLINED = "The user declined."

_MOST_COMPARED = 3_000  # lines; difflib is quadratic at its worst


class Verdict(NamedTuple):
    approves: bool
    is_standing: bool = False  # it holds for the tool's later calls too
    reason: str = DECLINED


def question(call: ToolCall) -> str:
    return f"Run {one_line(call.name)}? [y/n] (a: always, n REASON: say why) "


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
    path, _ = tree.find_call(state, call.id) or ((), None)
    subagent = tree.at_path(state, path) if path else None
    # A subagent may have a workspace of its own, so its paths say nothing about this folder.
    body = _edit(call, None if subagent else folder) or _arguments(call)
    lines = [f"{one_line(call.name)} needs your approval", *map(safe, body)]
    return labelled("\n".join(lines), subagent.config.name if subagent else None)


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
        return read_inside(folder, path).decode() if folder else None
    except FileNotFoundError:
        return ""
    except (OSError, Refused, Unfit, UnicodeError):
        return None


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
