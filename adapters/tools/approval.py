"""Whether a call must wait for a person."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from turnfold.core.values.messages import ToolCall

from .callbacks import call_user
from .context import RunContext
from .signatures import asks_for_context, open_parameters

_Answer = bool | Awaitable[bool]
Approval = bool | Callable[[ToolCall], _Answer] | Callable[[ToolCall, RunContext[Any]], _Answer]


async def ask_rule(rule: Approval, call: ToolCall, context: RunContext) -> bool:
    """What the rule says. It may raise."""
    if not callable(rule):
        return rule
    if (second := _context_parameter(rule)) is None:
        return bool(await call_user(rule, call))
    if second.kind is second.KEYWORD_ONLY:
        return bool(await call_user(partial(rule, **{second.name: context}), call))
    return bool(await call_user(rule, call, context))


def _context_parameter(rule: Callable[..., Any]) -> inspect.Parameter | None:
    """A second parameter with a default is the rule's own, as in `lambda call, limit=100: ...`."""
    try:
        _, second, *_ = open_parameters(rule)
    except ValueError:  # it has fewer, or is a builtin that does not say
        return None
    if second.kind in (second.VAR_POSITIONAL, second.VAR_KEYWORD):
        return None
    return second if second.default is second.empty or asks_for_context(second, rule) else None
