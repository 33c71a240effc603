"""Checks on what a caller gives. A mistake here is the programmer's, and raises."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from attrs import Attribute

from turnfold.core.machine import intents
from turnfold.core.values.jsontext import clean

if TYPE_CHECKING:
    from .temporal.task_queue import TaskQueue

Validator = Callable[[object, "Attribute[Any]", object], None]

TASK_QUEUE = "turnfold"


def check_names(**names: object) -> None:
    for name, value in names.items():
        if value is not None and not (isinstance(value, str) and value == clean(value) != ""):
            raise ValueError(f"{name} must be text, and not empty: {value!r}")


def check_count(name: str, value: object, minimum: int = 1, *, optional: bool = False) -> None:
    if not (optional and value is None) and (type(value) is not int or value < minimum):
        raise ValueError(f"{name} must be a whole number, at least {minimum}, not {value!r}")


def check_seconds(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e9:
        raise ValueError(f"{name} must be a number of seconds, 0 or more, not {value!r}")


def due_at(at: datetime | None, when: intents.When) -> int | None:
    """In UTC milliseconds."""
    if at is None:
        return None
    if not isinstance(at, datetime):
        raise TypeError(f"at must be a datetime, not {type(at).__name__}")
    if at.utcoffset() is None:
        raise ValueError(
            "at must be an aware datetime, such as datetime.now(UTC); this one is naive"
        )
    if when == "now":
        raise ValueError("a message with `at` cannot cancel a turn, so `when` cannot be 'now'")
    return round(at.timestamp() * 1000)


def queue_at(temporal: str | None, task_queue: str) -> "TaskQueue | None":
    """From the two options by which users name it."""
    if temporal is None:
        if task_queue != TASK_QUEUE:
            raise ValueError("a task_queue is Temporal's, so give `temporal` too")
        return None
    from .temporal.task_queue import TaskQueue

    return TaskQueue(temporal, task_queue)


def count(minimum: int, *, optional: bool = False) -> Validator:
    def check(_: object, attribute: "Attribute[Any]", value: object) -> None:
        check_count(attribute.name, value, minimum, optional=optional)

    return check


def kind(description: str, is_right: Callable[[Any], object]) -> Validator:
    def check(_: object, attribute: "Attribute[Any]", value: object) -> None:
        if not is_right(value):
            raise TypeError(f"{attribute.name} must be {description}, not {type(value).__name__}")

    return check
