"""The loop between a user, a language model and tools, as a fold over one log."""

from turnfold.adapters.executors import ExecutionContext
from turnfold.adapters.models.presets import model
from turnfold.adapters.tools import OutcomeUnknown, ToolContext
from turnfold.adapters.tools.functions import tool
from turnfold.adapters.tools.memory import memory_tools
from turnfold.adapters.tools.skills import skills_prompt
from turnfold.core.exchange import Delta
from turnfold.core.messages import Document, Image, Message, ToolCall, ToolResult
from turnfold.core.progress import Progress
from turnfold.core.replies import Reply
from turnfold.core.responses import (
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

from .agent import Agent, Compaction
from .conversations.asynchronous import AsyncConversation
from .conversations.blocking import Conversation
from .conversations.handlers import Handlers
from .conversations.listening import drain_burst
from .errors import LoopError
from .groups.asynchronous import AsyncGroup, Summarizer
from .groups.blocking import Group
from .logfiles import read_log, write_log
from .loop import arun_loop, run_loop
from .manual import execute_tool_calls, load_skills, tool_definitions

__all__ = [
    "Agent",
    "AsyncConversation",
    "AsyncGroup",
    "Compaction",
    "Continue",
    "Conversation",
    "Delta",
    "Document",
    "Done",
    "Error",
    "ExecutionContext",
    "Group",
    "Handlers",
    "Image",
    "LoopError",
    "Message",
    "OutcomeUnknown",
    "Progress",
    "Reply",
    "Summarizer",
    "Timeline",
    "ToolCall",
    "ToolContext",
    "ToolResult",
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
    "write_log",
]
