"""What `tool()` may say about a function, and which values make sense."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .approval import Approval
from .timeouts import checked_timeout

_FLAGS = ("repeatable", "background", "exclusive", "searchable", "final")
_TIMEOUTS = ("timeout", "approval_timeout")


class Options(NamedTuple):
    name: str | None = None
    description: str | None = None
    schema: Mapping[str, Any] | None = None
    repeatable: bool = False
    needs_approval: Approval = False
    timeout: float | None = 30.0
    approval_timeout: float | None = None
    background: bool = False
    exclusive: bool = False
    searchable: bool = False
    final: bool = False
    enabled: Callable[[Any], object] | None = None


def changes_in(given: Options) -> dict[str, Any]:
    """The options that are not at their defaults, normalised. Raises for one that is unusable."""
    options = given._asdict()
    for name in ("name", "description"):
        if not isinstance(options[name], str | None):
            raise TypeError(f"{name} must be text, not {options[name]!r}")
    if not (isinstance(given.needs_approval, bool) or callable(given.needs_approval)):
        raise TypeError("needs_approval must be a bool or a function of the call")
    if not (given.enabled is None or callable(given.enabled)):
        raise TypeError(f"enabled must be a function of a RunContext, not {given.enabled!r}")
    options |= {name: checked_flag(name, options[name]) for name in _FLAGS}
    options |= {name: checked_timeout(options[name], name) for name in _TIMEOUTS}
    return {name: it for name, it in options.items() if it != Options._field_defaults[name]}


def check_together(options: Options) -> None:
    if options.approval_timeout is not None and options.needs_approval is False:
        raise ValueError("approval_timeout needs needs_approval, or no call would ever wait")
    if options.background and options.final:
        raise ValueError("a background tool cannot be final: its turn does not wait for its result")
    if options.background and options.exclusive:
        raise ValueError("a background tool cannot be exclusive: other calls run beside it")


def checked_flag(name: str, value: object) -> bool:
    # Text and functions are always true, whatever they were meant to say.
    if isinstance(value, str) or callable(value):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)
