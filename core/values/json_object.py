"""The user's state and metadata: a JSON object that is cheap to change however large it is."""

from typing import Any

from .jsontext import clean_data, dump, parse
from .map import NO_ENTRIES, Map


class JsonObject:
    """Start from `NO_VALUES`, or from `JsonObject.of` a dict."""

    __slots__ = ("_members", "_text")

    def __init__(self, members: "Map[JsonObject | str]") -> None:
        self._members = members  # anything but an object is kept as its JSON text
        self._text: str | None = None

    @classmethod
    def of(cls, data: dict[str, Any]) -> "JsonObject":
        return cls(NO_ENTRIES.update({name: _member(value) for name, value in data.items()}))

    @property
    def text(self) -> str:
        if self._text is None:
            members = self._members.to_dict().items()
            pairs = (f"{dump(name)}:{_text(value)}" for name, value in members)
            self._text = f"{{{','.join(pairs)}}}"
        return self._text

    def set(self, path: str, json: str) -> "JsonObject":
        """Put a value at a dotted path; itself if it is there. `ValueError` if it cannot go."""
        names = path.split(".")
        if not all(names):
            raise ValueError(f"the key {path!r} has an empty part")
        clean_data({}, depth=len(names) - 1)  # raises if the path alone is too deep
        return self._set(path, names, _member(clean_data(parse(json), depth=len(names))))

    def _set(self, path: str, names: list[str], value: "JsonObject | str") -> "JsonObject":
        name, *deeper = names
        if deeper:
            inner = self._members.get(name, NO_VALUES)
            if isinstance(inner, str):
                raise ValueError(
                    f"cannot set {path!r}: {name!r} holds a value that is not an object"
                )
            value = inner._set(path, deeper, value)
            is_there = value is inner
        else:
            is_there = self._members.get(name) == value
        return self if is_there else JsonObject(self._members.update({name: value}))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JsonObject) and self.text == other.text

    def __hash__(self) -> int:
        return len(self.text)


def _member(value: Any) -> JsonObject | str:
    return JsonObject.of(value) if isinstance(value, dict) else dump(value)


def _text(member: JsonObject | str) -> str:
    return member if isinstance(member, str) else member.text


NO_VALUES = JsonObject(NO_ENTRIES)
