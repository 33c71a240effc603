"""AG-UI 1.0: reading a `RunAgentInput`."""

from functools import partial
from itertools import takewhile

from ag_ui import core as ag
from starlette.responses import Response

from . import bodies, posts
from .ag_ui_events import AgUiEncoder
from .refusals import invalid
from .service import RequestContext
from .streams import event_stream


async def run(context: RequestContext) -> Response:
    given = await bodies.read(context.request, ag.RunAgentInput)
    tools = ((tool.name, tool.description, tool.parameters) for tool in given.tools or ())
    latest = list(takewhile(lambda it: it.role != "assistant", reversed(given.messages)))
    results = {it.tool_call_id: partial(_result, it) for it in given.messages if it.role == "tool"}
    calls = (
        call for it in given.messages if it.role == "assistant" for call in it.tool_calls or ()
    )
    post = posts.Post(
        given.thread_id,
        {it.id: partial(_content, it.content) for it in reversed(latest) if it.role == "user"},
        [_verdict(entry) for entry in given.resume or ()],
        dict.fromkeys(call.id for call in calls) | results,
        posts.client_tools(context, tools),
    )
    transcript, access, run = await posts.take(context, post)
    encoder = AgUiEncoder(transcript, access, given)
    return event_stream(encoder.stream(context.reader, post.id, run))


def _content(content: str | list[ag.ContentPart]) -> list[bodies.Piece]:
    return [content] if isinstance(content, str) else [_piece(part) for part in content]


def _piece(part: ag.ContentPart) -> bodies.Piece:
    if isinstance(part, ag.TextPart):
        return part.text
    if not isinstance(part, ag.ImagePart | ag.DocumentPart):
        raise invalid(f"an attachment is an image or a document, not {part.type}")
    if isinstance(part.source, ag.DataSource):
        return bodies.attachment(part.source.value, part.source.mime_type)
    return bodies.attachment_in_url(part.source.value, part.source.mime_type or "")


def _result(message: ag.ToolMessage) -> posts.ClientResult:
    pieces = bodies.checked_content(_content(message.error or message.content), "the result")
    is_text = all(isinstance(piece, str) for piece in pieces)
    value = "\n".join(map(str, pieces)) if is_text else pieces
    return posts.ClientResult(value, is_error=bool(message.error))


def _verdict(entry: ag.ResumeEntry) -> posts.Verdict:
    """Anything but a plain yes is a no."""
    payload = entry.payload if isinstance(entry.payload, dict) else {}
    reason, arguments = payload.get("reason"), payload.get("editedArgs")
    if not isinstance(arguments, dict | None):
        raise invalid("editedArgs must be an object")
    is_approved = entry.status == "resolved" and payload.get("approved") is True
    id = bodies.checked_id("an interrupt's id", entry.interrupt_id)
    return posts.Verdict(id, is_approved, reason if isinstance(reason, str) else "", arguments)
