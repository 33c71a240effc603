"""Checking the body of a request against the official SDKs' own types for it."""

import json
from functools import cache

import pytest


def sdk_violations(dialect, body):
    return {"google": _google, "bedrock": _bedrock}[dialect](body)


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
