"""Amazon Bedrock's Converse."""

import re
from urllib.parse import quote

from ..protocol import Dialect
from ..quirks import Target
from ..reading import bedrock as read
from ..reading.bedrock import ConverseFold, EventStream
from ..writing import bedrock as write
from ..writing.bedrock import fields, history
from .media import family_of

_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch


def _path(base: str, model: str, stream: bool) -> str:
    return f"{base}/model/{quote(model, safe='')}/{'converse-stream' if stream else 'converse'}"


DIALECT = Dialect(
    name="bedrock",
    path=_path,
    target=lambda provider: Target(provider, _VALID_ID),
    tool_definition=write.tool_definition,
    fields=fields,
    history=history,
    has_native_output=lambda model: family_of(model.name).has_native_output,
    read_body=read.read_response,
    id_header="x-amzn-requestid",
    framing=EventStream,
    fold=ConverseFold,
    write=write.write_messages,
    read_entry=read.read_message,
)
