"""Fixing a call's arguments as JSON that gives the function exactly what an approver saw.

Not every value survives being written and read again: a validator may turn dollars into cents,
and a default may be any object. So each spelling is read back before it is trusted.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from turnfold.core.values.jsontext import dump, parse

from .converted import are_equal, differences, json_form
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
    # Keep what the model wrote, and add each field that it left out if that one reads back.
    written = arguments[name]
    generated = differences(read(arguments)[name], value)
    fields: set[str] = set()
    for field in set(_left_out(written, spelled)):
        with suppress(Exception):
            again = read(arguments | {name: _filled(written, spelled, {field})})[name]
            if all(at in generated and field not in at for at in differences(again, value)):
                fields.add(field)
    return _filled(written, spelled, fields)


def _left_out(written: Any, spelled: Any) -> Iterator[str]:
    if isinstance(written, dict) and isinstance(spelled, dict):
        for key, item in spelled.items():
            yield from _left_out(written[key], item) if key in written else [key]
    elif isinstance(written, list) and isinstance(spelled, list):
        for pair in zip(written, spelled, strict=False):
            yield from _left_out(*pair)


def _filled(written: Any, spelled: Any, fields: set[str]) -> Any:
    if isinstance(written, dict) and isinstance(spelled, dict):
        kept = {key: _filled(item, spelled.get(key), fields) for key, item in written.items()}
        return kept | {key: it for key, it in spelled.items() if key in fields and key not in kept}
    if isinstance(written, list) and isinstance(spelled, list) and len(written) == len(spelled):
        return [_filled(*pair, fields) for pair in zip(written, spelled, strict=True)]
    return written
