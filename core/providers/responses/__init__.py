"""OpenAI's Responses."""

from functools import partial

from ..protocol import Dialect
from ..quirks import target_for
from ..reading import responses as read
from ..reading.responses import ResponsesFold
from ..writing import responses as write
from ..writing.responses import fields, history


def _path(base: str, model: str, stream: bool) -> str:
    return base.removesuffix("/responses") + "/responses"


DIALECT = Dialect(
    name="openai-responses",
    path=_path,
    target=partial(target_for, "openai-responses"),
    tool_definition=write.tool_definition,
    fields=fields,
    history=history,
    read_body=read.read_response,
    fold=ResponsesFold,
    write=write.write_messages,
    read_entry=read.read_message,
    is_one_reply=lambda messages: True,  # each item of a reply is listed on its own
)
