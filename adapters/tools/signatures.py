"""What a callable says about itself: its name, its docstring and its annotations."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType, NoneType, SimpleNamespace
from typing import Any, get_origin, get_type_hints

from .context import RunContext, ToolContext
from .hints import alternatives

_PARAMETER_SECTION = r"""(?mx)
    ^(?:Args|Arguments|Parameters|Params):\ *\n (?:(?:\ .*)?\n|\ .*)*     # Google
  | ^Parameters\n-{3,}\n (?:(?!.+\n-{3,}$)(?:.*\n|.+))*                  # NumPy
  | ^:(?:param|type)\ .*\n? (?:\ .*\n?)*                                  # Sphinx
"""
_NAMES_A_CONTEXT = re.compile(
    r"(None\|)?((\w+\.)*(Optional|Annotated)\[)*(\w+\.)*(Tool|Run)Context([\[\],].*|\|None)?"
)


def layers(function: Any) -> Iterator[Any]:
    """A callable, then whatever it passes its calls on to, down to the code that runs."""
    while True:
        yield function
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif not inspect.isroutine(function) and inspect.isfunction(type(function).__call__):
            function = type(function).__call__
        else:
            return


def is_async(function: Any) -> bool:
    """Whether calling it only makes a coroutine. A blocking wrapper round one does not count."""
    outermost = next((layer for layer in layers(function) if inspect.isfunction(layer)), None)
    return inspect.iscoroutinefunction(outermost)


def name_of(function: Any) -> str:
    named = next(layer for layer in layers(function) if not isinstance(layer, partial))
    if hasattr(named, "__name__"):
        return str(named.__name__)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(named).__name__).lower()


def fixed_keywords(function: Any) -> set[str]:
    """What a partial has already filled in, and a model may not override."""
    return {name for it in layers(function) if isinstance(it, partial) for name in it.keywords}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # which would raise for a name that only checkers import
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def open_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    fixed = fixed_keywords(function)
    return [p for p in signature_of(function).parameters.values() if p.name not in fixed]


def annotation_of(parameter: inspect.Parameter, function: Any) -> Any:
    """Evaluate one annotation, so that a return type imported only for checkers does no harm."""
    if parameter.annotation is parameter.empty:
        return Any
    *_, code = layers(function)
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    hints = partial(get_type_hints, holder, getattr(code, "__globals__", {}), include_extras=True)
    try:
        return hints()["it"]
    except NameError:
        return hints(_enclosing_names(code))["it"]


def asks_for_context(parameter: inspect.Parameter, function: Any) -> bool:
    """Whether it is annotated as a context, even one whose names only a type checker imports."""
    try:
        annotation = annotation_of(parameter, function)
        annotation = getattr(annotation, "__value__", annotation)  # an alias made with `type`
    except NameError:
        return bool(_NAMES_A_CONTEXT.fullmatch(_source_of(parameter.annotation)))
    members = [get_origin(it) or it for it in alternatives(annotation) if it is not NoneType]
    return members in ([ToolContext], [RunContext])


def _source_of(annotation: Any) -> str:
    """An annotation that cannot be evaluated, as it was written, with no quotes or spaces."""
    members = [it for it in alternatives(annotation) if it is not NoneType]
    source = "|".join(str(getattr(it, "__forward_arg__", it)) for it in members)
    return re.sub(r"""[\s'"]""", "", source)


def _enclosing_names(function: Any) -> dict[str, Any]:
    """The locals of the scopes that define `function`, if they are still running."""
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        encloses = getattr(function, "__qualname__", "").startswith(f"{frame.f_code.co_qualname}.")
        if encloses and frame.f_globals is getattr(function, "__globals__", None):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names


def documentation(function: Any) -> tuple[str, dict[str, str]]:
    """The description, and a note for each parameter, from a Google, NumPy or Sphinx docstring."""
    documented = [layer for layer in layers(function) if _has_own_doc(layer)]
    documented.sort(key=lambda layer: not inspect.isroutine(layer))  # `__call__` before its class
    text = next(filter(None, map(inspect.getdoc, documented)), "")
    # Cut from the text, since the parser drops any section that it does not know.
    description = re.sub(_PARAMETER_SECTION, "", text).strip()
    if description == text:
        return text, {}

    import docstring_parser

    noted = docstring_parser.parse(f"\n{text}").params
    notes = {each.arg_name: " ".join((each.description or "").split()) for each in noted}
    return (description if notes else text), notes


def _has_own_doc(layer: Any) -> bool:
    if isinstance(layer, partial):
        return False
    # `getdoc` would lend a bare `__call__` the docstring of `type.__call__`.
    return bool(layer.__doc__) or getattr(layer, "__name__", "__call__") != "__call__"
