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

from . import RunContext, checked_timeout
from .function_tool import Approval, Blueprint, FunctionTool, checked_flag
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


_FLAGS = ("repeatable", "background", "exclusive", "searchable", "final")  # fields of its spec
_TIMEOUTS = ("timeout", "approval_timeout")
_SECONDS = 30.0


def _checked(given: ToolOptions) -> dict[str, Any]:
    """The same options, normalised. Raises for one that is unusable."""
    options: dict[str, Any] = dict(given)
    if unknown := sorted(options.keys() - (known := ToolOptions.__annotations__)):
        raise TypeError(f"tool has no option {unknown[0]!r}: it has {', '.join(known)}")
    for name, value in options.items():
        if name in _FLAGS:
            options[name] = checked_flag(name, value)
        elif name in _TIMEOUTS:
            options[name] = checked_timeout(value, name)
        elif name in ("name", "description") and not isinstance(value, str | None):
            raise TypeError(f"{name} must be text, not {value!r}")
        elif name == "needs_approval" and not (isinstance(value, bool) or callable(value)):
            raise TypeError("needs_approval must be a bool or a function of the call")
        elif name == "enabled" and not (value is None or callable(value)):
            raise TypeError(f"enabled must be a function of a RunContext, not {value!r}")
    return options


def _check_together(spec: ToolSpec) -> None:
    if spec.approval_timeout is not None and not spec.guarded:
        raise ValueError("approval_timeout needs needs_approval, or no call would ever wait")
    if spec.background and spec.final:
        raise ValueError("a background tool cannot be final: its turn does not wait for its result")
    if spec.background and spec.exclusive:
        raise ValueError("a background tool cannot be exclusive: other calls run beside it")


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
    changes = _checked(options)
    if changes.get("needs_approval") is False:  # an earlier time limit goes with its rule
        changes.setdefault("approval_timeout", None)

    def decorate(function: F) -> F:
        if isinstance(function, staticmethod | classmethod):
            return cast(F, type(function)(decorate(cast(F, function.__func__))))
        marked = _twin(function)
        setattr(marked, _OPTIONS, {**_options_of(function), **changes})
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


def _options_of(function: Callable[..., Any]) -> ToolOptions:
    noted = (getattr(layer, _OPTIONS, None) for layer in layers(function))
    return cast(ToolOptions, next((options for options in noted if isinstance(options, dict)), {}))


def _derive(function: Callable[..., Any]) -> Blueprint:
    options = _options_of(function)
    if (name := options.get("name")) is None:
        name = name_of(function)
    if not VALID_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a tool: {NAME_RULE}, as in tool(f, name='...')")
    description, notes = documentation(function)
    try:
        *_, code = layers(function)
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise TypeError("a generator has no one result; return a list")
        if _awaits_self(function):
            raise TypeError("it is a method, so take it from an instance")
        if (schema := options.get("schema")) is None:
            parameters = from_annotations(function, open_parameters(function), notes)
        else:
            parameters = from_schema(function, open_parameters(function), schema)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} cannot be a tool: {error}") from error
    rule, given = options.get("needs_approval", False), options.get("description")
    flags: dict[str, Any] = {flag: options.get(flag, False) for flag in _FLAGS}
    spec = ToolSpec(
        name,
        description if given is None else given,
        parameters.schema,
        guarded=rule is not False,
        approval_timeout=options.get("approval_timeout"),
        **flags,
    )
    _check_together(spec)
    timeout = options.get("timeout", _SECONDS)
    return Blueprint(spec, parameters, is_async(function), timeout, rule, options.get("enabled"))


# The tools that we wrote. A change to their specs is none of the user's.
builtin_functions: WeakSet[Callable[..., Any]] = WeakSet()
