"""The YAML at the top of a SKILL.md, read as its author meant it.

Authors write prose after `description:`, and prose is often not YAML: it has colons, or starts
with a quote or a bracket. So a field that YAML cannot read is taken as the text that it shows.
"""

import re
import textwrap
from typing import Any

import yaml

MAX_LENGTH = 64_000  # characters, before and after aliases are expanded
MAX_DEPTH = 20

_TEXT_FIELDS = ("name", "description")
_LEAD = re.compile(r"\A\s*+(?:<!--.*?-->\s*+)*+", re.DOTALL)  # blank lines, a licence comment
_FENCE = re.compile(r"^(?:-{3,}|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""["']?(\w[\w.-]*)["']?[ \t]*:(?!//)""")
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}


class Broken(ValueError):
    """Why a skill cannot be loaded."""


def front_matter(text: str) -> dict[str, Any]:
    """Raises `Broken`. Every scalar is text, so a version 1.10 does not become 1.1."""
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
