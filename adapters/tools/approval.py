"""Whether a call must wait for a person."""

import inspect
from collections.abc import Awaitable, Callable

from turnfold.core.values.messages import ToolCall

from ..threads import user_threads
from .signatures import is_async

Approval = bool | Callable[[ToolCall], bool | Awaitable[bool]]


async def needs_approval(rule: Approval, call: ToolCall) -> bool:
    """Ask the rule. One that raises has not shown the call to be safe."""
    if not callable(rule):
        return rule
    try:
        answer = rule(call) if is_async(rule) else await user_threads.run(rule, call)
        return bool(await answer if inspect.isawaitable(answer) else answer)
    except Exception:
        return True
