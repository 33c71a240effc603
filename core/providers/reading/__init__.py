"""What every reader shares: how a reply ended, and the reasoning in its text."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, TypeVar

from attrs import evolve

from ...values.exchange import Delta, Fault, Response, StopReason
from ...values.frozen import copy_with
from ...values.jsontext import dump
from ...values.messages import Message, Opaque, Text
from ...values.problem import Problem
from ..faults import interrupted, invalid_response
from ..shapes import Json, preview, word
from ..usage import billed, counts_in, reasoning_tokens

# Reasoning that an open model writes into its text, as `<think>...</think>` before the answer.


_TAGS = {"<think>": "</think>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}
# A chat template may write the opening tag itself. One after a space or quote is a mention.
_LONE_TAG = re.compile(r"""<think>|(?<![ `'"(])</think>""")
_NO_PROVIDER = "<think>"  # an origin that keeps the reasoning in the log and out of requests


class ThoughtSplitter:
    """Sorts text into reasoning and answer, wherever it is split."""

    def __init__(self) -> None:
        self._place: Literal["start", "thought", "gap", "untagged", "answer"] = "start"
        self._held = ""  # what may be the start of a tag
        self._closing = ""
        self._recent = ""

    @property
    def is_thinking(self) -> bool:
        return self._place == "thought"

    def feed(self, text: str) -> list[Delta]:
        text, self._held = self._held + text, ""
        match self._place:
            case "start":
                return self._at_start(text)
            case "thought":
                return self._in_thought(text)
            case "untagged":
                return self._in_untagged(text)
            case "gap":
                text = text.lstrip()
                self._place = "answer" if text else "gap"
        return [Delta("text", text)]

    def flush(self) -> list[Delta]:
        held, self._held = self._held, ""
        return [Delta("reasoning" if self.is_thinking else "text", held)]

    def _at_start(self, text: str) -> list[Delta]:
        start = text.lstrip()
        for opening, closing in _TAGS.items():
            if start.startswith(opening):
                self._place, self._closing = "thought", closing
                return self.feed(start.removeprefix(opening))
        if any(opening.startswith(start) for opening in _TAGS):
            self._held = text
            return []
        self._place = "answer" if start[0] in "{[`" else "untagged"  # data or code may hold any tag
        return self.feed(text)

    def _in_thought(self, text: str) -> list[Delta]:
        thought, is_closed, rest = text.partition(self._closing)
        if is_closed:
            self._place = "gap"
            return [Delta("reasoning", thought), *self.feed(rest)]
        last = text.rfind(self._closing[0])
        if last >= 0 and self._closing.startswith(text[last:]):
            thought, self._held = text[:last], text[last:]
        return [Delta("reasoning", thought)]

    def _in_untagged(self, text: str) -> list[Delta]:
        """This is shown as the answer, and taken back if a closing tag follows."""
        seen = self._recent + text
        tag = _LONE_TAG.search(seen, max(0, len(self._recent) - len("</think>") + 1))
        self._recent = seen[-len("</think>") :]
        if tag and tag[0] == "</think>":
            self._place = "gap"
            return [Delta("reset"), *self.feed(seen[tag.end() :])]
        self._place = "answer" if tag else "untagged"
        return [Delta("text", text)]


def without_thoughts(reply: Message) -> tuple[Message, bool]:
    """The reply with its reasoning set apart, and whether that reasoning never ended."""
    for at, part in enumerate(reply.parts):
        if not isinstance(part, Text):
            continue
        splitter = ThoughtSplitter()
        deltas = [*splitter.feed(part.text), *splitter.flush()]
        answer = "".join([delta.text for delta in deltas if delta.type == "text"])
        if answer == part.text:
            break
        thought = "".join([delta.text for delta in deltas if delta.type == "reasoning"])
        if deltas[0].type == "reset":
            thought = part.text.removesuffix(answer).rstrip().removesuffix("</think>")
        kept = Opaque(_NO_PROVIDER, dump({"reasoning": thought.strip()}))
        rest = [evolve(part, text=answer)] if answer else []
        parts = (*reply.parts[:at], kept, *rest, *reply.parts[at + 1 :])
        return Message(reply.role, parts), splitter.is_thinking
    return reply, False


# What a reply amounts to, given why it stopped.
#
# Gateways pass on each other's stop reasons, so one table serves every format.


_REASONS: dict[StopReason, tuple[str, ...]] = {
    "complete": (
        *("", "null", "none", "stop", "stop_sequence", "end", "end_turn", "eos", "eos_token"),
        *("complete", "completed", "done", "finished"),
        *("tool_use", "tool_call", "tool_calls", "function_call", "function_calls"),
    ),
    "truncated": (
        *("length", "model_length", "max_tokens", "max_output_tokens", "incomplete"),
        *("model_context_window_exceeded", "continuation"),
    ),
    "refused": (
        *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
        *("safety", "image_safety", "recitation", "blocklist", "prohibited_content", "spii"),
        *("image_prohibited_content", "image_recitation", "model_armor", "language"),
    ),
    "paused": ("pause_turn", "compaction"),
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons}
_BROKEN_OFF = (
    *("error", "network_error", "insufficient_system_resource", "abort", "timeout"),
    *("server_timeout", "schema_enforcement_failed"),
    *("malformed_response", "malformed_model_output"),
)
_BAD_CALL = re.compile(
    "malformed_function_call|malformed_tool_use|unexpected_tool_call"
    "|too_many_tool_calls|function_call_filter"
)

_ReadBody = Callable[[Json, str], Response | Fault]


def is_bad_call(reason: str) -> bool:
    return bool(_BAD_CALL.search(reason.lower()))


def stopped_well(reason: str) -> bool:
    return _STOPS.get(_name(reason)) == "complete"


def _name(reason: str) -> str:
    """Gemini adds a cause after a colon."""
    return reason.lower().partition(":")[0].strip().replace("-", "_")


def ended(reason: str, reply: Message) -> Response | Fault:
    """Under a reason that we do not know, text is still an answer, but no call runs."""
    name = _name(reason)
    reply, is_thinking = without_thoughts(reply)
    if is_bad_call(reason) or (name == "schema_enforcement_failed" and reply.tool_calls):
        why = f"the model wrote a tool call that is not valid ({preview(reason, 100)})"
        return Fault(Problem("model_error", why), "mistake")
    if name in _BROKEN_OFF:
        return interrupted(f"the provider broke off its reply ({preview(reason, 100)})")
    if name not in _STOPS and (reply.tool_calls or not reply.text.strip()):
        why = "the model stopped without an answer, for a reason that is not known"
        return Fault(Problem("model_error", f"{why}: {preview(reason, 100)}"))
    stop = _STOPS.get(name, "complete")
    if stop == "complete" and is_thinking and not (reply.tool_calls or reply.text):
        return interrupted("the reply ended inside its reasoning")
    return Response(reply, stop)


def accounted(read: _ReadBody) -> _ReadBody:
    """Add what a body says of itself: its tokens, billed even if it fails, its id and its model."""

    @wraps(read)
    def read_and_account(body: Json, origin: str) -> Response | Fault:
        try:
            outcome = read(body, origin)
        except ValueError as error:
            outcome = invalid_response(str(error))
        if isinstance(outcome, Fault):
            return billed(outcome, body)
        return copy_with(
            billed(outcome, body),
            id=word(body, "id"),
            model=word(body, "model"),
            reasoning_tokens=reasoning_tokens(counts_in(body)),
        )

    return read_and_account


_Name = TypeVar("_Name", bound=str)


def role_of(entry: Json, *known: _Name) -> _Name:
    """The role of an entry in a caller's own transcript."""
    if (role := entry.get("role")) not in known:
        raise ValueError(f"the role {role!r} is not {', '.join(known[:-1])} or {known[-1]}")
    return known[known.index(role)]


def content_of(entry: Json) -> Any:
    if entry.get("content") is None:
        raise ValueError("it has no content")
    return entry["content"]
