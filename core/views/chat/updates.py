"""A transcript as plain data, for one reader."""

from typing import Any

from turnfold.core.values.messages import Document, Image, Message

from ..standing import standing
from .access import Access, client_key, visible
from .items import CallItem, ErrorItem, Item, MessageItem
from .transcript import Transcript


def update(transcript: Transcript, access: Access, after: int = 0) -> dict[str, Any]:
    """What brings a reader from `after` to now. From 0, that is the whole conversation."""
    state = transcript.state
    is_reset = not 0 < after <= state.seq or after < state.setup.restarted_seq
    changed = transcript.items if is_reset else transcript.changed_since(after)
    items = [shown for item in changed if (shown := visible(item, access))]
    return {
        "seq": state.seq,
        "status": standing(state).status,
        "reset": is_reset,
        "items": [data_of(item) for item in items if not _is_discarded(item)],
        "removed": [item.id for item in items if _is_discarded(item) and not is_reset],
        "queued": [
            data_of(shown) for item in transcript.queued() if (shown := visible(item, access))
        ],
    }


def _is_discarded(item: Item) -> bool:
    return isinstance(item, MessageItem) and item.is_discarded


def data_of(item: Item) -> dict[str, Any]:
    head = {"id": item.id, "at": item.at}
    if isinstance(item, ErrorItem):
        return head | {"type": "error", "kind": item.problem.kind, "message": item.problem.message}
    return head | (_call(item) if isinstance(item, CallItem) else _message(item))


def _message(item: MessageItem) -> dict[str, Any]:
    return {
        "type": "message",
        "role": role_of(item.message),
        "text": item.message.text,
        "attachments": [
            {
                "type": "image" if isinstance(part, Image) else "document",
                "media_type": part.media_type,
                "name": part.name if isinstance(part, Document) else "",
            }
            for part in item.message.parts
            if isinstance(part, Image | Document)
        ],
        "key": client_key(item.key),
        "author": item.author,
    }


def role_of(message: Message) -> str:
    if message.role != "user":
        return "assistant"
    return "user" if message.source is None else "notice"


def _call(item: CallItem) -> dict[str, Any]:
    is_asking = item.status == "awaiting_approval"
    return {
        "type": "call",
        "call_id": item.approval_id if is_asking else item.call.id,
        "name": item.call.name,
        "arguments": item.call.checked_arguments,
        "status": item.status,
        "result": item.result.content if item.result else None,
        "reason": item.denial,
        "by": item.by,
        "due_at": item.due_at,
        "subagent": item.subagent,
        "client": item.is_client_tool,
    }


def has_news(update: dict[str, Any], last: dict[str, Any]) -> bool:
    """Most events change nothing that a reader sees."""
    is_moved = update["status"] != last["status"] or update["queued"] != last["queued"]
    return is_moved or bool(update["items"] or update["removed"] or update["reset"])
