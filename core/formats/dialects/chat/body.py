"""The body of a request to Chat Completions."""

from collections.abc import Sequence

from turnfold.core.values.exchange import Request
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message

from .. import claude, output_schemas
from ..images import within_image_limit
from ..protocol import Options
from ..quirks import Target
from ..settings import flat_fields, unforced_openai_choice
from ..shapes import Json
from .write import encode_history, tool_definition

# These enforce a schema only if it keeps to OpenAI's subset. Others take it as it is.
_STRICT_SUBSET = ("openai", "azure", "openrouter", "groq", "mistral")


def fields(options: Options, target: Target) -> Json:
    body = flat_fields(options, target, tool_definition)
    if not target.reports_usage_unasked:
        body.setdefault("stream_options", {"include_usage": True})
    body["stream_options"] = body.get("stream_options") or None
    if options.has_called:
        body["tool_choice"] = unforced_openai_choice(body.get("tool_choice"))
    if schema := options.output_schema:
        form = {"name": output_schemas.NAME, "schema": parse(schema)}
        if target.origin in _STRICT_SUBSET:
            form = output_schemas.for_openai(schema)
        body["response_format"] = {"type": "json_schema", "json_schema": form}
    return body


def history(
    request: Request, system: str, messages: Sequence[Message], target: Target
) -> list[bytes]:
    if not claude.is_claude(request.model):
        return encode_history(system, messages, target)
    mark = claude.cache_mark(request.model) if target.origin == "openrouter" else None
    prompt = claude.system_blocks(system, request.volatile_system, mark) if mark else system
    return encode_history(prompt, within_image_limit(messages), target)
