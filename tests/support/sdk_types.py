"""Checking the body of a request against the official SDKs' own types for it."""

import json
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

_TYPED_DICTS = {
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
    "openai": ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
    "openai-responses": (
        "openai.types.responses.response_create_params",
        "ResponseCreateParamsStreaming",
    ),
}


def sdk_violations(dialect, body):
    """For the formats that say so in the body, it must ask for a stream."""
    if dialect in _TYPED_DICTS:
        return [
            f"{it.json_path}: {it.message[:300]}" for it in _validator(dialect).iter_errors(body)
        ]
    return {"google": _google, "bedrock": _bedrock}[dialect](body)


@cache
def _validator(dialect):
    """By way of JSON Schema, since pydantic checks an `Iterable` only as it is read."""
    module, name = _TYPED_DICTS[dialect]
    schema = TypeAdapter(getattr(pytest.importorskip(module), name)).json_schema()
    for shape in (schema, *schema["$defs"].values()):
        shape.setdefault("additionalProperties", "properties" not in shape)
    return Draft202012Validator(schema)


def _google(body):
    """Its models forbid the fields that they do not know."""
    types = pytest.importorskip("google.genai.types")
    kinds = {
        "contents": types.Content,
        "systemInstruction": types.Content,
        "tools": types.Tool,
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
        "safetySettings": types.SafetySetting,
    }
    found = []
    for key, value in body.items():
        for item in value if isinstance(value, list) else [value]:
            try:
                kinds[key].model_validate_json(json.dumps(item))
            except ValueError as error:
                found.append(str(error))
    return found


def _bedrock(body):
    validator = pytest.importorskip("botocore.validate").ParamValidator()
    report = validator.validate(body | {"modelId": "m"}, _converse().input_shape)
    return [report.generate_report()] if report.has_errors() else []


@cache
def _converse():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    description = Loader().load_service_model("bedrock-runtime", "service-2")
    return ServiceModel(description).operation_model("Converse")
