"""Putting encoded messages in an order that the provider takes, for both of OpenAI's formats."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from . import portable
from .portable import encoded, encoded_items
from .quirks import Target
from .shapes import Json, word


class Piece(NamedTuple):
    """One message, encoded. Its user content is also kept apart, so that it can be merged."""

    side: Literal["system", "user", "assistant", "tool"]
    wire: bytes  # empty if nothing is left of the message
    parts: bytes = b""  # of a user's message, or the attachments that must follow a result
    text: bytes = b""  # of a user's message that is only text: a JSON string without its quotes


def user_message(parts: list[Json]) -> Json:
    """Plain text goes as a string, which is all that some servers take."""
    if all(len(part) == 2 and word(part, "text") for part in parts):
        return {"role": "user", "content": "\n".join([part["text"] for part in parts])}
    return {"role": "user", "content": parts}


def user_piece(parts: list[Json]) -> Piece:
    message = user_message(parts)
    text = encoded(message["content"])[1:-1] if isinstance(message["content"], str) else b""
    return Piece("user", encoded(message), encoded_items(parts), text)


def arrange(pieces: Iterable[Piece], target: Target, nod: bytes) -> list[bytes]:
    """Merge and bridge where the target needs it. `nod` is a short message of the assistant's."""
    wire: list[bytes] = []
    waiting: list[Piece] = []  # user content, held until the results or the user's run are over
    last = ""
    alternates = target.alternates

    def flush() -> None:
        if alternates and last == "tool":
            wire.append(nod)
        if alternates:
            wire.append(_merged(waiting))
        else:
            attachments = [piece for piece in waiting if piece.side == "tool"]
            wire.extend([_merged(attachments)] if attachments else [])
            wire.extend([piece.wire for piece in waiting if piece.side == "user"])
        waiting.clear()

    for piece in pieces:
        side, message, parts, _ = piece
        if side == "tool":
            wire.append(message)
            last = side
        elif side != "user" and message:
            if waiting:
                flush()
            elif (alternates and last == "assistant") or (target.user_first and not last):
                wire.append(_BRIDGE)
            wire.append(message)
            last = side
        if parts:
            waiting.append(piece)
    if waiting:
        flush()
    elif last in ("", "assistant"):
        wire.append(_BRIDGE)
    return wire


def _merged(run: list[Piece]) -> bytes:
    if len(run) == 1 and run[0].side == "user":
        return run[0].wire
    if all(piece.text for piece in run):
        return b'{"role":"user","content":"%b"}' % b"\\n\\n".join([piece.text for piece in run])
    return b'{"role":"user","content":[%b]}' % b",".join([piece.parts for piece in run])


_BRIDGE = encoded({"role": "user", "content": portable.USER_BRIDGE})
