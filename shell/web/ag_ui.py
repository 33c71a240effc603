"""AG-UI 1.0: reading a `RunAgentInput`, and writing a run's events."""

from collections.abc import Container, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile

from ag_ui import core as ag
from attrs import evolve
from starlette.responses import Response

from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Document, Image, Message, Text
from turnfold.core.values.problem import Problem
from turnfold.core.views.chat.access import Access
from turnfold.core.views.chat.transcript import CallItem, MessageItem, Transcript, client_key
from turnfold.core.views.chat.updates import for_client, in_protocol, to_decide

from . import bodies, protocols
from .bodies import invalid
from .protocols import Encoder, Kind
from .service import RequestContext

# A transcript as its messages.


def outline(messages: Iterable[ag.Message]) -> tuple[dict[str, str], dict[str, str], set[str]]:
    """Each message's id and any reply's text; each call's arguments; and which have results."""
    texts: dict[str, str] = {}
    arguments: dict[str, str] = {}
    answered: set[str] = set()
    for message in messages:
        if message.role == "user":
            texts[message.id] = ""
        elif message.role == "assistant":
            texts[message.id] = message.content or ""
            arguments |= {call.id: call.function.arguments for call in message.tool_calls or ()}
        elif message.role == "tool":
            answered.add(message.tool_call_id)
    return texts, arguments, answered


def history(items: Iterable[MessageItem | CallItem], *, is_whole: bool) -> list[ag.Message]:
    """A whole one has the attachments, which the store must load."""
    replies: dict[str, ag.AssistantMessage] = {}
    messages: list[ag.Message] = []
    for item in items:
        if isinstance(item, MessageItem) and item.message.role == "user":
            id = client_key(item.key) or item.id
            content = _message_content(item.message) if is_whole else ""
            messages.append(ag.UserMessage(id=id, content=content))
            continue
        if (id := item.reply or item.id) not in replies:
            replies[id] = ag.AssistantMessage(id=id)
            messages.append(replies[id])
        messages += _fill(replies[id], item)
    return messages


def _fill(reply: ag.AssistantMessage, item: MessageItem | CallItem) -> list[ag.Message]:
    """Put the item in its reply, and give the message of its result if it has one."""
    if isinstance(item, MessageItem):
        reply.content = item.message.text
        return []
    call, result = item.call, item.result
    function = ag.FunctionCall(name=call.name, arguments=dump(call.checked_arguments))
    reply.tool_calls = [*(reply.tool_calls or ()), ag.ToolCall(id=call.id, function=function)]
    if result is None:
        return []
    error = result.content if result.is_error else None
    id = result_id(item)
    return [ag.ToolMessage(id=id, tool_call_id=call.id, content=result.content, error=error)]


def result_id(item: CallItem) -> str:
    return f"{item.id}-result"


def _message_content(message: Message) -> str | list[ag.ContentPart]:
    parts: list[ag.ContentPart] = []
    for part in message.parts:
        if isinstance(part, Text):
            parts.append(ag.TextPart(text=part.text))
        elif isinstance(part, Image | Document):
            data = ag.DataSource(value=part.blob.peek(), mime_type=part.media_type)
            source = ag.UrlSource(value=part.url) if part.url else data
            kind = ag.ImagePart if isinstance(part, Image) else ag.DocumentPart
            parts.append(kind(source=source))
    return message.text if all(isinstance(part, ag.TextPart) for part in parts) else parts


# A run's events. Where a client's messages are not the log's, a snapshot mends them.


_VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class AgUiEncoder(Encoder):
    def __init__(self, transcript: Transcript, access: Access, given: ag.RunAgentInput) -> None:
        super().__init__(transcript, access)
        self._thread_id, self._run_id = given.thread_id, given.run_id
        self._note_client_has(given.messages)

    def begin(self) -> None:
        self._say(ag.RunStartedEvent(thread_id=self._thread_id, run_id=self._run_id))
        self._resync(untold=self.turns)

    def begin_turn(self, number: int) -> None:
        self._resync(untold={it for it in self.turns if it >= number})

    def open_text(self, kind: Kind, reply: str) -> None:
        if kind == "text":
            self._texts.setdefault(reply, "")
            self._say(ag.TextMessageStartEvent(message_id=reply, role="assistant"))
        else:
            self._say(ag.ReasoningStartEvent(message_id=f"{reply}-reasoning"))
            self._say(ag.ReasoningMessageStartEvent(message_id=f"{reply}-reasoning"))

    def add_text(self, kind: Kind, reply: str, text: str) -> None:
        if kind == "text":
            self._texts[reply] += text
            self._say(ag.TextMessageContentEvent(message_id=reply, delta=text))
        else:
            self._say(ag.ReasoningMessageContentEvent(message_id=f"{reply}-reasoning", delta=text))

    def close_text(self, kind: Kind, reply: str) -> None:
        if kind == "text":
            self._say(ag.TextMessageEndEvent(message_id=reply))
        else:
            self._say(ag.ReasoningMessageEndEvent(message_id=f"{reply}-reasoning"))
            self._say(ag.ReasoningEndEvent(message_id=f"{reply}-reasoning"))

    def take_back(self, reply: str) -> None:
        self._resync()

    def has_text(self, item: MessageItem) -> bool:
        return self._texts.get(item.reply) == item.message.text

    def show_call(self, item: CallItem) -> None:
        id, parent = item.call.id, item.reply or item.id
        if id not in self._arguments:
            self._texts.setdefault(parent, "")
            self._arguments[id] = arguments = dump(item.call.checked_arguments)
            name = item.call.name
            self._say(
                ag.ToolCallStartEvent(
                    tool_call_id=id, tool_call_name=name, parent_message_id=parent
                )
            )
            self._say(ag.ToolCallArgsEvent(tool_call_id=id, delta=arguments))
            self._say(ag.ToolCallEndEvent(tool_call_id=id))
        if item.result is not None and id not in self._answered:
            self._answered.add(id)
            content = item.result.content
            self._say(
                ag.ToolCallResultEvent(
                    message_id=result_id(item), tool_call_id=id, content=content, role="tool"
                )
            )

    def end(self, problem: Problem | None) -> None:
        self._resync()
        outcome: ag.RunFinishedOutcome
        if problem is not None and problem.kind != "cancelled":
            self._say(ag.RunErrorEvent(message=problem.message, code=problem.kind))
            return
        if problem is not None:
            outcome = ag.RunFinishedCancelledOutcome()
        elif calls := to_decide(self.transcript, self.access):
            outcome = ag.RunFinishedInterruptOutcome(interrupts=[_interrupt(it) for it in calls])
        else:
            ids = [item.call.id for item in for_client(self.transcript)]
            outcome = ag.RunFinishedSuccessOutcome(pending_tool_call_ids=ids or None)
        self._say(
            ag.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id, outcome=outcome)
        )

    def _say(self, event: ag.BaseEvent) -> None:
        self.write(event.model_dump_json(by_alias=True))

    def _note_client_has(self, messages: Iterable[ag.Message]) -> None:
        self._texts, self._arguments, self._answered = outline(messages)

    def _items(self, untold: Container[int]) -> Iterator[MessageItem | CallItem]:
        """What the client should have. The news of the `untold` turns will come as events."""
        for item in (*self.transcript.items, *self.transcript.queued()):
            shown = in_protocol(item, self.access)
            if (
                isinstance(item, CallItem)
                and item.is_client_tool
                and item.call.id in self._arguments
            ):
                shown = shown or item  # it stays while its result is being stored
            if isinstance(shown, MessageItem) and not shown.is_discarded:
                if item.turn not in untold or not shown.reply or self._texts.get(shown.reply):
                    yield shown
            elif isinstance(shown, CallItem):
                if item.turn not in untold or shown.call.id in self._answered:
                    yield shown
                elif shown.call.id in self._arguments:
                    yield evolve(shown, result=None)

    def _resync(self, untold: Container[int] = ()) -> None:
        items = list(self._items(untold))
        messages = history(items, is_whole=False)
        texts, arguments, answered = outline(messages)
        kept = [id for id in self._texts if id in texts]
        is_in_order = kept == list(texts)[: len(kept)]
        has = self._texts, self._arguments, self._answered
        if is_in_order and has == (texts, arguments, answered):
            return
        if not is_in_order:  # a client keeps its own order, and adds what it lacks at the end
            self._say(ag.MessagesSnapshotEvent(messages=[]))
        self.write(partial(_snapshot, items))
        self._note_client_has(messages)


def _snapshot(items: Iterable[MessageItem | CallItem]) -> str:
    event = ag.MessagesSnapshotEvent(messages=history(items, is_whole=True))
    return event.model_dump_json(by_alias=True)


def _interrupt(item: CallItem) -> ag.Interrupt:
    due = item.due_at and datetime.fromtimestamp(item.due_at / 1000, UTC).isoformat()
    question = f"Approve {item.call.name} with {dump(item.call.checked_arguments)}?"
    return ag.Interrupt(
        id=item.approval_id or item.call.id,
        reason="tool_call",
        message=f"{question} {item.warning}".strip(),
        tool_call_id=item.call.id,
        response_schema=_VERDICT_SCHEMA,
        expires_at=due or None,
    )


# Reading a `RunAgentInput`.


async def run(context: RequestContext) -> Response:
    given = await bodies.read(context.request, ag.RunAgentInput, is_history=True)
    tools = ((tool.name, tool.description, tool.parameters) for tool in given.tools or ())
    latest = list(takewhile(lambda it: it.role != "assistant", reversed(given.messages)))
    results = {it.tool_call_id: partial(_result, it) for it in given.messages if it.role == "tool"}
    calls = (
        call for it in given.messages if it.role == "assistant" for call in it.tool_calls or ()
    )
    post = protocols.Post(
        given.thread_id,
        {it.id: partial(_content, it.content) for it in reversed(latest) if it.role == "user"},
        [_verdict(entry) for entry in given.resume or ()],
        dict.fromkeys(call.id for call in calls) | results,
        protocols.client_tools(context, tools),
        next((it.id for it in reversed(given.messages) if it.role == "user"), ""),
        _text(latest[0].content) if latest and latest[0].role == "user" else None,
    )
    transcript, access, run = await protocols.take(context, post)
    encoder = AgUiEncoder(transcript, access, given)
    return context.stream(transcript, encoder.stream(context.reader, post.id, run))


def _content(content: str | list[ag.ContentPart]) -> list[bodies.Piece]:
    return [content] if isinstance(content, str) else [_piece(part) for part in content]


def _text(content: str | list[ag.ContentPart]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text for part in content if isinstance(part, ag.TextPart))


def _piece(part: ag.ContentPart) -> bodies.Piece:
    if isinstance(part, ag.TextPart):
        return part.text
    if not isinstance(part, ag.ImagePart | ag.DocumentPart):
        raise invalid(f"an attachment is an image or a document, not {part.type}")
    if isinstance(part.source, ag.DataSource):
        return bodies.attachment(part.source.value, part.source.mime_type)
    return bodies.attachment_in_url(part.source.value, part.source.mime_type or "")


def _result(message: ag.ToolMessage) -> protocols.ClientResult:
    pieces = bodies.checked_content(_content(message.error or message.content), "the result")
    is_text = all(isinstance(piece, str) for piece in pieces)
    value = "\n".join(map(str, pieces)) if is_text else pieces
    return protocols.ClientResult(value, is_error=bool(message.error))


def _verdict(entry: ag.ResumeEntry) -> protocols.Verdict:
    """Anything but a plain yes is a no."""
    payload = entry.payload if isinstance(entry.payload, dict) else {}
    reason, arguments = payload.get("reason"), payload.get("editedArgs")
    if not isinstance(arguments, dict | None):
        raise invalid("editedArgs must be an object")
    is_approved = entry.status == "resolved" and payload.get("approved") is True
    id = bodies.checked_id("an interrupt's id", entry.interrupt_id)
    return protocols.Verdict(id, is_approved, reason if isinstance(reason, str) else "", arguments)
