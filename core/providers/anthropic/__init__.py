"""Anthropic's Messages."""

from functools import partial

from ..protocol import Dialect
from ..quirks import target_for
from ..reading import anthropic as read
from ..reading.anthropic import AnthropicFold
from ..writing import anthropic as write
from ..writing.anthropic import fields, history


def _path(base: str, model: str, stream: bool) -> str:
    return base.removesuffix("/v1/messages").removesuffix("/v1") + "/v1/messages"


def _headers(api_key: str) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": api_key} if api_key else {})


DIALECT = Dialect(
    name="anthropic",
    path=_path,
    headers=_headers,
    target=partial(target_for, "anthropic"),
    tool_definition=write.tool_definition,
    fields=fields,
    history=history,
    read_body=read.read_response,
    fold=AnthropicFold,
    write=write.write_messages,
    read_entry=read.read_message,
    is_one_reply=lambda messages: any(message.tool_calls for message in messages[:-1]),
)
