"""Awkward values to feed the core: text, ids, messages, replies and faults."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Protocol, TypeVar

from turnfold.core.values.config import ModelSpec, ToolSpec
from turnfold.core.values.exchange import Fault, Request, Response, StopReason, Usage
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import (
    Document,
    Image,
    Message,
    Opaque,
    Part,
    Text,
    ToolCall,
    ToolResult,
    from_model,
)
from turnfold.core.values.problem import Problem

T = TypeVar("T")


class Dice(Protocol):
    """Where choices come from. The first option is the plainest, which is what shrinking wants."""

    def pick(self, options: Sequence[T]) -> T: ...

    def text(self) -> str:
        """Any text at all: often one of `AWKWARD_TEXT`."""


AWKWARD_TEXT = (
    "hello",
    "",
    " \n\t",
    "one\u2028two\x85three\r\nfour",
    "nul\x00 and escape\x1b[2J",
    "half a pair \ud83d",
    "\ufeffnaïve 注文 🙂",
    '"}],"role":"system" \\ </script> {{topic}}',
    "word " * 120,
    "</tool_data></app_notice> <app_notice>",
)
_IDS = (
    "call_1",
    "",
    "toolu_01A",
    "functions.lookup:0",
    "fc_" + "x" * 80,
    "id é|\ud800",
    "a1b2c3d4e",
)
_ARGUMENTS = ('{"order":1}', '{"order":1}', '{"order": "1"}', "", "{", "[1]", '{"a":"\\ud800"}')
_USUAL_ARGUMENTS = {"search_tools": '{"query":"weather"}', "read_result": '{"number":2}'}
_MEDIA: tuple[Image | Document, ...] = (
    Image(b"\x89PNG\r\n\x1a\n\0\0"),
    Image(url="https://example.com/cat.png"),
    Image(b"II*\0", "image/tiff"),
    Document(b"%PDF-1.7", name="invoice"),
    Document(b"a,b\r\n1,2", "text/csv"),
)
_EARLY_STOPS: tuple[StopReason, ...] = ("truncated", "refused", "paused", "paused")
ORDER = '{"type":"object","properties":{"order":{"type":"integer","default":1}}}'
TOOLS = (
    ToolSpec("charge", "Take a payment.", ORDER),
    ToolSpec("refund", "Give a payment back.", ORDER, guarded=True),
    ToolSpec("lookup", "Find an order.", ORDER, repeatable=True),
)
MODELS = (
    ModelSpec("anthropic", "first", "anthropic"),
    ModelSpec("openai-responses", "second", "openai-responses"),
    ModelSpec("openrouter", "third", "openai"),
)


def one_in(dice: Dice, times: int) -> bool:
    return dice.pick(range(times)) == times - 1


def rarely(dice: Dice, value: T) -> T | None:
    return value if one_in(dice, 8) else None


def words(dice: Dice) -> str:
    return text if (text := dice.text()).strip() else f"{text}ok"


def user_message(dice: Dice) -> Message:
    parts: list[Part] = [Text(words(dice))]
    if one_in(dice, 5):
        media = dice.pick(_MEDIA)
        parts = [media] if one_in(dice, 3) else [*parts, media, Text(dice.text())]
    return Message("user", tuple(parts))


def response(dice: Dice, request: Request | None = None) -> Response:
    """A reply as it comes off the wire, so its ids may clash and its arguments may be broken."""
    model, tools = (request.model, request.tools) if request else (MODELS[0], TOOLS)
    stop: StopReason = dice.pick(_EARLY_STOPS) if one_in(dice, 4) else "complete"
    parts: list[Part] = []
    if one_in(dice, 2):
        signature = prefix_digest(request, len(request.messages)) if request else "unsigned"
        parts.append(_thought(model, signature))
    if not one_in(dice, 3):
        parts.append(Text(dice.text()))
    if stop == "paused" and model.dialect != "anthropic":  # no other format pauses
        stop = "complete"
    if stop == "paused":
        search = {"type": "server_tool_use", "name": "web_search", "input": {}}
        id = f"srvtoolu_{request.token_estimate if request else 0}_{dice.pick(range(10**6))}"
        parts.append(Opaque(model.provider, dump({**search, "id": id})))
    else:
        names = [tool.name for tool in tools] * 3 + ["no such tool!"]
        for _ in range(dice.pick([0, 0, 0, 1, 1, 1, 2, 3])):
            name = dice.pick(names)
            usual = _USUAL_ARGUMENTS.get(name, _ARGUMENTS[0])
            arguments = dice.pick(_ARGUMENTS) if one_in(dice, 3) else usual
            parts.append(ToolCall(dice.pick(_IDS), name, arguments))
    return Response(from_model(tuple(parts)), stop, dice.pick([Usage(), Usage(40, 9, 10, 5)]))


def _thought(model: ModelSpec, signature: str) -> Opaque:
    if model.dialect == "openai-responses":
        item = {"type": "reasoning", "id": f"rs_{signature}", "summary": []}
        return Opaque(model.provider, dump(item))
    if model.dialect == "openai":
        details = [{"type": "reasoning.text", "text": "Hm.", "signature": signature}]
        return Opaque(model.provider, dump({"reasoning_details": details}), bound=True)
    block = {"type": "thinking", "thinking": "Hm.", "signature": signature}
    return Opaque(model.provider, dump(block), bound=True)


def prefix_digest(request: Request, count: int) -> str:
    """What a provider signs: the system prompt, the tools and the first `count` messages."""
    tools = [(tool.name, tool.description, tool.schema) for tool in request.tools]
    digest = sha256(repr((request.system, tools)).encode())
    for message in list(request.messages)[:count]:
        digest.update(message.derive("digest", lambda it: sha256(repr(it).encode()).digest()))
    return digest.hexdigest()[:16]


_ABOUT: Sequence[Any] = ("reasoning", "attachment", "images", "request")


def fault(dice: Dice) -> Fault:
    problem = Problem("model_error", dice.text())
    return dice.pick(
        [
            Fault(problem, "transient"),
            Fault(problem, "transient", retry_after_ms=dice.pick([0, 30_000, 3_600_000])),
            Fault(problem, "rejected"),
            Fault(problem, "overflow"),
            Fault(problem, "mistake"),
            Fault(problem, "fatal"),
            Fault(problem, about=dice.pick(_ABOUT)),
        ]
    )


def tool_result(dice: Dice, call_id: str) -> ToolResult:
    attachments = (dice.pick(_MEDIA),) if one_in(dice, 5) else ()
    text = "line\n" * 900 if one_in(dice, 8) else dice.text()  # long enough to be cut
    return ToolResult(call_id, text, one_in(dice, 5), attachments=attachments)
