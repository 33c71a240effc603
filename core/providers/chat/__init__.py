"""OpenAI's Chat Completions, which most other servers speak too."""

from functools import partial

from ..protocol import Dialect
from ..quirks import target_for
from ..reading import chat as read
from ..reading.chat import ChatFold
from ..writing import chat as write
from ..writing.chat import fields, history


def _path(base: str, model: str, stream: bool) -> str:
    return base.removesuffix("/chat/completions") + "/chat/completions"


DIALECT = Dialect(
    name="openai",
    path=_path,
    target=partial(target_for, "openai"),
    tool_definition=write.tool_definition,
    fields=fields,
    history=history,
    has_native_output=lambda model: model.provider != "deepseek",
    read_body=read.read_response,
    fold=ChatFold,
    write=write.write_messages,
    read_entry=read.read_message,
)
