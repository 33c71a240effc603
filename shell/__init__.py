"""The loop between a user, a language model and tools, as a fold over one log."""

from turnfold.adapters.executors import ExecutionContext
from turnfold.adapters.guards import Block, Guard, Replace
from turnfold.adapters.models.presets import model
from turnfold.adapters.prices import Price
from turnfold.adapters.tools import Deferred, OutcomeUnknown, RunContext, ToolContext
from turnfold.adapters.tools.functions import tool
from turnfold.adapters.tools.memory import memory_tools
from turnfold.adapters.tools.skills import skills_prompt
from turnfold.adapters.tools.workspace import workspace_tools
from turnfold.core.context.timeline import Timeline
from turnfold.core.formats.responses import (
    Continue,
    Done,
    Error,
    add_tool_results,
    conversation_complete,
    extract_text,
    extract_tool_uses,
    format_tool_results_message,
    process_response,
)
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Document, Image, Message, ToolCall, ToolResult
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from .api.agent import Agent, Compaction
from .api.conversation import AsyncConversation
from .api.group import AsyncGroup, Summarizer
from .api.handlers import Handlers
from .api.listening import drain_burst
from .api.logfiles import read_log, write_log
from .api.manual import execute_tool_calls, load_skills, tool_definitions
from .api.remote import AsyncRemoteConversation
from .api.run_loop import arun_loop, run_loop
from .api.worker import Worker
from .errors import LoopError
from .sync.conversation import Conversation
from .sync.group import Group
from .sync.remote import RemoteConversation

__all__ = [
    "Agent",
    "AsyncConversation",
    "AsyncGroup",
    "AsyncRemoteConversation",
    "Block",
    "Compaction",
    "Continue",
    "Conversation",
    "Deferred",
    "Delta",
    "Document",
    "Done",
    "Error",
    "ExecutionContext",
    "Group",
    "Guard",
    "Handlers",
    "Image",
    "LoopError",
    "Message",
    "OutcomeUnknown",
    "Price",
    "Progress",
    "RemoteConversation",
    "Replace",
    "Reply",
    "RunContext",
    "Summarizer",
    "Timeline",
    "ToolCall",
    "ToolContext",
    "ToolResult",
    "Worker",
    "add_tool_results",
    "arun_loop",
    "conversation_complete",
    "drain_burst",
    "execute_tool_calls",
    "extract_text",
    "extract_tool_uses",
    "format_tool_results_message",
    "load_skills",
    "memory_tools",
    "model",
    "process_response",
    "read_log",
    "run_loop",
    "skills_prompt",
    "tool",
    "tool_definitions",
    "workspace_tools",
    "write_log",
]
