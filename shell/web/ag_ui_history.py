"""AG-UI 1.0: a transcript as its messages."""

from collections.abc import Iterable

from ag_ui import core as ag

from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Document, Image, Message, Text
from turnfold.core.views.chat.access import client_key
from turnfold.core.views.chat.items import CallItem, MessageItem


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


def history(items: Iterable[MessageItem | CallItem]) -> list[ag.Message]:
    replies: dict[str, ag.AssistantMessage] = {}
    messages: list[ag.Message] = []
    for item in items:
        if isinstance(item, MessageItem) and item.message.role == "user":
            id = client_key(item.key) or item.id
            messages.append(ag.UserMessage(id=id, content=_content(item.message)))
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


def _content(message: Message) -> str | list[ag.ContentPart]:
    parts: list[ag.ContentPart] = []
    for part in message.parts:
        if isinstance(part, Text):
            parts.append(ag.TextPart(text=part.text))
        elif isinstance(part, Image | Document):
            data = ag.DataSource(value=part.data, mime_type=part.media_type)
            source = ag.UrlSource(value=part.url) if part.url else data
            kind = ag.ImagePart if isinstance(part, Image) else ag.DocumentPart
            parts.append(kind(source=source))
    return message.text if all(isinstance(part, ag.TextPart) for part in parts) else parts
