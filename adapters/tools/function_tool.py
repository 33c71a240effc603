"""Checking, screening and running the calls of a Python function."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import ToolCall, ToolResult, checked_json

from ..threads import user_threads
from . import CheckedTool, Deferred, RunContext, ToolContext
from .approval import ask_rule
from .checking import fixed_arguments
from .converted import are_equal, differences
from .options import Options
from .parameters import Parameters
from .results import invalid_arguments, outcome_of
from .shapes import Invalid, converted_json

_Outcome = ToolResult | Deferred


class Blueprint(NamedTuple):
    """All that is derived from a function. It does not hold the function, so it can be cached."""

    spec: ToolSpec
    parameters: Parameters
    options: Options
    is_async: bool


class FunctionTool(CheckedTool):
    def __init__(self, function: Callable[..., Any], blueprint: Blueprint) -> None:
        self.spec, self._parameters, self._options, self.is_async = blueprint
        self.timeout = self._options.timeout
        self.field_defaults = self._parameters.field_defaults
        self._function = function

    @property
    def enabled(self) -> Callable[[RunContext], object] | None:
        return self._options.enabled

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
            first, second, first_again, second_again = map(self._values, (one, other, one, other))
            generated = differences(first, first_again) | differences(second, second_again)
            return differences(first, second) <= generated
        except Invalid:
            return False
        except Exception:  # nothing shows that they differ
            return True

    async def needs_approval(self, call: ToolCall, context: RunContext) -> bool:
        rule = self._options.needs_approval
        if not callable(rule):
            return rule
        # The rule judges what the function would be given, not what the model wrote.
        arguments = converted_json(self._values(call.checked_arguments))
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
        value = self._function(*args, **keywords)
        # Read here, since a cursor or a generator may block, or belong to this thread.
        return _awaited(call, value) if inspect.isawaitable(value) else outcome_of(call, value)

    def _leave_defaults_to_python(self, keywords: dict[str, Any], written: dict[str, Any]) -> None:
        """A default that screening wrote out is passed as itself, and not as an equal copy."""
        for name, default in self._parameters.defaults.items():
            was_filled_in = name in keywords and written.get(name) is None
            if was_filled_in and are_equal(keywords[name], default):
                del keywords[name]

    def _values(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._parameters.defaults | self._parameters.read(arguments)


async def _awaited(call: ToolCall, value: Awaitable[Any]) -> _Outcome:
    return outcome_of(call, await value)
