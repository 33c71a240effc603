"""The body of a request to OpenAI's Responses."""

from collections.abc import Sequence

from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import Message

from .. import output_schemas
from ..protocol import Options
from ..quirks import Target
from ..settings import extended, flat_fields, unforced_openai_choice
from ..shapes import Json
from .write import encode_history, tool_definition


def fields(options: Options, target: Target) -> Json:
    body = flat_fields(options, target, tool_definition)
    if options.has_called:
        body["tool_choice"] = unforced_openai_choice(body.get("tool_choice"))
    if options.output_schema:
        form = {"type": "json_schema", **output_schemas.for_openai(options.output_schema)}
        body["text"] = extended(body.get("text"), {"format": form})
    return body


def history(
    request: Request, system: str, messages: Sequence[Message], target: Target
) -> list[bytes]:
    return encode_history(system, messages, target)
