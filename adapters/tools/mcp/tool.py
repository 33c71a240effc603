"""A tool that an MCP server runs."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from turnfold.core.formats.dialects.portable import IMAGE_TYPES
from turnfold.core.machine.calls import default_arguments
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import Document, Image, ToolCall, ToolResult
from turnfold.core.values.results import NO_OUTPUT

from .. import ToolContext
from ..approval import Approval, needs_approval
from ..functions import MAX_NAME_LENGTH, VALID_NAME
from ..parameters import validator
from ..results import invalid_arguments
from ..shapes import Invalid

if TYPE_CHECKING:
    from mcp.types import CallToolResult


def valid_name(name: str, *, distinct: bool = False) -> str:
    """MCP allows names that providers refuse. A digest keeps apart those that would then meet."""
    if VALID_NAME.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if VALID_NAME.fullmatch(plain) and not distinct:
        return plain
    return f"{plain[: MAX_NAME_LENGTH - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@frozen(slots=False, eq=False)
class MCPTool:
    spec: ToolSpec
    timeout: float | None
    _server: str
    _name: str  # as the server knows it
    _approval: Approval
    _call: Callable[[str, dict[str, Any]], Awaitable["CallToolResult"]]

    def qualified(self) -> "MCPTool":
        name = valid_name(f"{valid_name(self._server)}__{self._name}", distinct=True)
        return evolve(self, spec=evolve(self.spec, name=name))

    @cached_property
    def _validate(self) -> Callable[[dict[str, Any]], dict[str, Any]] | None:
        """None if the server's schema is unusable here. The server then checks alone."""
        try:
            return validator(parse(self.spec.schema))
        except TypeError:
            return None

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        if self._validate is None:  # a predicate could be misled by unchecked arguments
            return True
        try:
            arguments = self._validate(call.arguments)
        except Invalid as faults:
            return invalid_arguments(call, self.spec, faults)
        # Under the server's name for it, so that a rule still holds when a clash renames the tool.
        checked = ToolCall(call.id, self._name, default_arguments(self.spec) | arguments)
        return await needs_approval(self._approval, checked)

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        try:
            arguments = self._validate(call.arguments) if self._validate else call.arguments
        except Invalid as faults:
            return invalid_arguments(call, self.spec, faults)
        answer = await self._call(self._name, arguments)
        parts = [_part(block) for block in answer.content]
        prose = [part for part in parts if isinstance(part, str)]
        media = tuple(part for part in parts if not isinstance(part, str))
        if not prose and answer.structured_content is not None:
            prose = [dump(answer.structured_content)]
        text = "\n".join(prose) or ("" if media else NO_OUTPUT)
        return ToolResult(call.id, text, answer.is_error, attachments=media)


def _part(block: Any) -> str | Image | Document:
    if block.type == "resource_link":
        return f"[resource {block.name}: {block.uri}]"
    content = block.resource if block.type == "resource" else block
    if hasattr(content, "text"):
        return str(content.text)
    data = getattr(content, "data", None) or getattr(content, "blob", "")
    with suppress(ValueError):
        # Providers refuse data that is not of its stated type, so go by the data.
        picture = Image("".join(data.split()))
        if picture.media_type in IMAGE_TYPES:
            return picture
        return Document(picture.data, name="resource.pdf")
    return f"[{getattr(content, 'mime_type', None) or block.type} content, which cannot be shown]"
