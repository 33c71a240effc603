"""A tool's parameters: their schema, and the check that turns a model's JSON into keywords."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import FrameType, NoneType, SimpleNamespace
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

from turnfold.core.schema import Schema
from turnfold.core.schema.subsets import hoist, with_definitions
from turnfold.core.schema.values import means_default
from turnfold.core.values.jsontext import dump

from . import RunContext, ToolContext
from .shapes import Invalid, Shape, alternatives, is_field, shape_of
from .validation import invalid, object_schema, validator

# What a callable says about itself: its name, its docstring and its annotations.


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

    try:
        noted = docstring_parser.parse(f"\n{text}").params
    except IndexError:  # as it raises for a Sphinx field with no name
        return text, {}
    notes = {each.arg_name: " ".join((each.description or "").split()) for each in noted}
    return (description if notes else text), notes


def _has_own_doc(layer: Any) -> bool:
    if isinstance(layer, partial):
        return False
    # `getdoc` would lend a bare `__call__` the docstring of `type.__call__`.
    return bool(layer.__doc__) or getattr(layer, "__name__", "__call__") != "__call__"


# A parameter's default, which may be wrapped in pydantic's `Field(...)`.


_NONE = inspect.Parameter.empty


class Declared(NamedTuple):
    annotation: Any
    default: Any = _NONE
    factory: Callable[[], Any] | None = None  # set if Python would not pass the default itself


def declared(annotation: Any, default: Any) -> Declared:
    if is_field(default):
        annotation, default = Annotated[annotation, default], _NONE
    notes = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    fields = [note for note in notes if is_field(note) and not note.is_required()]
    if default is not _NONE or not fields:
        return Declared(annotation, default)
    field = fields[-1]
    if getattr(field, "default_factory_takes_validated_data", False):
        raise TypeError("its default_factory must take no arguments")
    factory = partial(field.get_default, call_default_factory=True)
    return Declared(annotation, _NONE if field.default_factory else field.default, factory)


def stated_default(default: Any) -> Schema:
    # Only plain defaults are shown: a set has no fixed order, and an object may hold anything.
    shown = isinstance(default, str | int | float) and default == default
    return {"default": default} if shown else {}


# The parameters together, from annotations or from a raw schema.


class Parameters(NamedTuple):
    schema: str
    listed: tuple[str, ...]  # the schema's properties
    read: Callable[[dict[str, Any]], dict[str, Any]]  # all but `defaults`; raises `Invalid`
    defaults: dict[str, Any]  # those that Python fills in
    contexts: tuple[str, ...]  # the parameters that take the `ToolContext`
    positional: tuple[inspect.Parameter, ...]  # those that cannot be passed by name


def from_annotations(
    function: Any, parameters: Sequence[inspect.Parameter], notes: Mapping[str, str]
) -> Parameters:
    shapes: dict[str, Shape] = {}
    properties: Schema = {}
    definitions: Schema = {}
    contexts: list[str] = []
    defaults: dict[str, Any] = {}
    factories: dict[str, Callable[[], Any]] = {}
    others: Shape | None = None
    for parameter in parameters:
        name = parameter.name
        try:
            if asks_for_context(parameter, function):
                contexts.append(name)
            elif parameter.kind is parameter.VAR_POSITIONAL:
                raise TypeError("a model passes arguments by name, so *args cannot be filled")
            elif parameter.kind is parameter.VAR_KEYWORD:
                others = shape_of(annotation_of(parameter, function))
            else:
                annotation, default, factory = declared(
                    annotation_of(parameter, function), parameter.default
                )
                shapes[name] = shape_of(annotation)
                described = {"description": notes[name]} if notes.get(name) else {}
                properties[name] = hoist(shapes[name].schema, definitions) | described
                properties[name] |= stated_default(default)
                if factory is not None:
                    factories[name] = factory
                elif default is not parameter.empty:
                    defaults[name] = default
        except (TypeError, NameError, AttributeError, SyntaxError) as error:
            raise TypeError(f"parameter {name!r} is unusable: {error}") from error

    required = [name for name in shapes if name not in defaults and name not in factories]
    schema: Schema = {"type": "object", "properties": properties}
    schema |= {"required": required} if required else {}
    schema["additionalProperties"] = (
        (hoist(others.schema, definitions) or True) if others else False
    )
    schema = with_definitions(schema, definitions)
    reserved = _reserved(function, contexts)

    def read(arguments: dict[str, Any]) -> dict[str, Any]:
        keywords, faults = {}, []
        for name, value in arguments.items():
            shape = shapes.get(name, others)
            if shape is None or (name in reserved and name not in shapes):
                faults.append(f"`{name}`: unknown argument")
                continue
            try:
                keywords[name] = shape.convert(value)
            except Invalid as error:
                if name in required or not means_default(properties.get(name), value):
                    faults.append(f"`{name}`: {error}")
        for name in required:
            if name not in arguments:
                faults.append(f"`{name}`: required, but missing")
        if faults:
            raise invalid(faults)
        for name, make in factories.items():
            if name not in keywords:
                keywords[name] = make()
        return keywords

    return _parameters(parameters, schema, read, defaults, contexts)


def from_schema(
    function: Any, parameters: Sequence[inspect.Parameter], given: Mapping[str, Any]
) -> Parameters:
    schema = object_schema(given)
    validate = validator(schema)
    contexts = [p.name for p in parameters if asks_for_context(p, function)]
    reserved = _reserved(function, contexts)
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    named = [p.name for p in parameters if p.kind not in variadic and p.name not in contexts]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    defaults = {
        p.name: p.default for p in parameters if p.name in named and p.default is not p.empty
    }

    def takes(name: str) -> bool:
        return name in named or (takes_any and name not in reserved)

    for name in schema["properties"]:
        if not takes(name):
            raise TypeError(f"the schema has a property {name!r}, but the function cannot take it")

    def read(arguments: dict[str, Any]) -> dict[str, Any]:
        keywords = validate(arguments)
        faults = [f"`{name}`: unknown argument" for name in keywords if not takes(name)]
        missing = [name for name in named if name not in keywords and name not in defaults]
        if faults := faults + [f"`{name}`: required, but missing" for name in missing]:
            raise invalid(faults)
        return keywords

    return _parameters(parameters, schema, read, defaults, contexts)


def _parameters(
    parameters: Sequence[inspect.Parameter],
    schema: Schema,
    read: Callable[[dict[str, Any]], dict[str, Any]],
    defaults: dict[str, Any],
    contexts: list[str],
) -> Parameters:
    listed = tuple(schema["properties"])
    positional = tuple(p for p in parameters if p.kind is p.POSITIONAL_ONLY)
    return Parameters(dump(schema), listed, read, defaults, tuple(contexts), positional)


def _reserved(function: Any, contexts: list[str]) -> set[str]:
    """Names that `**kwargs` must not let a model set."""
    return {*contexts, *fixed_keywords(function)}
