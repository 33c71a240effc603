"""A tool's parameters: their schema, and the check that turns a model's JSON into keywords."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from turnfold.core.values.jsontext import dump

from .defaults import declared, stated_default
from .mending import means_default
from .schemas import Schema, hoist, with_definitions
from .shapes import Invalid, Shape, shape_of
from .signatures import annotation_of, asks_for_context, fixed_keywords
from .validation import invalid, object_schema, validator

__all__ = ["Parameters", "from_annotations", "from_schema", "object_schema", "validator"]


class Parameters(NamedTuple):
    schema: str
    listed: tuple[str, ...]  # the schema's properties
    read: Callable[[dict[str, Any]], dict[str, Any]]  # all but `defaults`; raises `Invalid`
    defaults: dict[str, Any]  # those that Python fills in
    contexts: tuple[str, ...]  # the parameters that take the `ToolContext`
    positional: tuple[inspect.Parameter, ...]  # those that cannot be passed by name
    field_defaults: tuple[str, ...] = ()  # those whose default is in a pydantic `Field`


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

    listed = tuple(schema["properties"])
    return Parameters(
        dump(schema),
        listed,
        read,
        defaults,
        tuple(contexts),
        _positional(parameters),
        tuple(factories),
    )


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

    listed = tuple(schema["properties"])
    return Parameters(
        dump(schema), listed, read, defaults, tuple(contexts), _positional(parameters)
    )


def _positional(parameters: Sequence[inspect.Parameter]) -> tuple[inspect.Parameter, ...]:
    return tuple(p for p in parameters if p.kind is p.POSITIONAL_ONLY)


def _reserved(function: Any, contexts: list[str]) -> set[str]:
    """Names that `**kwargs` must not let a model set."""
    return {*contexts, *fixed_keywords(function)}
