"""Gathering content into turns, for the formats whose messages are lists of blocks."""

from collections.abc import Iterable
from typing import Literal, TypeVar

T = TypeVar("T")

Side = Literal["user", "model", "results"]


def in_turns(pieces: Iterable[tuple[Side, T]]) -> list[tuple[Side, list[T]]]:
    """No side speaks twice, and a step's results stay together, ahead of their attachments."""
    turns: list[tuple[Side, list[T]]] = []
    for side, piece in pieces:
        if turns and turns[-1][0] == side:
            turns[-1][1].append(piece)
        elif side == "results" and len(turns) > 1 and turns[-1][0] == "user":
            turns[-2][1].append(piece)
        else:
            turns.append((side, [piece]))
    return turns


def bridged(turns: list[tuple[Side, list[T]]], bridge: T) -> list[tuple[Side, list[T]]]:
    """The user speaks first, and the model does not speak last."""
    filler: list[tuple[Side, list[T]]] = [("user", [bridge])]
    turns = turns if turns and turns[0][0] == "user" else filler + turns
    return turns + filler if turns[-1][0] == "model" else turns
