"""A caller's own list of dicts, in a provider's format, as `run_loop` reads and extends it."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from attrs import frozen
from returns.result import Failure

from ..context.pairing import no_result, pair, unanswered
from ..histories import is_foreign, read_history
from ..values.config import DialectName, ModelSpec
from ..values.messages import Message, ToolCall, from_model
from ..values.problem import Problem
from . import dialect, dialect_of_messages, origin_of
from .shapes import plain

_RESULTS_TOGETHER = ("anthropic", "google", "bedrock")


@frozen
class Given:
    form: DialectName | None  # None if it is plain text, and a callback is to answer
    history: tuple[Message, ...]
    dicts: list[dict[str, Any]]  # a copy, with the results that its trailing calls lacked


def read(dicts: Sequence[Any], models: Sequence[ModelSpec]) -> Given | Problem:
    if not isinstance(dicts, list | tuple) or not dicts:
        return Problem("invalid_input", "messages must be a list of at least one message")
    try:
        if is_foreign(dicts):
            return _converted(read_history(dicts), models)
    except ValueError as error:
        return Problem("invalid_input", str(error))
    form = dialect_of_messages(dicts) or _usual_form(models[0])
    reading = form or "openai"
    read = dialect(reading).read_messages(dicts, _origin(reading, models))
    paired = read.bind(pair)
    if isinstance(paired, Failure):
        problem: Problem = paired.failure()
        return problem
    messages = read.unwrap()
    open_calls = unanswered(messages)
    if open_calls and form in _RESULTS_TOGETHER and messages[-1].role == "tool_result":
        # These formats want all the results in one message, and given dicts are never rewritten.
        return Problem(
            "invalid_input", f"call {open_calls[0].id!r} has no result beside the others"
        )
    closing = _closing(open_calls, reading, models) if open_calls else []
    return Given(form, paired.unwrap(), [*map(_copy, dicts), *closing])


def _usual_form(model: ModelSpec) -> DialectName | None:
    """Whoever names OpenAI or Azure alone gets Chat Completions' form, whatever the wire has."""
    return "openai" if model.provider in ("openai", "azure") else model.dialect


def _closing(
    calls: tuple[ToolCall, ...], form: DialectName, models: Sequence[ModelSpec]
) -> list[dict[str, Any]]:
    """Only the results, though a format may need their calls in order to write them."""
    asked, ids = from_model(calls), {call.id for call in calls}
    step = write([asked, *map(no_result, calls)], form, models, ids)
    return step[len(write([asked], form, models, ids)) :]


def _converted(messages: list[Message], models: Sequence[ModelSpec]) -> Given | Problem:
    """No provider takes a library's own shape, so the transcript becomes Chat Completions'."""
    paired = pair(messages)
    if isinstance(paired, Failure):
        problem: Problem = paired.failure()
        return problem
    dicts = dialect("openai").write_messages(paired.unwrap(), "openai")
    return Given(dialect_of_messages(dicts) or _usual_form(models[0]), paired.unwrap(), dicts)


def write(
    messages: Iterable[Message],
    form: DialectName,
    models: Sequence[ModelSpec],
    keep_ids: Container[str] = (),
) -> list[dict[str, Any]]:
    wire, origin = dialect(form), _origin(form, models)
    steps: list[list[Message]] = []  # each message, with the results that follow it
    for message in messages:
        if not steps or message.role != "tool_result":
            steps.append([])
        steps[-1].append(message)
    return [it for step in steps for it in wire.write_messages(step, origin, keep_ids=keep_ids)]


def _copy(value: Any) -> Any:
    """The caller's dicts stay safe from a callback that edits its own. SDK objects become data."""
    if isinstance(value, Mapping):
        return {key: _copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy(item) for item in value]
    return plain(value) if hasattr(value, "model_dump") else value


def _origin(form: DialectName, models: Sequence[ModelSpec]) -> str:
    """Whose opaque parts a transcript holds: those of the first model that speaks its format."""
    for model in models:
        if model.dialect == form:
            return origin_of(model)
    return form
