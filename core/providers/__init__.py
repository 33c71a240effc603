"""Pure translation between the neutral messages and each wire format.

Writers make requests that are valid by construction. Readers take whatever real servers send,
and keep what they do not understand so that it can go back unchanged.
"""

from .faults import http_fault
from .protocol import Dialect, StreamFold
from .registry import (
    dialect,
    dialect_of_messages,
    dialect_of_response,
    encode_request,
    has_native_output,
    read_any_response,
)
from .reply import ReplyReader

__all__ = [
    "Dialect",
    "ReplyReader",
    "StreamFold",
    "dialect",
    "dialect_of_messages",
    "dialect_of_response",
    "encode_request",
    "has_native_output",
    "http_fault",
    "read_any_response",
]
