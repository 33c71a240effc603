"""The body of a request to Chat Completions."""

from collections.abc import Sequence

from turnfold.core.context.request import SCHEMA_IN_WORDS
from turnfold.core.values.exchange import Request
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message

from .. import claude, output_schemas
from ..images import within_image_limit
from ..portable import encoded
from ..protocol import Options
from ..quirks import Target
from ..settings import flat_fields, unforced_openai_choice
from ..shapes import Json
from .write import encode_history, tool_definition

# These enforce a schema only if it keeps to OpenAI's subset. Others take it as it is.
_STRICT_SUBSET = ("openai", "azure", "openrouter", "groq", "mistral")
# These make it a grammar, which the model never sees, and which leaves no way to call a tool.
_BY_GRAMMAR = ("local", "llamacpp", "ollama", "vllm")


def fields(options: Options, target: Target) -> Json:
    body = flat_fields(options, target, tool_definition)
    if not target.reports_usage_unasked:
        body.setdefault("stream_options", {"include_usage": True})
    body["stream_options"] = body.get("stream_options") or None
    if options.has_called:
        body["tool_choice"] = unforced_openai_choice(body.get("tool_choice"))
    if schema := options.output_schema:  # a grammar goes with the history, on which it depends
        is_grammar = target.origin in _BY_GRAMMAR
        body["response_format"] = None if is_grammar else _response_format(schema, target)
    return body


def _response_format(schema: str, target: Target) -> Json:
    form = {"name": output_schemas.NAME, "schema": parse(schema)}
    if target.origin in _STRICT_SUBSET:
        form = output_schemas.for_openai(schema)
    return {"type": "json_schema", "json_schema": form}


def _is_answering_again(messages: Sequence[Message]) -> bool:
    """Whether the model took its work for done, and the loop has sent its answer back."""
    match messages[-2:]:
        case [Message(role="assistant") as answer, Message(source="loop")]:
            return "tool_call" not in answer.text
    return False


def history(
    request: Request, system: str, messages: Sequence[Message], target: Target
) -> list[bytes]:
    if (schema := request.output_schema) and target.origin in _BY_GRAMMAR:
        system = f"{system}\n\n{SCHEMA_IN_WORDS}{schema}".lstrip("\n")
        written = encode_history(system, messages, target)
        if request.tools and not _is_answering_again(messages):
            return written
        return [*written, b',"response_format":', encoded(_response_format(schema, target))]
    if not claude.is_claude(request.model):
        return encode_history(system, messages, target)
    mark = claude.cache_mark(request.model) if target.origin == "openrouter" else None
    prompt = claude.system_blocks(system, request.volatile_system, mark) if mark else system
    return encode_history(prompt, within_image_limit(messages), target)
