"""Reasoning that an open model writes into its text, as `<think>...</think>` before the answer."""

import re
from typing import Literal

from attrs import evolve

from turnfold.core.values.exchange import Delta
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Message, Opaque, Text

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
