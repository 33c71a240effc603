"""Finding skills on disk."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import Any

from returns.result import Failure, Result, Success

from turnfold.core.values.jsontext import clean, dump
from turnfold.core.values.problem import Problem

from ..saved_text import decode
from .archives import unpack
from .front_matter import Broken, front_matter
from .skill import Skill

MAX_FOLDER_DEPTH = 6
_HEAD_BYTES = 1_000_000  # far more than any front matter that is accepted
_NEVER_SKILLS = {".git", ".venv", "node_modules", "__pycache__", "__MACOSX"}
_TOOL_RULE = re.compile(r"(?:[^\s,(]|\([^()]*\))+")  # Read, or Bash(git add:*)


def load(path: str | os.PathLike[str], skip_broken: bool) -> Result[list[Skill], Problem]:
    """Every skill under `path`, or every fault: a broken skill is never left out in silence."""
    root = Path(os.path.realpath(os.path.expanduser(path)))
    found = list(_Search(root).path(root, str(path), 0))
    skills = [entry for entry in found if isinstance(entry, Skill)]
    faults = [entry for entry in found if isinstance(entry, str)]
    if not found:
        return Failure(Problem("invalid_skill", f"{path}: it holds no SKILL.md or .skill file"))
    if faults and not (skip_broken and skills):
        advice = " (skip_broken=True leaves broken skills out)"
        helps = os.path.isdir(root) or bool(skills)
        message = "\n".join(faults) + (advice if helps and not skip_broken else "")
        return Failure(Problem("invalid_skill", message))
    for fault in faults:
        _warn(f"skipped {fault}")
    for name, uses in Counter(skill.name for skill in skills).items():
        if uses > 1:
            places = ", ".join(str(skill.location) for skill in skills if skill.name == name)
            _warn(f"{uses} skills are named {name!r}, and all are offered: {places}")
    return Success(skills)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


class _Search:
    """Yields skills, and faults. A `label` is the path as its owner knows it, even in a zip."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: set[Path] = set()

    def path(self, path: Path, label: str, depth: int) -> Iterator[Skill | str]:
        if path in self._seen:  # by way of a link
            return
        self._seen.add(path)
        try:
            if path.is_dir():
                yield from self._folder(path, label, depth)
            elif not path.is_file():
                raise Broken("there is no such file or folder")
            elif path.suffix.lower() == ".md":
                yield _read(path)
            else:
                inside = list(self._folder(unpack(path), label, 0, in_zip=True))
                yield from inside or [f"{label}: the zip holds no SKILL.md"]
        except (Broken, OSError) as fault:
            yield f"{label}: {fault}"

    def _folder(
        self, folder: Path, label: str, depth: int, in_zip: bool = False
    ) -> Iterator[Skill | str]:
        children = sorted(child for child in folder.iterdir() if child.name not in _NEVER_SKILLS)
        if manifest := next(filter(_is_manifest, children), None):
            yield from self._manifest(manifest, os.path.join(label, manifest.name), depth)
            # A collection may be a skill too. Deeper down, other manifests are a skill's samples.
            is_top = depth == 0 and not in_zip
            children = [it for it in children if is_top and os.path.isfile(it / "SKILL.md")]
        for child in children:
            child_label = os.path.join(label, child.name)
            if depth == MAX_FOLDER_DEPTH:
                if os.path.isdir(child) and next(child.rglob("SKILL.md"), None):
                    yield f"{child_label}: it holds a skill over {MAX_FOLDER_DEPTH} folders deep"
            elif in_zip and os.path.isdir(child):  # a zip inside a zip is never opened
                yield from self._folder(child, child_label, depth + 1, in_zip)
            elif not in_zip and (os.path.isdir(child) or _is_archive(child)):
                yield from self.path(Path(os.path.realpath(child)), child_label, depth + 1)
            elif os.path.islink(child) and not os.path.exists(child):
                _warn(f"{child_label} is a link to nothing")

    def _manifest(self, manifest: Path, label: str, depth: int) -> Iterator[Skill | str]:
        target = Path(os.path.realpath(manifest))
        if target.is_relative_to(manifest.parent):
            yield from self.path(manifest, label, depth)
        elif target.is_relative_to(self._root):  # another name for a skill of this collection
            yield from self.path(target, label, depth)
        else:
            yield f"{label}: it is a link that leaves the skill's folder"


def _is_manifest(path: Path) -> bool:
    """In another case, such as `docs/skill.md`, it may be just a page: it needs front matter."""
    if path.name.lower() != "skill.md":
        return False
    if path.name == "SKILL.md" or not path.is_file():
        return True
    with path.open("rb") as file:
        head = decode(file.read(_HEAD_BYTES))
    return head.lstrip().startswith("---") and "\nname:" in head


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
    if isinstance(value, dict):
        return dump(value)
    return clean(value or "").replace("\xa0", " ").replace("\0", "").strip()
