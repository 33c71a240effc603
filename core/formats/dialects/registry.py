"""The three formats, each put together from its writer, its reader and its stream fold."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from returns.result import Failure, Result, Success

from turnfold.core.values.config import DialectName, ModelSpec, ToolSpec
from turnfold.core.values.exchange import Fault, Request, Response
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message, from_model
from turnfold.core.values.problem import Problem

from .anthropic import read as anthropic_read
from .anthropic import write as anthropic_write
from .anthropic.stream import AnthropicFold
from .chat import read as chat_read
from .chat import write as chat_write
from .chat.stream import ChatFold
from .faults import fault_in, invalid_response
from .portable import encoded, is_blank, is_instruction
from .protocol import Dialect, StreamFold
from .quirks import Target, target_for
from .responses import read as responses_read
from .responses import write as responses_write
from .responses.stream import ResponsesFold
from .shapes import Json, as_object, plain


class _Format(NamedTuple):
    name: DialectName
    define: Callable[[ToolSpec], Json]
    write: Callable[[Sequence[Message], Target], list[Json]]
    encode_history: Callable[[str, Sequence[Message], Target], list[bytes]]
    read_body: Callable[[Json, str], Response | Fault]
    read_entry: Callable[[Json, str], list[Message]]
    fold: Callable[[Callable[[Json], Result[Response, Fault]]], StreamFold]

    def read_response(self, body: Mapping[str, Any], origin: str) -> Result[Response, Fault]:
        try:
            read = fault_in(body) or self.read_body(as_object(body, "the body"), origin)
        except (ValueError, TypeError) as error:  # TypeError: a value that JSON cannot hold
            read = invalid_response(str(error))
        return Failure(read) if isinstance(read, Fault) else Success(read)

    def stream(self, origin: str) -> StreamFold:
        return self.fold(lambda body: self.read_response(body, origin))

    def write_messages(
        self, messages: Sequence[Message], origin: str, *, keep_ids: Container[str] = ()
    ) -> list[Json]:
        target = target_for(self.name, origin)
        if keep_ids:
            is_valid = target.valid_id
            target = target._replace(valid_id=lambda id: id in keep_ids or is_valid(id))
        return self.write(messages, target)

    def read_messages(
        self, dicts: Sequence[Any], origin: str
    ) -> Result[tuple[Message, ...], Problem]:
        messages: list[Message] = []
        for index, entry in enumerate(dicts):
            try:
                messages += self.read_entry(as_object(plain(entry), "it"), origin)
            except ValueError as error:
                return Failure(Problem("invalid_input", f"messages[{index}]: {error}"))
        return Success(tuple(_as_replies(messages, self.name)))

    def tool_definition(self, spec: ToolSpec) -> Json:
        return self.define(spec)


def _as_replies(messages: list[Message], name: DialectName) -> Iterator[Message]:
    """Responses lists each item of a reply on its own, and Anthropic lets calls be spread out."""
    for is_reply, run in groupby(messages, lambda item: item.role in ("assistant", "tool_call")):
        items = list(run)
        is_spread = name == "anthropic" and any(item.tool_calls for item in items[:-1])
        if is_spread or (is_reply and name == "openai-responses"):
            items = [from_model(tuple([part for item in items for part in item.parts]))]
        yield from items


_FORMATS: dict[DialectName, _Format] = {
    "anthropic": _Format(
        "anthropic",
        anthropic_write.tool_definition,
        anthropic_write.write_messages,
        anthropic_write.encode_history,
        anthropic_read.read_response,
        anthropic_read.read_message,
        AnthropicFold,
    ),
    "openai": _Format(
        "openai",
        chat_write.tool_definition,
        chat_write.write_messages,
        chat_write.encode_history,
        chat_read.read_response,
        chat_read.read_message,
        ChatFold,
    ),
    "openai-responses": _Format(
        "openai-responses",
        responses_write.tool_definition,
        responses_write.write_messages,
        responses_write.encode_history,
        responses_read.read_response,
        responses_read.read_message,
        ResponsesFold,
    ),
}


def dialect(name: DialectName) -> Dialect:
    return _format(name)


def _format(name: DialectName | None) -> _Format:
    if name not in _FORMATS:
        raise ValueError(f"{name!r} is not a wire format: use one of {', '.join(_FORMATS)}")
    return _FORMATS[name]


def has_native_output(spec: ModelSpec) -> bool:
    """Whether the provider itself can hold an answer to a JSON Schema."""
    return spec.dialect is not None and spec.provider != "deepseek"


def encode_request(request: Request) -> bytes:
    """The whole body. What seldom changes comes first, so successive bodies share a prefix."""
    model, messages = request.model, list(request.messages)
    form = _format(model.dialect)
    opening = next(
        (at for at, item in enumerate(messages) if not is_instruction(item)), len(messages)
    )
    instructions = [request.system, *(message.text for message in messages[:opening])]
    system = "\n\n".join([text for text in instructions if not is_blank(text)])
    target = target_for(form.name, model.provider)
    history = form.encode_history(system, messages[opening:], target)
    head, tail = _frame(model, request.tools, request.stream)
    return b"".join([head, *history, tail])


@lru_cache(maxsize=256)
def _frame(model: ModelSpec, tools: tuple[ToolSpec, ...], stream: bool) -> tuple[bytes, bytes]:
    """All that comes before the history and after it."""
    form = _format(model.dialect)
    target = target_for(form.name, model.provider)
    renamed = {"max_tokens": target.max_tokens_field}
    settings = {renamed.get(key, key): value for key, value in parse(model.settings).items()}
    definitions = [*map(form.define, tools), *(settings.pop("tools", None) or ())]
    fields = {"model": model.name, **target.defaults, **settings, "tools": definitions or None}
    if not definitions:  # these are refused in a request without tools, such as a summary's
        fields |= {"tool_choice": None, "parallel_tool_calls": None}
    asks_for_usage = form.name == "openai" and not target.reports_usage_unasked
    options = fields.pop("stream_options", {"include_usage": True} if asks_for_usage else None)
    head = encoded({key: value for key, value in fields.items() if value is not None})
    streaming = {"stream": True} | ({"stream_options": options} if options else {})
    return head[:-1] + b",", b"," + encoded(streaming)[1:] if stream else b"}"
