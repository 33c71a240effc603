"""The things that a chat shows."""

from typing import Literal

from attrs import frozen

from turnfold.core.values.messages import Message, ToolCall, ToolResult
from turnfold.core.values.problem import Problem

CallStatus = Literal[
    "running", "awaiting_approval", "waiting", "done", "failed", "denied", "not_run", "unknown"
]


@frozen(kw_only=True)
class _Item:
    id: str = ""
    at: int = 0
    turn: int = 0  # 0 for what was added or imported
    reply: str = ""  # names the reply of the model that it is a part of


@frozen
class MessageItem(_Item):
    message: Message
    key: str | None = None
    author: str | None = None
    is_discarded: bool = False  # an answer that was sent back to the model


@frozen
class CallItem(_Item):
    call: ToolCall
    status: CallStatus = "running"
    is_new: bool = False  # it is yet to be screened or started, so its arguments may change
    subagent: str | None = None  # the name of the one that made it
    is_client_tool: bool = False
    approval_id: str | None = None  # once approval has been asked for
    due_at: int | None = None
    by: str | None = None
    denial: str | None = None  # the reason, once it has been denied
    result: ToolResult | None = None


@frozen
class ErrorItem(_Item):
    """A turn that ended without an answer."""

    problem: Problem


Item = MessageItem | CallItem | ErrorItem
