"""A tool that an MCP server runs."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import ToolCall, ToolResult

from .. import CheckedTool, RunContext, ToolContext
from ..approval import Approval, ask_rule
from ..functions import MAX_NAME_LENGTH, VALID_NAME
from ..results import invalid_arguments
from ..shapes import Invalid
from .arguments import Arguments
from .content import result_from
from .elicitation import CallOrigin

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
class MCPTool(CheckedTool):
    spec: ToolSpec
    timeout: float | None
    _server: str
    _name: str  # as the server knows it
    _approval: Approval
    _arguments: Arguments
    _call: Callable[[str, dict[str, Any], CallOrigin], Awaitable["CallToolResult"]]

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
