"""Values for a schema that a server wrote."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..converted import are_equal
from ..mending import mended
from ..shapes import Invalid
from ..validation import validator

Values = dict[str, Any]


class Arguments:
    """If the schema is unusable here, values pass as they are, and the server checks alone."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema

    @property
    def can_check(self) -> bool:
        return self._validate is not None

    def checked(self, values: Values) -> Values:
        """Raises `Invalid`."""
        return self._validate(values) if self._validate else values

    def completed(self, values: Values) -> Values:
        """Checked, and with the schema's defaults, unless it refuses its own. Raises `Invalid`."""
        if not self.can_check:
            return values
        with suppress(Invalid):
            values = self.checked(values)  # first, since it drops a null that means "unset"
        with suppress(Invalid):
            return self.checked(self._filled(self._schema, values))
        return self.checked(values)

    def as_the_server_sees(self, values: Values) -> Values:
        """Also with the defaults that could not be sent, such as a null for a string."""
        filled: Values = self._filled(self._schema, self.completed(values))
        return filled

    def are_same(self, one: Values, other: Values) -> bool:
        with suppress(Invalid):
            one, other = self._bare(one), self._bare(other)
        return are_equal(one, other)

    @cached_property
    def _validate(self) -> Callable[[Values], Values] | None:
        try:
            return validator(self._schema)
        except TypeError:
            return None

    def _bare(self, values: Values) -> Any:
        if not self.can_check:
            return values
        return mended(self._schema, self.completed(values), trust_defaults=True)

    def _filled(self, node: Any, value: Any) -> Any:
        node = self._followed(node)
        if isinstance(value, list):
            return [self._filled(node.get("items"), item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = node.get("properties", {})
        filled = {name: self._filled(fields.get(name), item) for name, item in value.items()}
        for name, rule in fields.items():
            if isinstance(rule, dict) and "default" in rule:
                filled.setdefault(name, rule["default"])
        return filled

    def _followed(self, node: Any) -> dict[str, Any]:
        """Only the usual kind of reference. Behind any other, the server fills in defaults."""
        if not isinstance(node, dict):
            return {}
        match node.get("$ref", "").split("/"):
            case ["#", "$defs" | "definitions" as section, name]:
                target = self._schema.get(section, {}).get(name)
                return target if isinstance(target, dict) else {}
        return node
