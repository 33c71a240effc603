"""The Vercel AI SDK, versions 6 and 7: reading what `useChat` posts, and writing a run's chunks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from starlette.responses import Response

from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.problem import Problem
from turnfold.core.views.chat.access import Access
from turnfold.core.views.chat.transcript import CallItem, MessageItem, Transcript
from turnfold.core.views.chat.updates import Run, for_client, to_decide
from turnfold.core.views.status import status_of

from . import bodies, protocols
from .bodies import HEADERS
from .protocols import Encoder, Kind
from .service import RequestContext

# A run as one UI message, in the chunks that versions 6 and 7 both read.

_AGAIN = "~asked-again-"  # a client would answer the first request that has the same id
_DISCARDED = {"turnfold": {"discarded": True}}


class Continued(NamedTuple):
    """What the client has of the message."""

    id: str
    texts: Sequence[str]
    calls: Mapping[str, bool]  # whether each has its result


class AiSdkEncoder(Encoder):
    def __init__(self, transcript: Transcript, access: Access, continued: Continued | None) -> None:
        super().__init__(transcript, access)
        self._continued = continued
        self._texts = list(continued.texts if continued else ())
        self._calls = dict(continued.calls if continued else {})
        self._held: dict[str, CallItem] = {}  # calls to ask about
        self._has_started = False
        self._step: str | None = None  # the reply that the open step tells
        self._parts = 0
        self._unended: list[str] = []  # the step's text parts, which may yet be taken back

    def begin(self) -> None:
        if self._continued is not None:
            self._start(self._continued.id)

    def begin_turn(self, number: int) -> None:
        """Named after the turn, so that a replay takes the place of what a client has of it."""
        first = next((item.id for item in self.transcript.items if item.turn == number), number)
        self._start(f"{first}-reply")

    def open_text(self, kind: Kind, reply: str) -> None:
        self._enter_step(reply)
        self._parts += 1
        self._say(f"{kind}-start", id=f"{reply}-{self._parts}")
        if kind == "text":
            self._unended.append(f"{reply}-{self._parts}")

    def add_text(self, kind: Kind, reply: str, text: str) -> None:
        self._say(f"{kind}-delta", id=f"{reply}-{self._parts}", delta=text)

    def close_text(self, kind: Kind, reply: str) -> None:
        if kind == "reasoning":
            self._say("reasoning-end", id=f"{reply}-{self._parts}")

    def take_back(self, reply: str) -> None:
        """Version 6 cannot remove a part, so it is marked for the page to leave out."""
        self._end_texts(providerMetadata=_DISCARDED)

    def has_text(self, item: MessageItem) -> bool:
        squeezed = ["".join(text.split()) for text in self._texts]
        if (text := "".join(item.message.text.split())) in squeezed:
            del self._texts[squeezed.index(text)]
        return text in squeezed

    def show_call(self, item: CallItem) -> None:
        """A client posts its verdicts once the last step has nothing else open, so they wait."""
        self._held.pop(item.call.id, None)
        if item.status == "awaiting_approval" and self.access.may_decide:
            self._held[item.call.id] = item
        else:
            self._tell_call(item, item.reply or self._step or item.id)

    def end(self, problem: Problem | None) -> None:
        self._start(None)
        self._ask_for_verdicts()
        is_asking = bool(to_decide(self.transcript, self.access) or for_client(self.transcript))
        if self._continued and self._step is None and not is_asking:
            self._enter_step("")  # a client posts its answers while they are in the last step
        self._leave_step()
        if problem is None:
            metadata = {"status": status_of(self.transcript.state).status}
            reason = "tool-calls" if is_asking else "stop"
            self._say("finish", finishReason=reason, messageMetadata=metadata)
        elif problem.kind == "cancelled":
            self._say("message-metadata", messageMetadata={"status": "cancelled"})
            self._say("abort")
        else:
            self._say("error", errorText=problem.message)
        self.write("[DONE]")

    def _ask_for_verdicts(self) -> None:
        """An approver who has typed is asked again, as a client posts only for its last message."""
        again = "" if self.turns else f"{_AGAIN}{self.transcript.state.seq}"
        if again and not self._continued:
            self._held |= {it.call.id: it for it in to_decide(self.transcript, self.access)}
        waiting = {item.call.id for item in for_client(self.transcript)}
        is_blocked = any(not done and id not in waiting for id, done in self._calls.items())
        step = "verdicts" if is_blocked or self._step is None else self._step
        for item in self._held.values():
            self._tell_call(item, step)
            self._say(
                "tool-approval-request",
                approvalId=f"{item.approval_id}{again}",
                toolCallId=item.call.id,
            )

    def _tell_call(self, item: CallItem, step: str) -> None:
        id, result = item.call.id, item.result
        about = {"toolCallId": id, "providerExecuted": not item.is_client_tool or bool(result)}
        if id not in self._calls:
            self._enter_step(step)
            self._end_texts()
            self._calls[id] = False
            arguments = item.call.checked_arguments
            self._say("tool-input-available", toolName=item.call.name, input=arguments, **about)
        if result is None or self._calls[id]:
            return
        self._calls[id] = True
        if item.status == "denied" and self.access.may_decide:
            self._say("tool-output-denied", toolCallId=id)
        elif result.is_error:
            self._say("tool-output-error", errorText=result.content, **about)
        else:
            self._say("tool-output-available", output=_value(result.content), **about)

    def _start(self, message_id: str | None) -> None:
        if not self._has_started:
            self._has_started = True
            self._say("start", **({"messageId": message_id} if message_id else {}))

    def _enter_step(self, reply: str) -> None:
        if self._step != reply:
            self._leave_step()
            self._step = reply
            self._say("start-step")

    def _leave_step(self) -> None:
        self._end_texts()
        if self._step is not None:
            self._say("finish-step")

    def _end_texts(self, **fields: Any) -> None:
        for id in self._unended:
            self._say("text-end", id=id, **fields)
        self._unended = []

    def _say(self, type: str, **fields: Any) -> None:
        self.write(dump({"type": type, **fields}))


def _value(content: str) -> Any:
    """The log keeps a result as text, and a page wants the object or list that a tool returned."""
    try:
        return parse(content) if content.startswith(("{", "[")) else content
    except ValueError:
        return content


# Reading what `useChat` posts. It has no official Python types.


_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}


class _Value(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel)


class _Approval(_Value):
    id: str
    approved: bool | None = None
    reason: str | None = None


class _Part(_Value):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    output: Any = None
    error_text: str | None = None
    approval: _Approval | None = None


class _Message(_Value):
    id: str
    role: str
    parts: list[_Part]


class _Tool(_Value):
    name: str = ""
    description: str = ""
    parameters: Any = None
    input_schema: Any = None


class _Chat(_Value):
    id: str
    messages: list[_Message] = []
    message: _Message | None = None  # from a client that posts only its latest
    message_id: str | None = None
    trigger: str = ""
    tools: dict[str, _Tool] | list[_Tool] | None = None


async def run(context: RequestContext) -> Response:
    given = await bodies.read(context.request, _Chat, is_history=True)
    messages = [*given.messages, *filter(None, [given.message])]
    latest = list(takewhile(lambda it: it.role != "assistant", reversed(messages)))
    parts = [part for it in messages if it.role == "assistant" for part in it.parts]
    post = protocols.Post(
        given.id,
        {it.id: partial(_content, it) for it in reversed(latest) if it.role == "user"},
        list({verdict.id: verdict for verdict in _verdicts(parts)}.values()),
        {
            part.tool_call_id: partial(_result, part) if _has_result(part) else None
            for part in parts
            if part.tool_call_id
        },
        protocols.client_tools(context, _tools(given.tools or [])),
        next((it.id for it in reversed(messages) if it.role == "user"), ""),
        _text(latest[0]) if latest and latest[0].role == "user" else None,
        regenerates=given.trigger == "regenerate-message",
    )
    transcript, access, run = await protocols.take(context, post)
    # The response adds to one message, which has no place for the calls of others.
    continued = _continued(messages, given.message_id)
    own = continued.parts if continued else []
    ids = {*(part.tool_call_id for part in own), *(verdict.id for verdict in _verdicts(own))}
    run = Run(run.inputs, tuple(id for id in run.calls if id in ids))
    encoder = AiSdkEncoder(transcript, access, _contents(continued) if continued else None)
    return context.stream(transcript, encoder.stream(context.reader, post.id, run), _HEADERS)


async def reconnect(context: RequestContext) -> Response:
    """A page asks this as it loads, also for a chat that has no message yet."""
    transcript, access = await context.reader.read(context.id, context.caller, may_be_new=True)
    if not (run := Run.under_way(transcript.state)).inputs:
        return Response(status_code=204, headers=HEADERS)
    context.take_stream()
    encoder = AiSdkEncoder(transcript, access, None)
    return context.stream(transcript, encoder.stream(context.reader, context.id, run), _HEADERS)


def _continued(messages: list[_Message], id: str | None) -> _Message | None:
    """The reply that the client will add the response to, if it does not begin another."""
    message = next((it for it in messages if it.id == id), messages[-1] if messages else None)
    return message if message and message.role == "assistant" else None


def _contents(message: _Message) -> Continued:
    return Continued(
        message.id,
        [part.text for part in message.parts if part.type == "text"],
        {part.tool_call_id: _has_result(part) for part in message.parts if part.tool_call_id},
    )


def _tools(given: dict[str, _Tool] | list[_Tool]) -> Iterator[tuple[str, str, Any]]:
    for name, tool in given.items() if isinstance(given, dict) else ((it.name, it) for it in given):
        yield name, tool.description, tool.parameters or tool.input_schema


def _text(message: _Message) -> str:
    return "\n".join(part.text for part in message.parts if part.type == "text")


def _content(message: _Message) -> list[bodies.Piece]:
    return [
        part.text
        if part.type == "text"
        else bodies.attachment_in_url(part.url, part.media_type, part.filename or "")
        for part in message.parts
        if part.type in ("text", "file")
    ]


def _verdicts(parts: list[_Part]) -> Iterator[protocols.Verdict]:
    for part in parts:
        if part.state == "approval-responded" and (approval := part.approval):
            id = bodies.checked_id("an approval's id", approval.id.partition(_AGAIN)[0])
            yield protocols.Verdict(id, approval.approved is True, approval.reason or "")


def _has_result(part: _Part) -> bool:
    return part.state in ("output-available", "output-error")


def _result(part: _Part) -> protocols.ClientResult:
    is_error = part.state == "output-error"
    value = part.error_text if is_error else part.output
    bodies.checked_text("the result", dump(value))
    return protocols.ClientResult(value, is_error)
