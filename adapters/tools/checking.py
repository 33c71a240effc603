"""Fixing a call's arguments as JSON that gives the function exactly what an approver saw.

Not every value survives being written and read again: a validator may turn dollars into cents,
and a default may be any object. So each spelling is read back before it is trusted.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from turnfold.core.values.jsontext import dump, parse

from .converted import are_equal, json_form
from .parameters import Parameters

Arguments = dict[str, Any]


def fixed_arguments(parameters: Parameters, written: Arguments) -> Arguments:
    """`written` with its defaults filled in, in one spelling. Raises `Invalid`."""

    def read(arguments: Arguments) -> Arguments:
        values = parameters.defaults | parameters.read(parse(dump(arguments)))
        listed = {name: values[name] for name in parameters.listed if name in values}
        return listed | {name: values[name] for name in arguments if name in values}

    values = read(written)
    with suppress(Exception):  # users' validators may raise anything at a spelling of ours
        spelled = {name: json_form(value) for name, value in values.items()}
        if are_equal(again := read(spelled), values):
            return {name: json_form(value) for name, value in again.items()}
    fixed = {name: written[name] for name in values if name in written}
    for name, value in values.items():
        with suppress(Exception):
            fixed[name] = _spelling(read, fixed, name, value)
    return {name: fixed[name] for name in values if name in fixed}


def _spelling(
    read: Callable[[Arguments], Arguments], arguments: Arguments, name: str, value: Any
) -> Any:
    """The fullest way to write one argument that gives `value` back. Raises if there is none."""
    spelled = json_form(value)
    with suppress(Exception):
        if are_equal(again := read(arguments | {name: spelled})[name], value):
            return json_form(again)
    filled = _filled(arguments[name], spelled)
    return filled if are_equal(read(arguments | {name: filled})[name], value) else arguments[name]


def _filled(written: Any, spelled: Any) -> Any:
    """What the model wrote, with the fields that it left out."""
    if isinstance(written, dict) and isinstance(spelled, dict):
        return spelled | {key: _filled(item, spelled.get(key)) for key, item in written.items()}
    if isinstance(written, list) and isinstance(spelled, list) and len(written) == len(spelled):
        return list(map(_filled, written, spelled))
    return written
