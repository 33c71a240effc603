"""Finding skills on disk."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import Any

from returns.result import Failure, Result, Success

from turnfold.core.jsontext import clean, dump
from turnfold.core.values import Problem

from .front_matter import Broken, front_matter
from .saved_text import decode
from .skill_archives import unpack
from .skills import Skill

MAX_FOLDER_DEPTH = 6
_HEAD_BYTES = 1_000_000  # far more than any front matter that is accepted
_NEVER_SKILLS = {".git", ".venv", "node_modules", "__pycache__", "__MACOSX"}
_TOOL_RULE = re.compile(r"(?:[^\s,(]|\([^()]*\))+")  # Read, or Bash(git add:*)


def load(path: str | os.PathLike[str]) -> Result[tuple[Skill, ...], Problem]:
    """Every skill under `path`, or every fault: a broken skill is never just left out."""
    root = Path(os.path.realpath(os.path.expanduser(path)))
    found = list(_search(root, str(path), 0, set()))
    if faults := [entry for entry in found if isinstance(entry, str)]:
        return Failure(Problem("invalid_skill", "\n".join(faults)))
    if not found:
        return Failure(Problem("invalid_skill", f"{path}: it holds no SKILL.md or .skill file"))
    return Success(tuple(entry for entry in found if isinstance(entry, Skill)))


def _search(path: Path, label: str, depth: int, seen: set[Path]) -> Iterator[Skill | str]:
    """Skills, and faults. `label` is the path as its owner knows it, even inside a zip."""
    if path in seen:  # by way of a link
        return
    seen.add(path)
    try:
        if path.is_dir():
            yield from _search_folder(path, label, depth, seen)
        elif not path.is_file():
            raise Broken("there is no such file or folder")
        elif path.suffix.lower() == ".md":
            yield _read(path)
        else:
            inside = list(_search_folder(unpack(path), label, 0, seen, in_zip=True))
            yield from inside or [f"{label}: the zip holds no SKILL.md"]
    except Broken as fault:
        yield f"{label}: {fault}"
    except OSError as error:
        yield f"{label}: {error}"


def _search_folder(
    folder: Path, label: str, depth: int, seen: set[Path], in_zip: bool = False
) -> Iterator[Skill | str]:
    children = sorted(child for child in folder.iterdir() if child.name not in _NEVER_SKILLS)
    manifest = next((child for child in children if child.name.lower() == "skill.md"), None)
    if manifest:
        label = os.path.join(label, manifest.name)
        if Path(os.path.realpath(manifest)).is_relative_to(folder):
            yield from _search(manifest, label, depth, seen)
        else:
            yield f"{label}: it is a link that leaves the skill's folder"
        return
    for child in children if depth < MAX_FOLDER_DEPTH else ():
        child_label = os.path.join(label, child.name)
        if in_zip and child.is_dir():  # a zip inside a zip is never opened
            yield from _search_folder(child, child_label, depth + 1, seen, in_zip)
        elif not in_zip and (child.is_dir() or _is_archive(child)):
            yield from _search(child.resolve(), child_label, depth + 1, seen)


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".skill" and not path.name.startswith("._")  # macOS's sidecars


def _read(manifest: Path) -> Skill:
    with manifest.open("rb") as file:
        fields = front_matter(decode(file.read(_HEAD_BYTES)))
    for key in ("name", "description"):
        if not _text(fields.get(key)):
            raise Broken(f"its front matter has no `{key}`")
    metadata = fields.get("metadata") or {}
    allowed = fields.get("allowed-tools") or []
    return Skill(
        name=_text(fields["name"]),
        description=_text(fields["description"]),
        location=manifest,
        license=_text(fields.get("license")) or None,
        compatibility=_text(fields.get("compatibility")) or None,
        metadata=MappingProxyType(metadata if isinstance(metadata, dict) else {"value": metadata}),
        allowed_tools=tuple(
            map(_text, allowed) if isinstance(allowed, list) else _TOOL_RULE.findall(_text(allowed))
        ),
    )


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return dump(value) if isinstance(value, dict) else clean(value or "").strip()
