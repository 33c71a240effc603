"""A tool that an MCP server runs: its arguments, its result, and its questions for the user."""

import asyncio
import base64
import hashlib
import logging
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attrs import evolve, field, frozen

from turnfold.core.schema import well_formed
from turnfold.core.schema.values import mended, with_defaults
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import IMAGE_TYPES, PDF, Document, Image, ToolCall, ToolResult
from turnfold.core.values.results import NO_OUTPUT
from turnfold.core.values.text import decode, encoding_of

from ...threads import call_user
from .. import CheckedTool, RunContext, ToolContext
from ..function_tool import Approval, ask_rule
from ..functions import MAX_NAME_LENGTH, VALID_NAME
from ..results import invalid_arguments
from ..shapes import Invalid, are_equal
from ..validation import validator

if TYPE_CHECKING:
    from mcp import types

Values = dict[str, Any]


class Arguments:
    """Values for a server's schema. If that is unusable here, the server checks them alone."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema

    @property
    def can_check(self) -> bool:
        return self._validate is not None

    def checked(self, values: Values) -> Values:
        """Raises `Invalid`."""
        return self._validate(values) if self._validate else values

    def completed(self, values: Values) -> Values:
        """Checked, and with the schema's defaults, unless it refuses its own. Raises `Invalid`."""
        if not self.can_check:
            return values
        with suppress(Invalid):
            values = self.checked(values)  # first, since it drops a null that means "unset"
        with suppress(Invalid):
            return self.checked(with_defaults(self._schema, values))
        return self.checked(values)

    def as_the_server_sees(self, values: Values) -> Values:
        """Also with the defaults that could not be sent, such as a null for a string."""
        filled: Values = with_defaults(well_formed(self._schema), self.completed(values))
        return filled

    def are_same(self, one: Values, other: Values) -> bool:
        with suppress(Invalid):
            one, other = self._bare(one), self._bare(other)
        return are_equal(one, other)

    @cached_property
    def _validate(self) -> Callable[[Values], Values] | None:
        try:
            return validator(self._schema)
        except TypeError:
            return None

    def _bare(self, values: Values) -> Any:
        if not self.can_check:
            return values
        return mended(self._schema, self.completed(values), trust_defaults=True)


# From a server's answer to what the model reads.

_CHARSET = re.compile(r'charset="?([\w-]+)')


def result_from(call: ToolCall, answer: "types.CallToolResult") -> ToolResult:
    parts = [_part(block) for block in answer.content]
    prose = [part for part in parts if isinstance(part, str)]
    media = tuple(part for part in parts if not isinstance(part, str))
    text, is_json = "\n".join(prose), False
    if answer.structured_content is not None:
        text, is_json = _with_data(prose, answer.structured_content)
    text = text or ("" if media else NO_OUTPUT)
    return ToolResult(call.id, text, answer.is_error, attachments=media, is_json=is_json)


def _with_data(prose: list[str], data: Any) -> tuple[str, bool]:
    """One text for both, and whether it is just a value's JSON. Most servers send data twice."""
    value = data
    if isinstance(data, dict) and data.keys() in ({"result"}, {"content"}):
        [value] = data.values()  # SDKs wrap a plain value, and give a list item by item
    if not prose:
        return dump(value), True
    if any(_spells(text, data) or _spells(text, value) for text in prose):
        return "\n".join(prose), len(prose) == 1 and prose[0] != value
    if isinstance(value, list) and len(value) == len(prose) and all(map(_spells, prose, value)):
        return dump(value), True
    return "\n".join([*prose, dump(data)]), False


def _spells(text: str, value: Any) -> bool:
    with suppress(ValueError):
        return bool(text == value or parse(text) == value)
    return False


def _part(block: Any) -> str | Image | Document:
    if block.type == "resource_link":
        return f"[resource {block.name}: {block.uri}]"
    content = block.resource if block.type == "resource" else block
    if hasattr(content, "text"):
        return str(content.text)
    media_type = getattr(content, "mime_type", None) or ""
    with suppress(ValueError, LookupError):
        encoded = getattr(content, "data", None) or getattr(content, "blob", "")
        data = base64.b64decode(encoded + "==", altchars=b"-_")
        if charset := _CHARSET.search(media_type.lower()):
            data = data.decode(charset[1]).encode()
        found = Document(data, "application/octet-stream").media_type  # by its bytes
        if found in IMAGE_TYPES:
            return Image(data)
        if found == PDF:
            return Document(data, name="resource.pdf")
        if encoding_of(data):
            return decode(data)
    return f"[{media_type or block.type} content, which cannot be shown]"


# A server's questions for the user, put to the application's callback.


_log = logging.getLogger("turnfold")


@frozen(kw_only=True)
class Question:
    server: str
    message: str
    schema: Mapping[str, Any] | None  # of the form to fill in
    url: str | None  # or else, where the user should go
    context: ToolContext | None  # of the call that asks, if that can be told


Answer = Mapping[str, Any] | bool | None
Elicit = Callable[[Question], Answer | Awaitable[Answer]]


@frozen(eq=False)
class CallOrigin:
    """Where a call came from, so that its progress and questions can go back there."""

    context: ToolContext
    loop: asyncio.AbstractEventLoop = field(factory=asyncio.get_running_loop)


_caller: ContextVar[CallOrigin] = ContextVar("turnfold_mcp_caller")


class Questions:
    """Those of one server."""

    def __init__(self, server: str, callback: Elicit | None) -> None:
        self._server, self.callback = server, callback
        self._callers: list[CallOrigin] = []

    @contextmanager
    def during(self, caller: CallOrigin) -> Iterator[None]:
        token = _caller.set(caller)
        self._callers.append(caller)
        try:
            yield
        finally:
            self._callers.remove(caller)
            _caller.reset(token)

    async def answer(
        self, context: object, params: "types.ElicitRequestParams"
    ) -> "types.ElicitResult":
        from mcp.types import ElicitResult

        # The older protocol does not say which call asks. With several, we do not guess.
        callers = [it for it in self._callers if it is _caller.get(None)] or self._callers
        question = Question(
            server=self._server,
            message=params.message,
            schema=getattr(params, "requested_schema", None),
            url=getattr(params, "url", None),
            context=callers[0].context if len(callers) == 1 else None,
        )
        # An async callback expects the application's event loop, not ours.
        loop = callers[0].loop if callers else asyncio.get_running_loop()
        try:
            assert self.callback is not None
            asking = asyncio.run_coroutine_threadsafe(call_user(self.callback, question), loop)
            return ElicitResult(**_reply(question, await asyncio.wrap_future(asking)))
        except Exception:
            _log.exception("a question of MCP server %r got no answer from `elicit`", self._server)
            return ElicitResult(action="cancel")


def _reply(question: Question, answer: object) -> dict[str, Any]:
    if answer is None or answer is False:
        return {"action": "cancel" if answer is None else "decline"}
    if answer is not True and not isinstance(answer, Mapping):
        raise TypeError(f"expected a dict, a bool or None, not {type(answer).__name__}")
    if question.schema is None:
        return {"action": "accept"}
    form = Arguments(dict(question.schema)).completed({} if answer is True else dict(answer))
    return {"action": "accept", "content": {k: v for k, v in form.items() if v is not None}}


# The tool itself.


def valid_name(name: str, *, distinct: bool = False) -> str:
    """MCP allows names that providers refuse. A digest keeps apart those that would then meet."""
    if VALID_NAME.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if VALID_NAME.fullmatch(plain) and not distinct:
        return plain
    return f"{plain[: MAX_NAME_LENGTH - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@frozen(slots=False, eq=False)
class MCPTool(CheckedTool):
    spec: ToolSpec
    timeout: float | None
    _server: str
    _name: str  # as the server knows it
    _approval: Approval
    _arguments: Arguments
    _call: Callable[[str, dict[str, Any], CallOrigin], Awaitable["types.CallToolResult"]]

    def qualified(self) -> "MCPTool":
        name = valid_name(f"{valid_name(self._server)}__{self._name}", distinct=True)
        return evolve(self, spec=evolve(self.spec, name=name))

    def check(self, call: ToolCall) -> str | ToolResult:
        try:
            return dump(self._arguments.completed(call.checked_arguments))
        except Invalid as faults:
            return invalid_arguments(call, self.spec, faults)

    def are_same(self, one: dict[str, Any], other: dict[str, Any]) -> bool:
        return self._arguments.are_same(one, other)

    async def needs_approval(self, call: ToolCall, context: RunContext) -> bool:
        if not self._arguments.can_check:  # a predicate could be misled by unchecked arguments
            return self._approval is not False
        arguments = self._arguments.as_the_server_sees(call.checked_arguments)
        # Under the server's name for it, so that a rule still holds when a clash renames the tool.
        return await ask_rule(self._approval, ToolCall(call.id, self._name, arguments), context)

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        try:
            arguments = self._arguments.checked(call.checked_arguments)
        except Invalid as faults:
            return invalid_arguments(call, self.spec, faults)
        return result_from(call, await self._call(self._name, arguments, CallOrigin(context)))
