"""A tool's parameters: their schema, and the check that turns a model's JSON into keywords."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from types import NoneType
from typing import Any, NamedTuple

from turnfold.core.values.jsontext import dump, parse

from . import ToolContext
from .hints import alternatives
from .schemas import Schema, hoist, unquote, with_definitions
from .shapes import Invalid, Shape, at, shape_of
from .signatures import annotation_of, fixed_keywords

_MAX_FAULTS = 10
_MAX_FAULT_LENGTH = 300  # a fault may quote the value, which may be huge


class Parameters(NamedTuple):
    schema: str
    check: Callable[[dict[str, Any]], dict[str, Any]]  # raises `Invalid`
    defaults: dict[str, Any]
    contexts: tuple[str, ...]  # the parameters that take the `ToolContext`
    positional: tuple[inspect.Parameter, ...]  # those that cannot be passed by name


def from_annotations(
    function: Any, parameters: Sequence[inspect.Parameter], notes: Mapping[str, str]
) -> Parameters:
    shapes: dict[str, Shape] = {}
    properties: Schema = {}
    definitions: Schema = {}
    contexts: list[str] = []
    others: Shape | None = None
    for parameter in parameters:
        name = parameter.name
        try:
            annotation = annotation_of(parameter, function)
            if _is_context(annotation):
                contexts.append(name)
            elif parameter.kind is parameter.VAR_POSITIONAL:
                raise TypeError("a model passes arguments by name, so *args cannot be filled")
            elif parameter.kind is parameter.VAR_KEYWORD:
                others = shape_of(annotation)
            else:
                shapes[name] = shape_of(annotation)
                described = {"description": notes[name]} if notes.get(name) else {}
                properties[name] = hoist(shapes[name].schema, definitions) | described
                properties[name] |= _stated_default(parameter)
        except (TypeError, NameError, AttributeError, SyntaxError) as error:
            raise TypeError(f"parameter {name!r} is unusable: {error}") from error

    defaults = {name: value for name, value in _defaults(parameters).items() if name in shapes}
    required = [name for name in shapes if name not in defaults]
    schema: Schema = {"type": "object", "properties": properties}
    schema |= {"required": required} if required else {}
    schema["additionalProperties"] = (
        (hoist(others.schema, definitions) or True) if others else False
    )
    schema = with_definitions(schema, definitions)
    reserved = _reserved(function, contexts)

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        keywords, faults = {}, []
        for name, value in arguments.items():
            shape = shapes.get(name, others)
            if shape is None or (name in reserved and name not in shapes):
                faults.append(f"`{name}`: unknown argument")
                continue
            try:
                keywords[name] = shape.convert(value)
            except Invalid as error:
                faults.append(f"`{name}`: {error}")
        for name in required:
            if name not in arguments:
                faults.append(f"`{name}`: required, but missing")
        if faults:
            raise _invalid(faults)
        return keywords

    return Parameters(dump(schema), check, defaults, tuple(contexts), _positional(parameters))


def from_schema(
    function: Any, parameters: Sequence[inspect.Parameter], given: Mapping[str, Any]
) -> Parameters:
    schema = object_schema(given)
    validate = validator(schema)
    contexts = [p.name for p in parameters if _asks_for_context(p, function)]
    reserved = _reserved(function, contexts)
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    named = [p.name for p in parameters if p.kind not in variadic and p.name not in contexts]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    defaults = {name: value for name, value in _defaults(parameters).items() if name in named}

    def takes(name: str) -> bool:
        return name in named or (takes_any and name not in reserved)

    for name in schema["properties"]:
        if not takes(name):
            raise TypeError(f"the schema has a property {name!r}, but the function cannot take it")

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        keywords = validate(arguments)
        faults = [f"`{name}`: unknown argument" for name in keywords if not takes(name)]
        missing = [name for name in named if name not in keywords and name not in defaults]
        if faults := faults + [f"`{name}`: required, but missing" for name in missing]:
            raise _invalid(faults)
        return keywords

    return Parameters(dump(schema), check, defaults, tuple(contexts), _positional(parameters))


def object_schema(given: Mapping[str, Any]) -> Schema:
    """A private copy of a schema, with the top level that every provider asks for."""
    if not isinstance(given, Mapping) or given.get("type", "object") != "object":
        raise TypeError('the schema must be a mapping with "type": "object"')
    schema: Schema = {"type": "object"} | parse(dump(given))
    schema.setdefault("properties", {})
    return schema


def validator(schema: Schema) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Build the check of a raw schema. Raises `TypeError` if the schema itself is at fault."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    dialect = validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise TypeError(f"the schema is invalid: {at(error.message, error.path)}") from None
    registry: Registry[Any] = Registry()  # an empty registry has no way to fetch anything

    def check_references(resource: Any, resolver: Any) -> None:
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            try:
                resolver.lookup(reference := resource.contents["$ref"])
            except Unresolvable:
                raise TypeError(f"$ref {reference!r} does not point into the schema") from None
        for child in resource.subresources():
            check_references(child, resolver.in_subresource(child))

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    check_references(root, registry.resolver_with_root(root))
    prebuilt = dialect(schema, registry=registry)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        keywords: dict[str, Any] = unquote(schema, arguments)
        if errors := list(islice(prebuilt.iter_errors(keywords), _MAX_FAULTS)):
            raise _invalid([at(error.message, error.path) for error in errors])
        return keywords

    return validate


def _invalid(faults: list[str]) -> Invalid:
    half = _MAX_FAULT_LENGTH // 2
    short = [f if len(f) <= 2 * half else f"{f[:half]}...{f[-half:]}" for f in faults[:_MAX_FAULTS]]
    return Invalid("\n".join(f"- {fault}" for fault in short))


def _stated_default(parameter: inspect.Parameter) -> Schema:
    default = parameter.default
    if type(default).__name__ == "FieldInfo":
        raise TypeError("write Annotated[T, Field(...)] in place of a Field(...) default")
    # Only plain defaults are shown: a set has no fixed order, and an object may hold anything.
    shown = isinstance(default, str | int | float) and default == default
    return {"default": default} if shown else {}


def _defaults(parameters: Sequence[inspect.Parameter]) -> dict[str, Any]:
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _positional(parameters: Sequence[inspect.Parameter]) -> tuple[inspect.Parameter, ...]:
    return tuple(p for p in parameters if p.kind is p.POSITIONAL_ONLY)


def _reserved(function: Any, contexts: list[str]) -> set[str]:
    """Names that `**kwargs` must not let a model set."""
    return {*contexts, *fixed_keywords(function)}


def _asks_for_context(parameter: inspect.Parameter, function: Any) -> bool:
    try:
        return _is_context(annotation_of(parameter, function))
    except NameError:  # beside a raw schema, other annotations need not be usable
        return False


def _is_context(annotation: Any) -> bool:
    return [member for member in alternatives(annotation) if member is not NoneType] == [
        ToolContext
    ]
