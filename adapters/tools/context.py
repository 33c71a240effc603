"""What users' functions are told about the conversation that they serve."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, cast

from attrs import field, frozen
from typing_extensions import TypeVar

from turnfold.core.values.json_object import NO_VALUES, JsonObject
from turnfold.core.values.jsontext import clean, dump, parse

if TYPE_CHECKING:
    from ..stores import Store

Deps = TypeVar("Deps", default=Any, covariant=True)


@frozen(kw_only=True, slots=False)
class RunContext(Generic[Deps]):
    """What a guard, a rule or a function for instructions may know."""

    conversation_id: str = ""
    user_id: str | None = None
    deps: Deps = field(default=cast(Any, None))
    _values: JsonObject = field(default=NO_VALUES, repr=False)

    @property
    def state(self) -> Mapping[str, Any]:
        """A copy of the conversation's state as the call started."""
        state: dict[str, Any] = parse(self._values.text)
        return state


@frozen(kw_only=True, slots=False)
class ToolContext(RunContext[Deps]):
    """What a tool may know about its call. Ask for it with a parameter of this type."""

    call_id: str = ""
    idempotency_key: str = ""  # the same on every attempt at this call, and for no other call
    _store: "Store | None" = field(default=None, repr=False)  # for the memory tools
    _show: Callable[[str], None] | None = field(default=None, repr=False, eq=False)
    _changes: list[tuple[str, str]] = field(factory=list, repr=False, eq=False)  # key and JSON

    @property
    def state(self) -> Mapping[str, Any]:
        """A copy of the conversation's state as the call started, with what the call has set."""
        state: dict[str, Any] = parse(self._changed().text)
        return state

    def set_state(self, key: str, value: object) -> None:
        """Set a JSON value in the state. It is stored with this call's result. Dots nest."""
        change = clean(key), dump(value)
        self._changed().set(*change)  # raises now, in the tool, if it cannot go there
        self._changes.append(change)

    def progress(self, text: str) -> None:
        """Show how the call is going, from any thread. It is not logged."""
        if self._show is not None:
            self._show(clean(text))

    def _changed(self) -> JsonObject:
        values = self._values
        for change in self._changes:
            values = values.set(*change)
        return values


def values_set(context: ToolContext) -> list[tuple[str, str]]:
    """Each key that the tool has set, with its JSON."""
    return context._changes.copy()
