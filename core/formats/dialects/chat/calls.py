"""Gathering the tool calls of a Chat Completions stream."""

from ..resent import SentCall, once_each
from ..shapes import Json, as_id, as_object, other_fields, peek, word


class StreamedCalls:
    def __init__(self) -> None:
        self._calls: list[SentCall] = []
        self._at: dict[int, SentCall] = {}
        self._with_id: dict[str, SentCall] = {}

    def take(self, delta: Json) -> None:
        """A new id opens a call. A delta without one continues its index, else the latest call."""
        function = as_object(delta.get("function") or {}, "a call's function")
        call_id, name = as_id(delta.get("id")), word(function, "name")
        index = delta["index"] if isinstance(delta.get("index"), int) else None
        latest = self._calls[-1] if self._calls else None
        call = latest if index is None else self._at.get(index, None if name else latest)
        if call is not None and call.id != call_id:
            call = self._with_id.get(call_id, call)
        if call is None or _starts_another(call, call_id, delta):
            call = SentCall(index=index)
            self._calls.append(call)
        if index is not None:
            self._at[index] = call
        if call_id:
            call.id, self._with_id[call_id] = call_id, call
        call.name = name if name.startswith(call.name) else call.name + name  # it may be in pieces
        call.add(function.get("arguments"))
        call.fields |= other_fields(delta, ("index", "id", "function"))
        if more := other_fields(function, ("name", "arguments")):
            call.fields["function"] = call.fields.get("function", {}) | more

    def gathered(self) -> list[Json]:
        return [_written(call) for call in once_each(self._calls)]


def _written(call: SentCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return call.fields | {"id": call.id, "function": call.fields.get("function", {}) | function}


def _starts_another(call: SentCall, call_id: str, delta: Json) -> bool:
    if call_id and call.id and call_id != call.id:
        return True
    # Where ids and indexes repeat or are missing, a name after finished arguments opens a call.
    name, more = word(delta, "function", "name"), peek(delta, "function", "arguments")
    if not (name and call.name and call.pieces):
        return False
    is_closed = next(filter(str.strip, reversed(call.pieces)), "").rstrip().endswith("}")
    if name != call.name:
        return is_closed or "type" in delta
    opens = isinstance(more, dict) or (isinstance(more, str) and more.lstrip().startswith("{"))
    return is_closed and (opens or (not call_id and "type" in delta and "id" in delta))
