"""Checking arguments against a JSON Schema that somebody else wrote."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from turnfold.core.values.jsontext import dump, parse

from .mending import mended
from .patterns import format_checker, with_patterns
from .schemas import Schema
from .shapes import MAX_FAULTS, Invalid, at

_MAX_FAULT_LENGTH = 300  # a fault may quote the value, which may be huge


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

    dialect: Any = validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema, format_checker=format_checker(dialect))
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
    # At a `$schema`, jsonschema would go back to its own class for that dialect.
    unmarked = {key: value for key, value in schema.items() if key != "$schema"}
    prebuilt = with_patterns(dialect)(unmarked, registry=registry)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        if prebuilt.is_valid(arguments):
            return arguments
        keywords: dict[str, Any] = mended(schema, arguments)
        if errors := list(islice(prebuilt.iter_errors(keywords), MAX_FAULTS)):
            raise invalid([at(error.message, error.path) for error in errors])
        return keywords

    return validate


def invalid(faults: list[str]) -> Invalid:
    half = _MAX_FAULT_LENGTH // 2
    short = [f if len(f) <= 2 * half else f"{f[:half]}...{f[-half:]}" for f in faults[:MAX_FAULTS]]
    return Invalid("\n".join(f"- {fault}" for fault in short))
