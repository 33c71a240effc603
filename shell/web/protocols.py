"""What the chat protocols share.

A client posts its whole history, of which `take` stores only the news. An `Encoder` then streams
the run that answers it.
"""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from typing import Any, Literal, NamedTuple

from turnfold.adapters.stores import StoreError
from turnfold.adapters.tools.functions import NAME_RULE, VALID_NAME
from turnfold.adapters.tools.validation import object_schema
from turnfold.core.values import events as e
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.exchange import Delta
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Text
from turnfold.core.values.problem import Problem
from turnfold.core.views.chat.access import Access, visible_problem
from turnfold.core.views.chat.actions import has_failed, is_edit, was_redacted
from turnfold.core.views.chat.transcript import (
    CallItem,
    Item,
    MessageItem,
    Transcript,
    client_key,
    is_drafting,
)
from turnfold.core.views.chat.updates import Run, for_client, in_protocol

from ..errors import LoopError
from . import bodies
from .bodies import CLIENT_TOOL_CHARS, CLIENT_TOOLS, QUEUED_MESSAGES, forbidden, invalid, too_large
from .reading import News, Reader
from .service import RequestContext, frame
from .writing import Writer

Kind = Literal["text", "reasoning"]

_NO_RESULT = "The user's client gave no result."
_LOST = Problem("store_error", "The conversation could not be read.")


class Verdict(NamedTuple):
    id: str
    is_approved: bool
    reason: str = ""
    arguments: Mapping[str, Any] | None = None


class ClientResult(NamedTuple):
    value: object
    is_error: bool = False


class Post(NamedTuple):
    id: str
    # The user messages since the last reply, by id. An earlier one claims to have been answered,
    # so it is history. Each is read only if it is new.
    messages: Mapping[str, Callable[[], Sequence[bodies.Piece]]]
    verdicts: Sequence[Verdict]
    calls: Mapping[str, Callable[[], ClientResult] | None]  # all in the history, with any result
    tools: tuple[ToolSpec, ...]
    asked: str  # the id of its latest user message, if any, whatever follows that
    last_text: str | None  # if it ends with that message
    regenerates: bool = False


def client_tools(
    context: RequestContext, given: Iterable[tuple[str, str, Any]]
) -> tuple[ToolSpec, ...]:
    """From each one's name, description and schema."""
    if (listed := list(given)) and not context.service.client_tools:
        raise forbidden("this server takes no tools from clients: see client_tools")
    if len(listed) > CLIENT_TOOLS:
        raise too_large("the list of tools", CLIENT_TOOLS, "tools")
    tools = tuple(_client_tool(*each) for each in listed)
    if len({tool.name for tool in tools}) < len(tools):
        raise invalid("two of the client's tools have the same name")
    return tools


def _client_tool(name: str, description: str, parameters: Any) -> ToolSpec:
    if not VALID_NAME.fullmatch(name):
        raise invalid(f"{name[:100]!r} cannot name a tool: {NAME_RULE}")
    try:
        schema = dump(object_schema({} if parameters is None else parameters))
    except TypeError as error:
        raise invalid(f"the tool {name!r}: {error}") from None
    if len(description) + len(schema) > CLIENT_TOOL_CHARS:
        raise too_large(f"the tool {name!r}", CLIENT_TOOL_CHARS, "characters")
    return ToolSpec(name, description, schema, client=True)


async def take(context: RequestContext, post: Post) -> tuple[Transcript, Access, Run]:
    """Store what is new in a post, and say what its response is to follow."""
    id = bodies.checked_id("a conversation's id", post.id)
    if "/" in id or id in (".", ".."):  # or no other route could name it
        raise invalid("a conversation's id must fit in one segment of a path")
    before, access = await context.reader.read(id, context.caller, may_be_new=True)
    context.take_stream()
    messages = _new_messages(before, post)
    if post.last_text is not None:  # a verdict that came too late is history by now
        pending = {call.id for call in before.state.pending_approvals}
        post = post._replace(verdicts=[it for it in post.verdicts if it.id in pending])
    verdicts = [it for it in post.verdicts if not before.is_decided(it.id)]
    results = _new_results(before, post, has_moved_on=bool(messages))
    if messages and not access.is_owner:
        raise forbidden("only the conversation's owner may send messages")
    if messages or verdicts or results:
        async with _writer(context, post, may_be_new=bool(messages)) as writer:
            for verdict in verdicts:
                if verdict.is_approved:
                    await writer.approve(verdict.id, verdict.arguments)
                else:
                    await writer.deny(verdict.id, verdict.reason)
            for call_id, (value, is_error) in results.items():
                await writer.resolve(call_id, value, is_error=is_error, is_clients=True)
            for key, content in messages.items():
                with _unless_refused(is_old=key != post.asked):
                    await writer.send(content, key)
    elif access.is_owner and (asked := before.message(post.asked)):
        await _take_again(context, post, before, asked)
    after, access = await context.reader.read(id, context.caller, may_be_new=True)
    answered = [*(verdict.id for verdict in post.verdicts), *results]
    return after, access, Run.of_post(after, list(post.messages), answered, list(post.calls))


async def _take_again(
    context: RequestContext, post: Post, transcript: Transcript, asked: MessageItem
) -> None:
    """A post with nothing new may edit, retry or regenerate. Otherwise it only follows its turn."""
    state, text = transcript.state, post.last_text
    versions = transcript.versions(post.asked)
    if text is not None and asked.is_editable and is_edit(state, versions, text):
        content = bodies.checked_message(post.messages[post.asked]())
        async with _writer(context, post) as writer:
            if await writer.edit(versions, content, post.asked):
                return
    is_open = state.turn is not None and asked.seq in state.turn.inputs
    if has_failed(state, asked):
        async with _writer(context, post) as writer:
            await writer.resume()
    elif post.regenerates and text is not None and not is_open and asked not in transcript.queued():
        async with _writer(context, post) as writer:
            await writer.regenerate(asked)


@contextlib.asynccontextmanager
async def _writer(
    context: RequestContext, post: Post, *, may_be_new: bool = False
) -> AsyncIterator[Writer]:
    async with context.writer(post.id, may_be_new=may_be_new) as writer:
        if writer.access.is_owner and context.service.client_tools:
            await writer.declare(post.tools)
        yield writer


def _new_messages(transcript: Transcript, post: Post) -> dict[str, list[bodies.Piece]]:
    # A message that came another way has no key of this client's, and goes by its item's id.
    known = {it.id for it in transcript.messages() if not client_key(it.key)}
    new: dict[str, list[bodies.Piece]] = {}
    for id, read in post.messages.items():
        seq = transcript.input_of(id)
        # One that was taken back has a key that is free, but comes again only as the latest.
        if id in known or seq or (seq is not None and id != post.asked):
            new.clear()  # what is not stored before it was refused
        elif was_redacted(transcript.state, versions := transcript.versions(id)):
            stored = versions[-1].message  # which has been taken back since
            new[id] = [*filter(None, [stored.text]), *stored.attachments]
        else:
            with _unless_refused(is_old=id != post.asked):
                new[bodies.checked_id("a message's id", id)] = bodies.checked_message(read())
        if len(new) > QUEUED_MESSAGES:
            raise too_large("the post", QUEUED_MESSAGES, "new messages")
    return new


@contextlib.contextmanager
def _unless_refused(*, is_old: bool) -> Iterator[None]:
    """A client goes on posting what was refused. It was told so when that was its latest."""
    try:
        yield
    except LoopError as error:
        if not is_old or error.kind not in ("invalid_input", "too_large", "blocked"):
            raise


def _new_results(transcript: Transcript, post: Post, has_moved_on: bool) -> dict[str, ClientResult]:
    """A call that the client has seen and passed over must not hold up its next message."""
    results = {}
    for id in (item.call.id for item in for_client(transcript) if item.call.id in post.calls):
        if has_moved_on:
            results[id] = ClientResult(_NO_RESULT, is_error=True)
        if (read := post.calls[id]) is not None:
            with _unless_refused(is_old=has_moved_on):
                results[id] = read()
    return results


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
