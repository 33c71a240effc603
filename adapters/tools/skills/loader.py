"""Loading skills: the front matter of a SKILL.md, a `.skill` zip, and the search of a folder."""

import hashlib
import io
import os
import re
import shutil
import stat
import tempfile
import textwrap
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from types import MappingProxyType
from typing import Any

import platformdirs
import yaml
from returns.result import Failure, Result, Success

from turnfold.core.values.jsontext import clean, dump
from turnfold.core.values.problem import Problem
from turnfold.core.values.text import decode

from .skill import Skill

MAX_LENGTH = 64_000  # characters, before and after aliases are expanded
MAX_DEPTH = 20
MAX_BYTES = 100_000_000  # of the zip, and of its files together
MAX_ENTRIES = 10_000
MAX_FOLDER_DEPTH = 6

_TEXT_FIELDS = ("name", "description")
_LEAD = re.compile(r"\A\s*+(?:<!--.*?-->\s*+)*+", re.DOTALL)  # blank lines, a licence comment
_FENCE = re.compile(r"^(?:-{3,}|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""["']?(\w[\w.-]*)["']?[ \t]*:(?!//)""")
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}
_HEAD_BYTES = 1_000_000  # far more than any front matter that is accepted
_NEVER_SKILLS = {".git", ".venv", "node_modules", "__pycache__", "__MACOSX"}
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)
_TOOL_RULE = re.compile(r"(?:[^\s,(]|\([^()]*\))+")  # Read, or Bash(git add:*)


class Broken(ValueError):
    """Why a skill cannot be loaded."""


def front_matter(text: str) -> dict[str, Any]:
    """The YAML at the top, read as its author meant it. Raises `Broken`.

    Authors write prose after `description:`, and prose is often not YAML: it has colons, or starts
    with a quote or a bracket. So a field that YAML cannot read is taken as the text that it shows.
    Every scalar is text, so a version 1.10 does not become 1.1.
    """
    text = _LEAD.sub("", text, count=1)
    opening = _FENCE.match(text)
    if not opening:
        raise Broken("it does not start with front matter between two lines of ---")
    closing = _FENCE.search(text, opening.end(), opening.end() + MAX_LENGTH)
    if not closing:
        raise Broken(f"its front matter has no closing --- within {MAX_LENGTH:,} characters")
    lines = text[opening.end() : closing.start()].split("\n")
    source = textwrap.dedent("\n".join(line.rstrip() for line in lines))
    source = re.sub(r"(?m)^[ \t\xa0]+", lambda indent: " " * len(indent[0].expandtabs(4)), source)
    try:
        fields = _load(source)
    except yaml.YAMLError:
        fields = None
    if not isinstance(fields, dict):
        fields = _field_by_field(source)
    written = _entries(source)
    for key in _TEXT_FIELDS:
        if key in written and not isinstance(fields.get(key), str):  # "[Beta]" reads as a list
            fields[key] = _prose(key, written[key])
    if _has_hashtag(written.get("description", "")):  # the end of "Fixes #12" reads as a comment
        fields["description"] = _prose("description", written["description"])
    return {key.lower().replace("_", "-"): value for key, value in fields.items()}


def _entries(source: str) -> dict[str, str]:
    """The text after each unindented key."""
    entries: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in source.split("\n"):
        if key := _KEY.match(line):
            if key[1] in _TEXT_FIELDS and key[1] in entries:
                raise Broken(f"its front matter has `{key[1]}` twice")
            lines = entries[key[1]] = [line[key.end() :]]
        elif not line.startswith("#"):
            lines.append(line)
    return {key: "\n".join(lines) for key, lines in entries.items()}


def _field_by_field(source: str, *, nested: bool = False) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, written in _entries(source).items():
        try:
            fields[key] = _load(f"key: {written}")["key"]
        except yaml.YAMLError:
            if key == "metadata" and not nested:
                fields[key] = _field_by_field(textwrap.dedent(written), nested=True)
            else:
                fields[key] = _prose(key, written)
    return fields


def _has_hashtag(written: str) -> bool:
    return written.lstrip()[:1] not in "\"'|>" and re.search(r"\s#\w", written) is not None


def _prose(key: str, written: str) -> str:
    text = " ".join(re.sub(r"\A\s*[|>][+-]?\s", "", written).split())
    closer = _CLOSERS.get(text[:1])
    if key in _TEXT_FIELDS and closer and closer not in text[1:]:
        raise Broken(f"its front matter is not valid YAML: `{key}` has no closing {closer}")
    return text[1:-1] if text[:1] in ('"', "'") and text.endswith(text[0]) else text


class _Loader(yaml.BaseLoader):
    """Counts what an alias stands for as if it were written out, and so refuses a bomb early."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._depth = self._length = 0
        self._lengths: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth > MAX_DEPTH:
            raise Broken(f"its front matter is nested more than {MAX_DEPTH} levels deep")
        before, is_alias = self._length, self.check_event(yaml.AliasEvent)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:  # one whose length is not known yet is inside what it stands for
            self._length += self._lengths.get(id(node), MAX_LENGTH)
        else:
            self._length += len(node.value) if isinstance(node.value, str) else 0
            self._lengths[id(node)] = self._length - before + 1
        if self._length > MAX_LENGTH:
            raise Broken(f"its YAML aliases expand to more than {MAX_LENGTH:,} characters")
        return node


def _load(source: str) -> Any:
    return yaml.load(source, _Loader)


def unpack(archive: Path) -> Path:
    """The folder with the files of a zip, which may come from anyone. Raises `Broken` or `OSError`.

    It is named for the zip's content, so a location in a log still holds after a restart.
    """
    if archive.stat().st_size > MAX_BYTES:
        raise Broken(f"the zip is larger than {MAX_BYTES:,} bytes")
    data = archive.read_bytes()
    if data.count(b"PK\x01\x02") > MAX_ENTRIES:  # counted first, since listing them is slow
        raise Broken(f"the zip has more than {MAX_ENTRIES:,} entries")
    folder = platformdirs.user_cache_path("turnfold") / "skills"
    folder /= hashlib.sha256(data).hexdigest()[:20]
    if not folder.is_dir():
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as opened:
                _extract(opened, _files(opened), folder)
        except Broken:
            raise
        except _DAMAGED as error:
            raise Broken(f"it cannot be read as a zip: {error}") from None
    return folder.resolve()


def _files(opened: zipfile.ZipFile) -> dict[Path, zipfile.ZipInfo]:
    if sum(entry.file_size for entry in opened.infolist()) > MAX_BYTES:
        raise Broken(f"the zip unpacks to more than {MAX_BYTES:,} bytes")
    files = {}
    for entry in opened.infolist():
        path = PureWindowsPath(entry.filename)  # which takes both kinds of slash
        if path.anchor or ".." in path.parts:
            raise Broken(f"the entry {entry.filename!r} leaves the zip's folder")
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise Broken(f"the entry {entry.filename!r} is a link")
        # `zipfile` stops these two at the declared size. The others could fill memory first.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Broken(f"the entry {entry.filename!r} is neither stored nor deflated")
        if path.parts and not entry.filename.endswith(("/", "\\")):
            files[Path(*path.parts)] = entry
    return files


def _extract(opened: zipfile.ZipFile, files: dict[Path, zipfile.ZipInfo], folder: Path) -> None:
    """Unpack beside `folder` and rename, so that no reader meets half a skill."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=folder.parent, prefix="."))
    try:
        for path, entry in files.items():
            target = staging / path
            target.parent.mkdir(parents=True, exist_ok=True)
            with opened.open(entry) as source, target.open("wb") as sink:
                shutil.copyfileobj(source, sink)
            target.chmod(0o555 if entry.external_attr >> 16 & 0o111 else 0o444)
        try:
            staging.rename(folder)
        except OSError:
            if not folder.is_dir():  # if it is, another process unpacked the same zip
                raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)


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
