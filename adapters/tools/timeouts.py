"""Timeouts as users give them: for a call, an approval, a deferred result or a subagent."""

from typing import Any

from turnfold.core.values.scalars import optional_seconds


def checked_timeout(value: Any, name: str = "timeout") -> float | None:
    """Seconds, or None for no limit."""
    if value is None:
        return None
    rule = f"{name} must be a positive number of seconds, or None, not {value!r}"
    if not hasattr(value, "__float__"):
        raise TypeError(rule)
    if not value > 0:
        raise ValueError(rule)
    return optional_seconds(value)
