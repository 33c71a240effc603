"""Guards: the user's functions that pass, replace or block what goes into a conversation."""

import ast
import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, product
from typing import Any, Generic, Literal, NamedTuple, get_args

from attrs import evolve, field, frozen
from attrs.validators import instance_of, is_callable, optional
from typing_extensions import TypeVar

from turnfold.core.values import results
from turnfold.core.values.config import GuardStage
from turnfold.core.values.events import Guarded
from turnfold.core.values.jsontext import STRING_IN_PROSE, dump, is_json, parse
from turnfold.core.values.messages import (
    Attachment,
    Message,
    ToolCall,
    ToolResult,
    from_tool,
    is_blank,
    reworded,
    text_of,
)

from .threads import call_user, report
from .tools import RunContext

Deps = TypeVar("Deps", default=Any, contravariant=True)

TIMEOUT = 30.0  # seconds, for each function

_MAX_QUOTING = 8  # levels of strings inside strings


class _Quoting(NamedTuple):
    """A way to write text inside other text."""

    literal: re.Pattern[str]  # one that is left open ends with its line
    read: Callable[[str], Any]
    write: Callable[[str], str]


# No string starts in 5" or in can't. Python's is that of errors and of printed values.
_JSON = _Quoting(re.compile(rf"(?<!\d){STRING_IN_PROSE}"), parse, dump)
_PYTHON = _Quoting(
    re.compile(r"(?:(?<!\w)|(?<=\bb))'(?:[^'\\\n]++|\\[\\'nrtxuU])*+'?"), ast.literal_eval, repr
)


@frozen
class Replace:
    """Other text, or for a `call` guard other arguments."""

    value: str | Mapping[str, Any]


@frozen
class Block:
    reason: str = field(validator=instance_of(str))


_Verdict = Replace | Block | None
_OnText = Callable[[str, RunContext[Deps]], _Verdict | Awaitable[_Verdict]]
_OnCall = Callable[[ToolCall, RunContext[Deps]], _Verdict | Awaitable[_Verdict]]


@frozen(kw_only=True, slots=False)
class Guard(Generic[Deps]):
    """Plain or async functions of a value and a `RunContext`. Each gives None to let it pass."""

    input: _OnText[Deps] | None = field(default=None, validator=optional(is_callable()))
    call: _OnCall[Deps] | None = field(default=None, validator=optional(is_callable()))
    result: _OnText[Deps] | None = field(default=None, validator=optional(is_callable()))
    output: _OnText[Deps] | None = field(default=None, validator=optional(is_callable()))


def guards_in(given: Iterable[Guard] | None) -> tuple[Guard, ...]:
    is_list = isinstance(given, Iterable | None) and not isinstance(given, str)
    found: tuple[Any, ...] = tuple(given or ()) if is_list else (given,)
    for each in found:
        if not isinstance(each, Guard):
            raise TypeError(f"guards is a list such as [Guard(input=f)], and has {each!r}")
    return found


def stages_of(guards: Sequence[Guard]) -> tuple[GuardStage, ...]:
    return tuple(it for it in get_args(GuardStage) if any(getattr(each, it) for each in guards))


async def on_message(
    guards: Sequence[Guard],
    stage: Literal["input", "output"],
    message: Message,
    context: RunContext,
) -> tuple[Message, Guarded | None]:
    """A message that is blocked comes back with nothing in it."""
    if stage == "output" and not message.text.strip():
        return message, None
    text, files, guarded = await _on_content(
        guards, stage, message.text, message.attachments, context
    )
    if guarded is None or guarded.action == "passed":
        return message, guarded
    in_order = iter(files)
    parts = (next(in_order) if isinstance(it, Attachment) else it for it in message.parts)
    replaced = reworded(evolve(message, parts=tuple(parts)), text)
    if guarded.action == "replaced" and (stage == "output" or not is_blank(replaced)):
        return replaced, guarded
    nothing = Message("user" if message.role == "user" else "assistant", ())
    return nothing, Guarded("blocked", guarded.reason or "a guard left nothing of the message")


async def on_result(
    guards: Sequence[Guard], result: ToolResult, context: RunContext
) -> tuple[ToolResult, Guarded]:
    text, files, guarded = await _on_content(
        guards, "result", result.content, result.attachments, context
    )
    if guarded is None or guarded.action == "passed":
        return result, Guarded()
    if guarded.action == "replaced":
        return evolve(result, content=text, attachments=files), guarded
    return results.withheld(result.call_id, guarded.reason), guarded


async def on_call(
    guards: Sequence[Guard],
    call: ToolCall,
    context: RunContext,
    check: Callable[[ToolCall], ToolCall | ToolResult],
) -> tuple[ToolCall | ToolResult, Guarded | None]:
    """The call as it may run, or else the result that it gets. Each replacement is `check`ed."""
    guarded = None
    for function in filter(None, (guard.call for guard in guards)):
        # A guard judges what the function would get, and not how the model spelled it.
        shown = evolve(call, arguments=call.checked_arguments)
        verdict = await _ask(function, "call", shown, context)
        guarded = guarded or Guarded()
        if isinstance(verdict, Block):
            return results.blocked(call, verdict.reason), Guarded("blocked", verdict.reason)
        if isinstance(verdict, Replace):
            guarded = Guarded("replaced")
            replaced = check(evolve(call, arguments=verdict.value, checked_json=None))
            if isinstance(replaced, ToolResult):
                return replaced, guarded
            call = replaced
    return call, guarded


async def on_history(
    guards: Sequence[Guard], history: Sequence[Message], context: RunContext
) -> tuple[tuple[Message, ...], Guarded]:
    """A history from outside. One blocked message blocks it all; a result is only withheld."""
    passed, overall = [], Guarded()
    for message in history:
        guarded: Guarded | None = None
        if (result := message.tool_result) is not None:
            result, guarded = await on_result(guards, result, context)
            message = from_tool(result)
        elif message.role in ("user", "assistant", "tool_call"):
            stage: Literal["input", "output"] = "input" if message.role == "user" else "output"
            message, guarded = await on_message(guards, stage, message, context)
            if guarded and guarded.action == "blocked":
                return (), guarded
        passed.append(message)
        overall = Guarded("replaced") if guarded and guarded.action != "passed" else overall
    return tuple(passed), overall


async def _on_content(
    guards: Sequence[Guard],
    stage: GuardStage,
    text: str,
    files: tuple[Attachment, ...],
    context: RunContext,
) -> tuple[str, tuple[Attachment, ...], Guarded | None]:
    """What the guards leave of a text, and of the names and text of the files that come with it."""
    functions = [function for guard in guards if (function := getattr(guard, stage))]
    if not functions:
        return text, files, None
    of_files = [(file.name, text_of(file)) for file in files]
    given = [text, *filter(None, chain(*of_files))]
    left = {each: each for each in given}
    for function, each in product(functions, left):
        passed = await _as_read(partial(_ask, function, stage, context=context), left[each])
        if isinstance(passed, Block):
            return "", files, Guarded("blocked", passed.reason)
        left[each] = passed
    if all(after == before for before, after in left.items()):
        return text, files, Guarded()

    def as_left(file: Attachment, name: str, content: str | None) -> Attachment:
        if content and left[content] != content:
            file = evolve(file, data=(left[content] or "\n").encode())  # none is empty
        return evolve(file, name=left[name]) if name else file

    files = tuple(as_left(file, *its) for file, its in zip(files, of_files, strict=True))
    return left[text], files, Guarded("replaced")


async def _as_read(
    ask: Callable[[str], Awaitable[_Verdict]], text: str, depth: int = 0
) -> str | Block:
    """What one guard leaves of a text, having seen it as a person would read it.

    An escape hides a word from a pattern, as the `n` in `"this:\\n4111"` does. So each string that
    has one is asked about unescaped, and then the whole, where keys stand beside values.
    """
    for quoting in _quotings_in(text) if depth < _MAX_QUOTING else ():
        passed = await _in_strings(partial(_as_read, ask, depth=depth + 1), text, quoting)
        if isinstance(passed, Block):
            return passed
        text = passed
    verdict = await ask(text)
    return str(verdict.value) if isinstance(verdict, Replace) else verdict or text


def _quotings_in(text: str) -> tuple[_Quoting, ...]:
    if "\\" not in text:
        return ()
    return (_JSON,) if is_json(text) else (_JSON, _PYTHON)  # its other quotes lie inside strings


async def _in_strings(
    read: Callable[[str], Awaitable[str | Block]], text: str, quoting: _Quoting
) -> str | Block:
    replaced = {}
    for literal in dict.fromkeys(quoting.literal.findall(text)):
        if (meant := _unescaped(literal, quoting)) is None:
            continue
        passed = await read(meant)
        if isinstance(passed, Block):
            return passed
        if passed != meant:
            replaced[literal] = quoting.write(passed)
    return quoting.literal.sub(lambda found: replaced.get(found[0], found[0]), text)


def _unescaped(literal: str, quoting: _Quoting) -> str | None:
    """None if it has no escapes, or is no such string after all."""
    with suppress(ValueError, SyntaxError):
        return str(quoting.read(literal)) if "\\" in literal else None
    return None


async def _ask(
    function: Callable[..., Any], stage: GuardStage, value: object, context: RunContext
) -> _Verdict:
    """A guard that fails has not shown the value to be safe. What it says might quote that."""
    asking = asyncio.ensure_future(_verdict(function, stage, value, context))
    try:
        done, _ = await asyncio.wait([asking], timeout=TIMEOUT)
    finally:
        asking.cancel()
    if done and not asking.cancelled():
        return asking.result()
    cause = "was cancelled" if done else f"took over {TIMEOUT:g} s"
    return Block(f"the {stage} guard {cause}")


async def _verdict(
    function: Callable[..., Any], stage: GuardStage, value: object, context: RunContext
) -> _Verdict:
    try:
        verdict = await call_user(function, value, context)
        if isinstance(verdict, Replace) and stage == "call":
            dump(verdict.value)  # raises if it is no JSON
    except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        report(f"the {stage} guard", error, hide_message=True)
        return Block(f"the {stage} guard raised {type(error).__name__}")
    if not isinstance(verdict, Replace | Block | None):
        return Block(f"the {stage} guard gave {type(verdict).__name__}, not None, Replace or Block")
    if isinstance(verdict, Replace) and not isinstance(verdict.value, _REPLACES.get(stage, str)):
        return Block(f"the {stage} guard gave {type(verdict.value).__name__} as its replacement")
    return verdict


_REPLACES: dict[str, type] = {"call": Mapping}
