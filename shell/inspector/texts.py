"""Texts that the page shows in several places, each stored once."""


class Texts:
    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}

    def add(self, text: str) -> int:
        return self._indexes.setdefault(text, len(self._indexes))

    @property
    def stored(self) -> list[str]:
        return list(self._indexes)
