"""A reply's bytes, within a limit that holds while they are being inflated.

httpx inflates each chunk whole, and a kilobyte that is compressed twice can fill a gigabyte.
"""

import zlib
from collections.abc import AsyncIterator, Iterable, Iterator

import httpx

ACCEPTED_ENCODINGS = "gzip, deflate"

_MAX_LAYERS = 4
_STEP_BYTES = 65_536


class Unreadable(Exception):
    """A body that is too large, or compressed in a way that was not asked for."""


async def chunks_of(reply: httpx.Response, limit: int) -> AsyncIterator[bytes]:
    # A mock, or a hook of the user's client, may have read and inflated it already.
    is_read = reply.is_stream_consumed
    encodings = [] if is_read else reply.headers.get_list("content-encoding", split_commas=True)
    layers = _layers([name.strip().lower() for name in encodings], limit)
    size = 0
    async for raw in reply.aiter_bytes() if is_read else reply.aiter_raw():
        size = _within(limit, size + len(raw))
        chunks: Iterable[bytes] = (raw,)
        for layer in layers:
            chunks = layer.inflate(chunks)
        for chunk in chunks:
            yield chunk


def _layers(encodings: list[str], limit: int) -> list["_Inflater"]:
    """Names that are no compression, such as "identity" or a mistaken "utf-8", are passed over."""
    count = sum(name in ("gzip", "x-gzip", "deflate") for name in encodings)
    if count > _MAX_LAYERS or "br" in encodings or "zstd" in encodings:
        raise Unreadable(f"the reply's content-encoding is not {ACCEPTED_ENCODINGS}, as was asked")
    return [_Inflater(limit) for _ in range(count)]


def _within(limit: int, size: int) -> int:
    if size > limit:
        raise Unreadable(f"the reply is larger than {limit:,} bytes")
    return size


class _Inflater:
    """One layer of gzip, zlib or bare deflate, told apart by its first byte."""

    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
        self._is_new = True

    def inflate(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in filter(None, chunks):
            if self._is_new and chunk[0] != 0x1F and chunk[0] & 0x0F != zlib.DEFLATED:
                self._zlib = zlib.decompressobj(-zlib.MAX_WBITS)
            self._is_new = False
            while not self._zlib.eof and (piece := self._step(chunk)):
                self._size = _within(self._limit, self._size + len(piece))
                chunk = self._zlib.unconsumed_tail
                yield piece

    def _step(self, chunk: bytes) -> bytes:
        try:
            return self._zlib.decompress(chunk, _STEP_BYTES)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from error
