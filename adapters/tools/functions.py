"""Tools from Python functions.

`@tool` leaves a function a function and only notes its options on it, so methods, partials and
other decorators treat it as they would any other, and none of them loses a `needs_approval`.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial, wraps
from types import FunctionType, MethodType
from typing import Any, TypedDict, TypeVar, Unpack, cast, overload
from weakref import WeakKeyDictionary, WeakSet

from turnfold.core.values.config import ToolSpec

from . import RunContext
from .function_tool import (
    Approval,
    Blueprint,
    FunctionTool,
    Options,
    check_together,
    checked_options,
)
from .parameters import (
    documentation,
    from_annotations,
    from_schema,
    is_async,
    layers,
    name_of,
    open_parameters,
    signature_of,
)

F = TypeVar("F", bound=Callable[..., Any])

MAX_NAME_LENGTH = 64
VALID_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_LENGTH}}}")  # what every provider accepts
NAME_RULE = f"use 1 to {MAX_NAME_LENGTH} ASCII letters, digits, '_' or '-'"
_OPTIONS = "_turnfold_tool"


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    schema: Mapping[str, Any] | None
    repeatable: bool
    needs_approval: Approval
    timeout: float | None
    approval_timeout: float | None
    background: bool
    exclusive: bool
    searchable: bool
    final: bool
    enabled: Callable[[RunContext[Any]], object] | None


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...


@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...


def tool(function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
    """Set a function's options as a tool. It stays callable as before.

    On a function that is already a tool, an option that is left out keeps its earlier value.

    Args:
        name: What the model calls it, in place of the function's name.
        description: What the model is told, in place of the docstring.
        schema: A JSON Schema of the arguments, in place of the annotations.
        repeatable: Running it twice is harmless, so it may run again after a crash.
        needs_approval: True, or a predicate of the call with its arguments validated. It gets
            the `RunContext` too, in a second parameter that is required or annotated so.
        timeout: Seconds that a call may take, 30 by default, or None for no limit.
        approval_timeout: Seconds that a call may wait for approval, after which it is denied.
        background: The conversation goes on meanwhile, and the result arrives as a notice.
        exclusive: It runs alone, after the reply's earlier calls and before its later ones.
        searchable: It is left out of requests until the model finds it with `search_tools`.
        final: Its result is the turn's answer, with no further model call.
        enabled: A function of a `RunContext` that says whether the tool is on offer.
    """
    changes = checked_options(options)
    if changes.get("needs_approval") is False:  # an earlier time limit goes with its rule
        changes.setdefault("approval_timeout", None)

    def decorate(function: F) -> F:
        if isinstance(function, staticmethod | classmethod):
            return cast(F, type(function)(decorate(cast(F, function.__func__))))
        marked = _twin(function)
        setattr(marked, _OPTIONS, _options_of(function)._replace(**changes))
        # Derive it now, so that a mistake is reported where it was made.
        as_tool(MethodType(marked, object()) if _awaits_self(function) else marked)
        return cast(F, marked)

    return decorate if function is None else decorate(function)


def _twin(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that does the same, so that one function can be two tools."""
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"tool takes a function, not {function!r}; options go by keyword")

    def blocking(*args: Any, **keywords: Any) -> Any:
        return function(*args, **keywords)

    async def awaiting(*args: Any, **keywords: Any) -> Any:
        return await function(*args, **keywords)

    twin = wraps(function)(awaiting if is_async(function) else blocking)
    twin.__name__ = name_of(function)
    if isinstance(function, partial) or not inspect.isroutine(function):
        twin.__doc__ = None  # a partial's or a class's docstring is found through `__wrapped__`
    return twin


def _awaits_self(function: Callable[..., Any]) -> bool:
    if not inspect.isfunction(function):
        return False
    scope = function.__qualname__.rpartition(".")[0]
    first = next(iter(signature_of(function).parameters), None)
    return first in ("self", "cls") and bool(scope) and not scope.endswith("<locals>")


_of_functions: WeakKeyDictionary[Any, Blueprint] = WeakKeyDictionary()
_of_methods: WeakKeyDictionary[Any, Blueprint] = WeakKeyDictionary()


def as_tool(function: Callable[..., Any]) -> FunctionTool:
    """The tool for any callable, decorated or not. Raises if it cannot be one."""
    cache, key = _of_functions, function
    if isinstance(function, MethodType):
        cache, key = _of_methods, function.__func__
    # Other callables may be unhashable, or equal to one that differs.
    if not isinstance(key, FunctionType | partial):
        return FunctionTool(function, _derive(function))
    if (blueprint := cache.get(key)) is None:
        blueprint = cache[key] = _derive(function)
    return FunctionTool(function, blueprint)


def _options_of(function: Callable[..., Any]) -> Options:
    noted = (getattr(layer, _OPTIONS, None) for layer in layers(function))
    return next((options for options in noted if isinstance(options, Options)), Options())


def _derive(function: Callable[..., Any]) -> Blueprint:
    options = _options_of(function)
    check_together(options)
    name = name_of(function) if options.name is None else options.name
    if not VALID_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a tool: {NAME_RULE}, as in tool(f, name='...')")
    description, notes = documentation(function)
    try:
        *_, code = layers(function)
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise TypeError("a generator has no one result; return a list")
        if _awaits_self(function):
            raise TypeError("it is a method, so take it from an instance")
        if options.schema is None:
            parameters = from_annotations(function, open_parameters(function), notes)
        else:
            parameters = from_schema(function, open_parameters(function), options.schema)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} cannot be a tool: {error}") from error
    if options.description is not None:
        description = options.description
    spec = ToolSpec(
        name,
        description,
        parameters.schema,
        options.repeatable,
        guarded=options.needs_approval is not False,
        approval_timeout=options.approval_timeout,
        background=options.background,
        exclusive=options.exclusive,
        searchable=options.searchable,
        final=options.final,
    )
    return Blueprint(spec, parameters, options, is_async(function))


# The tools that we wrote. A change to their specs is none of the user's.
builtin_functions: WeakSet[Callable[..., Any]] = WeakSet()
