"""Checks on what a caller gives a conversation. A mistake here is the programmer's, and raises."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values.jsontext import clean
from turnfold.core.values.messages import Content, user_message


def check_names(**names: object) -> None:
    for name, value in names.items():
        if value is not None and not (isinstance(value, str) and value == clean(value) != ""):
            raise ValueError(f"{name} must be text, and not empty: {value!r}")


def sending(
    content: Content, when: intents.When, key: str | None
) -> Callable[[State], intents.Intent]:
    if when not in get_args(intents.When):
        raise ValueError(f"when must be 'after_turn', 'next_step' or 'now', not {when!r}")
    if key is not None and not (isinstance(key, str) and key == clean(key)):
        raise TypeError(f"key must be text, not {key!r}")
    return partial(intents.send, message=user_message(content), when=when, key=key)
