"""What both chat protocols post: a whole history, of which only the news is taken."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from turnfold.adapters.tools.functions import NAME_RULE, VALID_NAME
from turnfold.adapters.tools.validation import object_schema
from turnfold.core.machine import ledger
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump
from turnfold.core.views.chat import actions
from turnfold.core.views.chat.access import Access
from turnfold.core.views.chat.transcript import MessageItem, Transcript, client_key, stored_key
from turnfold.core.views.chat.updates import Run, for_client

from ..errors import LoopError
from . import bodies
from .bodies import CLIENT_TOOL_CHARS, CLIENT_TOOLS, QUEUED_MESSAGES, forbidden, invalid, too_large
from .service import RequestContext
from .writing import Writer

_NO_RESULT = "The user's client gave no result."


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
    asked: str | None  # the id of its latest user message, whatever follows that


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
    verdicts = [it for it in post.verdicts if ledger.VERDICTS.get(before.state, it.id) is None]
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
                with _refusal_unless_old(post, key):
                    await writer.send(content, key)
    elif access.is_owner and (asked := post.asked and before.message(post.asked)):
        await _take_again(context, post, before, asked)
    after, access = await context.reader.read(id, context.caller, may_be_new=True)
    return after, access, _run(after, post, list(results))


async def _take_again(
    context: RequestContext, post: Post, transcript: Transcript, asked: MessageItem
) -> None:
    """A post with nothing new retries its turn if that has failed. Otherwise it only follows it."""
    if actions.has_failed(transcript.state, asked):
        async with _writer(context, post) as writer:
            await writer.resume()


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
    known, new = {it.id for it in transcript.messages() if not client_key(it.key)}, {}
    for id, read in post.messages.items():
        if id not in known and ledger.KEYS.get(transcript.state, stored_key(id)) is None:
            with _refusal_unless_old(post, id):
                new[bodies.checked_id("a message's id", id)] = bodies.checked_message(read())
        if len(new) > QUEUED_MESSAGES:
            raise too_large("the post", QUEUED_MESSAGES, "new messages")
    return new


@contextlib.contextmanager
def _refusal_unless_old(post: Post, message_id: str) -> Iterator[None]:
    """A client goes on posting a message that was refused. It was told when that was its last."""
    try:
        yield
    except LoopError as error:
        if message_id == post.asked or error.kind not in ("invalid_input", "too_large", "blocked"):
            raise


def _new_results(transcript: Transcript, post: Post, has_moved_on: bool) -> dict[str, ClientResult]:
    """A call that the client has seen and passed over must not hold up its next message."""
    results = {}
    for id in (item.call.id for item in for_client(transcript) if item.call.id in post.calls):
        if (read := post.calls[id]) is not None:
            results[id] = read()
        elif has_moved_on:
            results[id] = ClientResult(_NO_RESULT, is_error=True)
    return results


def _run(transcript: Transcript, post: Post, resolved: list[str]) -> Run:
    """A post that is repeated follows what it followed the first time."""
    state = transcript.state
    inputs = [ledger.KEYS.get(state, stored_key(id)) for id in post.messages]
    calls = [*(verdict.id for verdict in post.verdicts), *resolved]
    if not post.messages and not calls and (last := next(reversed([*post.calls]), None)):
        is_answered = ledger.RESULTS.get(state, last) is not None and state.turn is None
        calls = [last] if is_answered and not state.inbox else []
    if not calls and not any(inputs):
        return Run.under_way(state)
    queued = ledger.waiting_inputs(state) if calls and not inputs else ()  # the wait held them up
    return Run((*queued, *filter(None, inputs)), tuple(calls))
