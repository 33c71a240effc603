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
from turnfold.core.steps import (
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
from turnfold.core.timeline import Timeline
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Document, Image, Message, ToolCall, ToolResult
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from .agent import Agent, Compaction
from .blocking import Conversation, Group, RemoteConversation
from .code_mode import code_tool
from .conversation import AsyncConversation, AsyncRemoteConversation
from .errors import LoopError
from .group import AsyncGroup, Summarizer
from .handlers import Handlers
from .listening import drain_burst
from .logfiles import read_log, write_log
from .run_loop import arun_loop, execute_tool_calls, load_skills, run_loop, tool_definitions
from .worker import Worker
from .workflow import CallFailed, Flow, workflow

__all__ = [
    "Agent",
    "AsyncConversation",
    "AsyncGroup",
    "AsyncRemoteConversation",
    "Block",
    "CallFailed",
    "Compaction",
    "Continue",
    "Conversation",
    "Deferred",
    "Delta",
    "Document",
    "Done",
    "Error",
    "ExecutionContext",
    "Flow",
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
    "code_tool",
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
    "workflow",
    "workspace_tools",
    "write_log",
]
