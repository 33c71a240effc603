"""Checking, screening and running the calls of a Python function."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from attrs import frozen

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import ToolCall, ToolResult, checked_json

from ..threads import call_user, user_threads
from . import CheckedTool, Deferred, RunContext, ToolContext
from .parameters import Parameters, asks_for_context, open_parameters
from .results import invalid_arguments, outcome_of
from .shapes import Invalid, are_equal, converted_json, differences, json_form

# Whether a call must wait for a person.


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


def checked_flag(name: str, value: object) -> bool:
    # Text and functions are always true, whatever they were meant to say.
    if isinstance(value, str) or callable(value):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


# Fixing a call's arguments as JSON that gives the function exactly what an approver saw.
#
# Not every value survives being written and read again: a validator may turn dollars into cents,
# and a default may be any object. So each spelling is read back before it is trusted.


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


# The tools.


_Outcome = ToolResult | Deferred


class Blueprint(NamedTuple):
    """All that is derived from a function. It does not hold the function, so it can be cached."""

    spec: ToolSpec
    parameters: Parameters
    is_async: bool
    timeout: float | None
    rule: Approval
    enabled: Callable[[RunContext], object] | None


class FunctionTool(CheckedTool):
    def __init__(self, function: Callable[..., Any], blueprint: Blueprint) -> None:
        self.spec, self._parameters, self.is_async, self.timeout, self._rule, self._enabled = (
            blueprint
        )
        self.function = function

    @property
    def enabled(self) -> Callable[[RunContext], object] | None:
        return self._enabled

    def check(self, call: ToolCall) -> str | ToolResult:
        try:
            return dump(fixed_arguments(self._parameters, call.checked_arguments))
        except Invalid as faults:
            return invalid_arguments(call, self.spec, faults)

    def are_same(self, one: dict[str, Any], other: dict[str, Any]) -> bool:
        if are_equal(one, other):
            return True
        # Each is made twice, and what then differs was generated. They take turns, so that a
        # clock's tick between the two calls also shows within one of them.
        try:
            first, second, first_again, second_again = map(self.values, (one, other, one, other))
            generated = differences(first, first_again) | differences(second, second_again)
            return differences(first, second) <= generated
        except Invalid:
            return False
        except Exception:  # nothing shows that they differ
            return True

    async def needs_approval(self, call: ToolCall, context: RunContext) -> bool:
        if not callable(rule := self._rule):
            return rule
        # The rule judges what the function would be given, not what the model wrote.
        arguments = converted_json(self.values(call.checked_arguments))
        return await ask_rule(rule, ToolCall(call.id, call.name, arguments), context)

    async def run(self, call: ToolCall, context: ToolContext) -> _Outcome:
        if self.is_async:
            done = self.start(call, context)
        else:
            done = await user_threads.run(self.start, call, context)
        return await done if inspect.isawaitable(done) else done

    def start(self, call: ToolCall, context: ToolContext) -> _Outcome | Awaitable[_Outcome]:
        """Call the function on this thread. If it gives something to await, so does this."""
        parameters = self._parameters
        try:
            keywords = parameters.read(call.checked_arguments)
        except Invalid as faults:
            return invalid_arguments(call, self.spec, faults)
        if checked_json(call) is not None:
            self._leave_defaults_to_python(keywords, call.arguments)
        for name in parameters.contexts:
            keywords[name] = context
        args = [keywords.pop(p.name, p.default) for p in parameters.positional]
        value = self.function(*args, **keywords)
        # Read here, since a cursor or a generator may block, or belong to this thread.
        return _awaited(call, value) if inspect.isawaitable(value) else outcome_of(call, value)

    def _leave_defaults_to_python(self, keywords: dict[str, Any], written: dict[str, Any]) -> None:
        """A default that screening wrote out is passed as itself, and not as an equal copy."""
        for name, default in self._parameters.defaults.items():
            was_filled_in = name in keywords and written.get(name) is None
            if was_filled_in and are_equal(keywords[name], default):
                del keywords[name]

    def values(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What the function would be given, defaults included. Raises `Invalid`."""
        return self._parameters.defaults | self._parameters.read(arguments)


async def _awaited(call: ToolCall, value: Awaitable[Any]) -> _Outcome:
    return outcome_of(call, await value)


@frozen
class ClientTool:
    """A tool that the user's own client runs, such as a browser.

    The client checks the arguments: its schema is a stranger's, and may be slow to run.
    """

    spec: ToolSpec
    timeout: float | None = None

    async def screen(self, call: ToolCall) -> bool:
        return False

    async def run(self, call: ToolCall, context: ToolContext) -> Deferred:
        return Deferred()
