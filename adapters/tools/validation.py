"""Checking arguments against a JSON Schema that somebody else wrote."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from turnfold.core.schema import Schema
from turnfold.core.schema.values import mended
from turnfold.core.values.jsontext import dump, parse

from .shapes import MAX_FAULTS, Invalid, at

# JSON Schema's patterns are JavaScript's, and `re` cannot read all of those, as in `\p{L}`.


_JAVASCRIPT_ONLY = re.compile(r"\\u\{(\w+)\}|\\k<(\w+)>|\\c([A-Za-z])|\[\^\]|\\.")


@lru_cache(maxsize=512)
def searcher(pattern: str) -> Callable[[str], object]:
    """Raises `ValueError` for what is no pattern."""
    try:
        return re.compile(pattern).search
    except (OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None
    except re.error:
        import regex

    try:
        return regex.compile(_JAVASCRIPT_ONLY.sub(_translated, pattern)).search
    except (regex.error, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _translated(found: re.Match[str]) -> str:
    code_point, group, control = found.groups()
    if code_point:
        return rf"\U{int(code_point, 16):08x}"
    if group:
        return f"(?P={group})"
    if control:
        return rf"\x{ord(control) % 32:02x}"
    return r"[\s\S]" if found[0] == "[^]" else found[0]


def format_checker(dialect: Any) -> Any:
    """For checking a schema itself: the dialect's formats, with our idea of a pattern."""
    from jsonschema import FormatChecker

    checker = FormatChecker(())
    checker.checkers.update(dialect.FORMAT_CHECKER.checkers)
    checker.checks("regex", ValueError)(lambda it: not isinstance(it, str) or bool(searcher(it)))
    return checker


@cache
def with_patterns(dialect: Any) -> Any:
    """A jsonschema dialect whose keywords match patterns with `searcher`."""
    from jsonschema import ValidationError
    from jsonschema.validators import extend

    def pattern(validator: Any, wanted: str, value: Any, schema: Schema) -> Iterator[Any]:
        if isinstance(value, str) and not searcher(wanted)(value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def pattern_properties(validator: Any, wanted: Schema, value: Any, _: Schema) -> Iterator[Any]:
        for key in value if isinstance(value, dict) else ():
            for each, child in wanted.items():
                if searcher(each)(key):
                    yield from validator.descend(value[key], child, path=key, schema_path=each)

    def additional(validator: Any, wanted: Any, value: Any, schema: Schema) -> Iterator[Any]:
        if isinstance(value, dict):
            patterns = [searcher(each) for each in schema.get("patternProperties", ())]
            rest = {key: it for key, it in value.items() if not any(p(key) for p in patterns)}
            listed = {"properties": schema.get("properties", {})}
            yield from dialect.VALIDATORS["additionalProperties"](validator, wanted, rest, listed)

    keywords = {
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional,
    }
    return extend(dialect, keywords)  # type: ignore[no-untyped-call]


# The check itself.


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
    from referencing.jsonschema import DRAFT202012

    dialect: Any = validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema, format_checker=format_checker(dialect))
    except SchemaError as error:
        raise TypeError(f"the schema is invalid: {at(error.message, error.path)}") from None
    registry: Registry[Any] = Registry()  # an empty registry has no way to fetch anything
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    try:
        _check_references(root, registry.resolver_with_root(root))
    except ValueError as error:  # an `$id` that is no URL
        raise TypeError(f"the schema is invalid: {error}") from None
    # At a `$schema`, jsonschema would go back to its own class for that dialect.
    unmarked = {key: value for key, value in schema.items() if key != "$schema"}
    prebuilt = with_patterns(dialect)(unmarked, registry=registry)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            if prebuilt.is_valid(arguments):
                return arguments
            keywords: dict[str, Any] = mended(schema, arguments)
            errors = list(islice(prebuilt.iter_errors(keywords), MAX_FAULTS))
        except RecursionError:
            raise invalid(["they cannot be checked: the schema leads round in a circle"]) from None
        if errors:
            raise invalid([at(error.message, error.path) for error in errors])
        return keywords

    return validate


def _check_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    node = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in (node[key] for key in ("$ref", "$dynamicRef") if key in node):
        try:
            target = resolver.lookup(reference).contents
        except (Unresolvable, ValueError):
            target = None
        if not isinstance(target, dict | bool):
            raise TypeError(f"$ref {reference!r} does not point into the schema")
    for child in resource.subresources():
        _check_references(child, resolver.in_subresource(child))


def invalid(faults: list[str]) -> Invalid:
    half = _MAX_FAULT_LENGTH // 2
    short = [f if len(f) <= 2 * half else f"{f[:half]}...{f[-half:]}" for f in faults[:MAX_FAULTS]]
    return Invalid("\n".join(f"- {fault}" for fault in short))
