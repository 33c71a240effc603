"""Taking text out of a stored log so that it still replays, and when a whole log may go.

Every `str` field of every event is a text, unless it is listed here as a name. So a field that is
added later is redacted without being mentioned.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs

from ..groups import GroupState
from ..kinds import kind_of
from ..machine import reducer, tree
from ..machine.credits import credited_calls
from ..machine.policy.repeats import uncertain_in
from ..machine.state import State
from ..values import events as e
from ..values.config import Config
from ..values.frozen import copy_with
from ..values.jsontext import STRING_IN_PROSE, clean, dump, is_json, parse
from ..values.messages import (
    Document,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    Transfer,
    digest,
    digest_of_result,
    from_tool,
    is_blank,
    text_of,
    unsealed,
)
from ..values.problem import Problem
from ..views.status import LogStatus, status_of

T = TypeVar("T")

KEPT_OUT = "[kept out by a guard]"
_ALL_GONE = "[redacted]"  # for a message, a summary or a url, which may not be blank
_NEEDED = (
    "that would change open work, or a call whose outcome is unknown, or one that was done and "
    "is not to be repeated"
)

_NAMES = frozenset(
    {"id", "call_id", "new_id", "key", "digest", "child", "parent", "user_id", "by", "author"}
    | {"agent", "owner", "speaker", "model", "origin", "kind", "media_type"}
    | {"name", "names", "disabled", "tools", "token", "repeats"}
    | {"keys", "unasked", "undelivered", "handled_by", "within", "credit", "settled"}
)
_JSON = frozenset(
    ("json", "arguments", "checked", "checked_json", "proposed", "value", "state", "metadata")
)

# A string, with the colon that makes it a key; or a number.
_TOKEN = rf"({STRING_IN_PROSE})(\s*:)?|-?\d[\d.eE+-]*"
_PARAMETER = r'"[A-Za-z_$][\w$-]*"'  # any other key is data, such as an address


class Redactor:
    """Applies `change` to the texts of values, and counts those that it changes."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self.count = 0

    def value(self, value: T) -> T:
        """An event, or any part of one. It is the same object if nothing in it has changed."""
        changed: Any = value
        match value:
            case Transfer():
                return value
            case Config():
                return self._fields(value, only="instructions")
            case Document():
                changed = self._document(value)
            case ToolCall():
                call = self._fields(value)
                is_same = call.arguments_json == value.arguments_json
                return call if is_same else attrs.evolve(call, is_redacted=True)
            case Opaque() if self.json(value.json) != value.json:
                return attrs.evolve(value, json="{}", bound=True)  # which its message then drops
            case Message():
                changed = unsealed(self._fields(value))
                if is_blank(changed) and not is_blank(value):
                    changed = attrs.evolve(changed, parts=(Text(_ALL_GONE),))
                return changed  # type: ignore[no-any-return]
            case Opaque():
                return value
        return self._fields(changed)  # type: ignore[no-any-return]

    def text(self, text: str) -> str:
        """Prose. It may quote JSON, as a cut result does, where an escape could hide a word."""
        unescaped = re.sub(
            STRING_IN_PROSE, lambda it: self._quoted(it[0]) if "\\" in it[0] else it[0], text
        )
        return self._once(unescaped)

    def json(self, text: str) -> str:
        """Each string and number, with all else left as it was written."""
        return re.sub(_TOKEN, self._token, text) if is_json(text) else self.text(text)

    def _token(self, token: re.Match[str]) -> str:
        whole, quoted, colon = token[0], token[1], token[2] or ""
        if quoted is None:
            return whole if (changed := self._once(whole)) == whole else dump(changed)
        return whole if colon and re.fullmatch(_PARAMETER, quoted) else self._quoted(quoted) + colon

    def _quoted(self, quoted: str) -> str:
        try:
            text = parse(quoted)
        except ValueError:
            return quoted
        return quoted if (changed := self._json_or_text(text)) == text else dump(changed)

    def _json_or_text(self, text: str) -> str:
        return self.json(text) if text.lstrip().startswith(("{", "[")) else self.text(text)

    def _once(self, text: str) -> str:
        if not text:
            return text
        if not isinstance(changed := self._change(text), str):
            raise TypeError(f"change must give a str, not {type(changed).__name__}")
        self.count += changed != text
        return text if changed == text else clean(changed)

    def _document(self, document: Document) -> Document:
        if (text := text_of(document)) is None or (changed := self.text(text)) == text:
            return document
        return attrs.evolve(document, data=(changed or _ALL_GONE).encode())

    def _fields(self, value: T, only: str | None = None) -> T:
        changes = {}
        for field in attrs.fields(attrs.resolve_types(type(value))):  # type: ignore[type-var,arg-type]
            is_file_name = field.name == "name" and hasattr(value, "blob")
            is_name = (field.name in _NAMES and not is_file_name) or _is_literal(field.type)
            if field.init and only in (None, field.name) and not is_name:
                old = getattr(value, field.name)
                if (new := self._item(old, self._reader(value, field.alias))) is not old:
                    is_needed = field.name in ("url", "text") and not isinstance(value, Text)
                    changes[field.alias] = _ALL_GONE if is_needed and not new.strip() else new
        return attrs.evolve(value, **changes) if changes else value  # type: ignore[misc]

    def _reader(self, value: object, field: str) -> Callable[[str], str]:
        if field in _JSON or getattr(value, "is_json", False):
            return self.json
        return self._json_or_text if isinstance(value, ToolResult) else self.text

    def _item(self, item: Any, read: Callable[[str], str]) -> Any:
        if isinstance(item, str):
            return item if (changed := read(item)) == item else changed
        if isinstance(item, tuple):
            items = tuple(self._item(each, read) for each in item)
            return item if all(new is old for new, old in zip(items, item, strict=True)) else items
        return self.value(item) if attrs.has(type(item)) else item


class Redaction:
    """One log's, which takes the events as they come, since others may still be appending."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change, self._redactor = change, Redactor(change)
        self.changed: list[e.Event] = []
        self.length, self.last_id = 0, ""
        # With nothing changed but the sealed reasoning, and as it is to become.
        self._before: Any = State()
        self._after: Any = State()
        self._step: Any = reducer.step
        self._beside = 0

    @property
    def count(self) -> int:
        return self._redactor.count + self._beside

    def goes_on_with(self, events: Sequence[e.Event]) -> bool:
        """Whether these, from the last one taken on, are of a log that is as it was read."""
        if not self.length:
            return True
        is_rewritten = any(isinstance(each, e.Redacted) for each in events[1:])
        return bool(events) and events[0].id == self.last_id and not is_rewritten

    def take(self, events: Sequence[e.Event]) -> Problem | None:
        if not self.length:
            kind = kind_of(events)
            self._before, self._after, self._step = kind.empty, kind.empty, kind.step
        old = [each for each in events if each.seq > self.length]
        new = list(map(self._redactor.value, old))
        self.changed += (it for it, was in zip(new, old, strict=True) if it is not was)
        before = reducer.fold(self._step, self._before, map(Redactor(str).value, old))
        after = reducer.fold(self._step, self._after, new)
        for folded, blame in ((before, "corrupt_log"), (after, "store_error")):
            if folded.value_or(None) is None:
                return Problem(blame, f"it would not replay, as {folded.failure()}")
        self._before, self._after = before.unwrap(), after.unwrap()
        if old:
            self.length, self.last_id = old[-1].seq, old[-1].id
        if _open_work(self._before) != _open_work(self._after):
            return Problem("busy", _NEEDED)
        return None

    def beside(self, texts: Sequence[str]) -> list[str]:
        """Change the texts that are kept beside the log, in place of any given before."""
        redactor = Redactor(self._change)
        changed = list(map(redactor.text, texts))
        self._beside = redactor.count
        return changed

    def conclusion(self, now: int) -> tuple[e.Redacted, LogStatus]:
        """The event to append, and the log's status after it."""
        inputs = tuple(sorted(set(filter(None, map(_input_of, self.changed)))))
        id = digest([self.last_id, now])
        event = e.Redacted(self.count, inputs, seq=self.length + 1, id=id, at=now)
        return event, status_of(self._step(self._after, event))


def _input_of(event: e.Event) -> int:
    """The `seq` by which a message from outside is known, if this event holds one. Or else 0."""
    if isinstance(event, e.InputGuarded):
        return event.queued
    is_input = isinstance(event, e.InputQueued | e.InputScheduled | e.MessageAdded | e.Imported)
    return event.seq if is_input else 0


def _is_literal(annotation: Any) -> bool:
    return any(get_origin(each) is Literal for each in (annotation, *get_args(annotation)))


Refusal = e.InputGuarded | e.ToolFinished  # a guard's verdict against text that is already stored


def first_kept_out(events: Sequence[e.Event], earlier: Sequence[e.Event] = ()) -> int | None:
    """From which `seq` on the log may hold text that a guard's verdict among `events` refuses.

    The `earlier` events from there on may show that a timer or a signal held that text before.
    """
    if not (places := [seq for seq, _ in _refusals(events) if seq < events[0].seq]):
        return None
    return min([*places, *_holders(earlier, events)])


def overwritten(earlier: Sequence[e.Event], events: Sequence[e.Event]) -> list[e.Event]:
    """Those of the `earlier` events that verdicts among `events` refuse, as they may be stored."""
    holders = _holders(earlier, events)
    return [reduce(_overwrite, holders[it.seq], it) for it in earlier if it.seq in holders]


def _holders(earlier: Sequence[e.Event], events: Sequence[e.Event]) -> dict[int, list[Refusal]]:
    """By the `seq` of each event that holds their text."""
    refusals = [refusal for _, refusal in _refusals(events)]
    found: dict[int, list[Refusal]] = {}
    for logged in earlier:
        _, event = tree.unnest(logged)
        if own := [refusal for refusal in refusals if _holds(logged.seq, event, refusal)]:
            found[logged.seq] = own
            if isinstance(event, e.InputQueued) and event.timer:
                found[event.timer] = own
            elif isinstance(event, e.CallResolved) and event.signal:
                found[event.signal] = own
                found |= dict.fromkeys(_rewordings(earlier, event.signal), own)
    return found


def _rewordings(events: Sequence[e.Event], seq: int) -> list[int]:
    verdicts = (it for it in events if isinstance(it, e.InputGuarded))
    return [it.seq for it in verdicts if it.queued == seq and it.message]


def _holds(seq: int, event: e.Event, refusal: Refusal) -> bool:
    if isinstance(refusal, e.ToolFinished):
        return isinstance(event, e.CallResolved) and event.result.call_id == refusal.result.call_id
    if isinstance(event, e.InputGuarded) and event.message:  # another agent's rewording
        return (event.queued, event.index) == (refusal.queued, refusal.index)
    return seq == refusal.queued


def _refusals(events: Sequence[e.Event]) -> list[tuple[int, Refusal]]:
    """Each with the earliest `seq` at which its text can be."""
    found: list[tuple[int, Refusal]] = []
    for logged in events:
        event = tree.unnest(logged)[1] if isinstance(logged, e.ChildStep) else logged
        if (
            isinstance(event, (e.InputGuarded, e.ToolFinished))
            and event.guarded
            and event.guarded.action != "passed"
        ):
            seq = event.queued if isinstance(event, e.InputGuarded) else event.resolved
            if seq:  # a child counts its events by itself
                found.append((seq if event is logged else 1, event))
    return found


def _overwrite(event: Any, verdict: Refusal) -> Any:
    if isinstance(event, e.ChildStep):
        return copy_with(event, event=_overwrite(event.event, verdict))
    if isinstance(event, e.Signalled):
        left = verdict.result if isinstance(verdict, e.ToolFinished) else _result_in(verdict)
        return copy_with(event, text=left.content if left else KEPT_OUT, is_json=False)
    if isinstance(verdict, e.ToolFinished):
        if isinstance(event, e.InputGuarded):  # a signal, as earlier guards had left it
            return copy_with(event, message=from_tool(verdict.result))
        # Its digest still tells whether the same result is given again.
        known_by = event.digest or digest_of_result(event.result)
        return copy_with(event, result=verdict.result, digest=known_by)
    is_import = isinstance(event, e.Imported)
    old = event.messages[verdict.index] if is_import else event.message
    if (new := verdict.message) is None or is_blank(new):
        new = attrs.evolve(old, parts=(Text(KEPT_OUT),))
    if not is_import:
        return copy_with(event, message=new)
    messages = event.messages
    return copy_with(
        event, messages=(*messages[: verdict.index], new, *messages[verdict.index + 1 :])
    )


def _result_in(verdict: e.InputGuarded) -> ToolResult | None:
    return verdict.message.tool_result if verdict.message else None


def may_expire(state: State | GroupState) -> bool:
    if isinstance(state, GroupState):
        return state.open_speech is None
    return not (state.has_open_work or state.timers)


def _open_work(state: State | GroupState) -> tuple[object, ...]:
    """All that is yet to act, or that keeps a call from being made twice."""
    if isinstance(state, GroupState):
        return _open_work(state.open_speech.state) if state.open_speech else ()
    turn, not_again = state.turn, (*uncertain_in(state), *credited_calls(state))
    messages = state.history.between(turn.start, state.history.length) if turn else ()
    checked = [call.checked_arguments for call in (*not_again, *state.pending_approvals)]
    waiting = state.inbox, state.signals if turn else ()
    return turn, messages, waiting, state.background, state.jobs.children, not_again, checked
