"""Streaming a run in a chat protocol: what the protocols share."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Literal

from turnfold.adapters.stores import StoreError
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Text
from turnfold.core.values.problem import Problem
from turnfold.core.views.chat.access import Access, visible_problem
from turnfold.core.views.chat.transcript import CallItem, Item, MessageItem, Transcript, is_drafting
from turnfold.core.views.chat.updates import Run, in_protocol

from ..errors import LoopError
from .reading import News, Reader
from .service import frame

Kind = Literal["text", "reasoning"]

_LOST = Problem("store_error", "The conversation could not be read.")


class Encoder(ABC):
    """It knows what its client has been told, and writes the frames that tell it the rest."""

    def __init__(self, transcript: Transcript, access: Access) -> None:
        self.transcript, self.access = transcript, access
        self._frames: list[str | Callable[[], str]] = []
        self.turns: set[int] = set()  # that answer the run
        self._draft: str | None = None  # the text told of a reply that is yet to be stored
        self._open: tuple[Kind, str] | None = None

    async def stream(self, reader: Reader, id: str, run: Run) -> AsyncGenerator[str, None]:
        self.turns = run.turns(self.transcript.state)
        self.begin()
        if self.turns:
            self.begin_turn(min(self.turns))
        self._show(self.transcript.items, is_live=False)
        try:
            if run.outcome(self.transcript.state) is None:
                yield await self._flush()
                async with contextlib.aclosing(reader.follow(id, self.transcript)) as following:
                    async for news in following:
                        if self._on_news(run, news):
                            break
                        yield await self._flush()
        except (LoopError, StoreError):
            yield await self._end(_LOST)
            raise
        outcome = run.outcome(self.transcript.state)
        yield await self._end(outcome if isinstance(outcome, Problem) else None)

    # What a protocol says.

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def begin_turn(self, number: int) -> None: ...

    @abstractmethod
    def open_text(self, kind: Kind, reply: str) -> None: ...

    @abstractmethod
    def add_text(self, kind: Kind, reply: str, text: str) -> None: ...

    @abstractmethod
    def close_text(self, kind: Kind, reply: str) -> None: ...

    @abstractmethod
    def take_back(self, reply: str) -> None:
        """The text that was told under this name is not, or no longer, a part of the history."""

    @abstractmethod
    def has_text(self, item: MessageItem) -> bool:
        """Whether the client had this reply already."""

    @abstractmethod
    def show_call(self, item: CallItem) -> None:
        """Tell whatever is new about it."""

    @abstractmethod
    def end(self, problem: Problem | None) -> None: ...

    def write(self, json: str | Callable[[], str]) -> None:
        """A function may block, and is called in a thread."""
        self._frames.append(json)

    # When it says it.

    def _on_news(self, run: Run, news: News) -> bool:
        """Whether the run is over."""
        for transcript, item in news:
            if isinstance(item, Delta):
                self._on_delta(item)
            elif self._on_event(run, transcript, item):
                return True
        return False

    def _on_event(self, run: Run, transcript: Transcript, event: e.Event) -> bool:
        if isinstance(event, e.ModelFailed | e.DriverStarted | e.TurnEnded):
            self._drop_draft(self.transcript.next_reply)
        before, self.transcript = self.transcript, transcript
        self._catch_up(run, before.state.seq)
        if isinstance(event, e.ModelReplied) and self._draft:  # it was stored without that text
            self._drop_draft(before.next_reply)
        elif isinstance(event, e.ModelReplied):
            self._close()
        return run.outcome(transcript.state) is not None

    def _catch_up(self, run: Run, seq: int) -> None:
        known, self.turns = self.turns, run.turns(self.transcript.state)
        for number in sorted(self.turns - known):
            self.begin_turn(number)
        self._show(self.transcript.changed_since(seq), is_live=True)

    def _show(self, items: Iterable[Item], is_live: bool) -> None:
        for item in items:
            shown = in_protocol(item, self.access) if item.turn in self.turns else None
            if isinstance(shown, CallItem):
                self.show_call(shown)
            elif shown is None or not shown.reply:
                continue
            elif not shown.is_discarded:
                self._show_reply(shown)
            elif is_live:
                self.take_back(shown.reply)

    def _show_reply(self, item: MessageItem) -> None:
        if self._draft is None and self.has_text(item):
            return
        draft, text = self._draft or "", item.message.text
        unbroken = "".join(part.text for part in item.message.parts if isinstance(part, Text))
        whole = next((it for it in (text, unbroken) if it.startswith(draft)), None)
        if whole is not None:
            self._add("text", item.reply, whole.removeprefix(draft))
        elif "".join(draft.split()) != "".join(text.split()):
            self._drop_draft(item.reply)
            self._add("text", item.reply, text)
        self._close()
        self._draft = None

    def _on_delta(self, delta: Delta) -> None:
        state, reply = self.transcript.state, self.transcript.next_reply
        if not is_drafting(state) or state.turns_begun not in self.turns:
            return
        if delta.type == "reset":
            self._drop_draft(reply)
            return
        self._add(delta.type, reply, delta.text)
        if delta.type == "text":
            self._draft = (self._draft or "") + delta.text

    def _add(self, kind: Kind, reply: str, text: str) -> None:
        if text and self._open != (kind, reply):
            self._close()
            self.open_text(kind, reply)
            self._open = kind, reply
        if text:
            self.add_text(kind, reply, text)

    def _close(self) -> None:
        if self._open is not None:
            self.close_text(*self._open)
            self._open = None

    def _drop_draft(self, reply: str) -> None:
        self._close()
        if self._draft:
            self.take_back(reply)
        self._draft = None

    async def _end(self, problem: Problem | None) -> str:
        self._close()
        self.end(problem and visible_problem(problem, self.access))
        return await self._flush()

    async def _flush(self) -> str:
        frames, self._frames = self._frames, []
        texts = [it if isinstance(it, str) else await asyncio.to_thread(it) for it in frames]
        return "".join(map(frame, texts))
