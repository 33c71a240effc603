"""JSON Schema's patterns are JavaScript's, and `re` cannot read all of those, as in `\\p{L}`."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from .schemas import Schema

_JAVASCRIPT_ONLY = re.compile(r"\\u\{(\w+)\}|\\k<(\w+)>|\\c([A-Za-z])|\[\^\]|\\.")


@lru_cache(maxsize=512)
def searcher(pattern: str) -> Callable[[str], object]:
    """Raises `ValueError` for what is no pattern."""
    try:
        return re.compile(pattern).search
    except re.error:
        import regex

    try:
        return regex.compile(_JAVASCRIPT_ONLY.sub(_translated, pattern)).search
    except regex.error as error:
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
