"""The body of a request to Anthropic's Messages."""

from collections.abc import Sequence

from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import Message

from .. import output_schemas
from ..protocol import Options
from ..quirks import Target
from ..settings import extended, flat_fields
from ..shapes import Json, other_fields, word
from .write import encode_history, tool_definition


def fields(options: Options, target: Target) -> Json:
    body = flat_fields(options, target, tool_definition)
    if options.has_called and word(body, "tool_choice", "type") in ("any", "tool"):
        body["tool_choice"] = other_fields(body["tool_choice"], ("name",)) | {"type": "auto"}
    if options.output_schema:
        form = {"type": "json_schema", "schema": output_schemas.for_claude(options.output_schema)}
        body["output_config"] = extended(body.get("output_config"), {"format": form})
    return body


def history(
    request: Request, system: str, messages: Sequence[Message], target: Target
) -> list[bytes]:
    return encode_history(system, messages, target)
