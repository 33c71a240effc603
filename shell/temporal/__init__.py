"""Conversations that `turnfold worker` processes drive, with Temporal to hand out the work.

Theory of operation
-------------------
The log stays the only truth, and its lock and epochs keep every promise. Temporal adds one thing:
while a log has work, some live worker is looking at it. It is told only ids, positions and times.

A client signals *before* it appends, and names the position at which it will. The worker stays
until the log has reached that position and is idle. If the client takes too long, the worker fills
the position itself, so the late append conflicts, and is announced again. Wherever a client dies,
its input is therefore either absent or answered.

A worker that leaves says when the log's next deadline is, and the workflow sleeps until then.
"""

try:
    import temporalio  # noqa: F401
except ImportError as error:
    raise ImportError("Temporal needs `pip install 'turnfold[temporal]'`") from error

from ..blocking import RemoteConversation
from ..conversation import AsyncRemoteConversation

__all__ = ["AsyncRemoteConversation", "RemoteConversation"]
