"""Gemini's generateContent, on Google's own API and on Vertex."""

import re
from urllib.parse import quote

from ..protocol import Dialect
from ..quirks import Target
from ..reading import google as read
from ..reading.google import GeminiFold
from ..writing import google as write
from ..writing.google import fields, history

_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch


def _path(base: str, model: str, stream: bool) -> str:
    """A name with a slash is a whole resource, such as `tunedModels/mine`."""
    resource = quote(model if "/" in model else f"models/{model}", safe="/@")
    action = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return f"{base.removesuffix('/models') or '/v1beta'}/{resource}:{action}"


DIALECT = Dialect(
    name="google",
    path=_path,
    headers=lambda api_key: {"x-goog-api-key": api_key} if api_key else {},
    target=lambda provider: Target(provider, _VALID_ID),
    tool_definition=write.tool_definition,
    fields=fields,
    history=history,
    read_body=read.read_response,
    fold=GeminiFold,
    write=write.write_messages,
    read_entry=read.read_message,
    is_one_reply=lambda messages: True,  # the SDK's chats keep each chunk of a stream on its own
)
