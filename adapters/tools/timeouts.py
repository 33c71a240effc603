"""Timeouts as users give them: for a call, an approval, a deferred result or a subagent."""

from typing import Any

_CENTURY = 100 * 365 * 86_400


def checked_timeout(value: Any, name: str = "timeout") -> float | None:
    """Seconds, or None for no limit. So is `inf` or `sys.maxsize`, which no deadline could hold."""
    if value is None:
        return None
    rule = f"{name} must be a positive number of seconds, or None, not {value!r}"
    if not hasattr(value, "__float__"):
        raise TypeError(rule)
    if not value > 0:
        raise ValueError(rule)
    if value > _CENTURY:
        return None
    return value if type(value) is int else float(value)
