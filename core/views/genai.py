"""Turns, model calls and tools in the words of OpenTelemetry's GenAI conventions.

Only the functions named `..._content` give anything that a user, a model or a tool wrote.
"""

from decimal import Decimal
from typing import Any

from ..machine.state import State, Turn
from ..values.config import ModelSpec
from ..values.exchange import NO_USAGE, Bill, Request, Response, Usage
from ..values.jsontext import dump, parse
from ..values.messages import Document, Image, Message, Part, Text, ToolCall, ToolResult

Attributes = dict[str, Any]

_PROVIDERS = {
    "openai-responses": "openai",
    "openai-chat": "openai",
    "mistral": "mistral_ai",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure-chat": "azure.ai.openai",
}
_ROLES = {"tool_call": "assistant", "tool_result": "tool"}
_FINISHES = {"complete": "stop", "truncated": "length", "refused": "content_filter"}
_FOR_METRICS = (
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "gen_ai.agent.name",
)
_SETTINGS = {
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "seed": "seed",
}


def turn_span(state: State, turn: Turn) -> tuple[str, Attributes]:
    return f"invoke_agent {state.config.name}", {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": state.config.name,
        "turnfold.turn.number": turn.number,
        **_model(state.config.models[0]),
    }


def model_span(request: Request) -> tuple[str, Attributes]:
    settings = {
        f"gen_ai.request.{_SETTINGS[name]}": value
        for name, value in parse(request.model.settings).items()
        if name in _SETTINGS and isinstance(value, int | float)
    }
    return f"chat {request.model.name}".strip(), {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.stream": request.stream,
        **_model(request.model),
        **settings,
    }


def tool_span(call: ToolCall) -> tuple[str, Attributes]:
    return f"execute_tool {call.name}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.type": "function",
    }


def response(reply: Response) -> Attributes:
    reported = {
        "gen_ai.response.id": reply.id or None,
        "gen_ai.response.model": reply.model or None,
        "gen_ai.usage.reasoning.output_tokens": reply.reasoning_tokens,
    }
    known = {name: value for name, value in reported.items() if value is not None}
    return {"gen_ai.response.finish_reasons": [_finish(reply)], **usage(reply.usage), **known}


def usage(used: Usage, since: Usage = NO_USAGE) -> Attributes:
    counts = {
        "input_tokens": used.input_tokens - since.input_tokens,
        "output_tokens": used.output_tokens - since.output_tokens,
        "cache_read.input_tokens": used.cache_read_tokens - since.cache_read_tokens,
        "cache_creation.input_tokens": used.cache_write_tokens - since.cache_write_tokens,
    }
    return {f"gen_ai.usage.{name}": count for name, count in counts.items()}


def for_metrics(attributes: Attributes) -> Attributes:
    """Those of a span's that take few values."""
    return {name: attributes[name] for name in _FOR_METRICS if name in attributes}


def token_counts(used: Usage, attributes: Attributes) -> list[tuple[int, Attributes]]:
    counts = {"input": used.input_tokens, "output": used.output_tokens}
    about = for_metrics(attributes)
    return [(count, about | {"gen_ai.token.type": kind}) for kind, count in counts.items()]


def bill(spent: Bill, since: Bill) -> Attributes:
    dollars = None if spent.cost is None else spent.cost - (since.cost or 0)
    return usage(spent.usage, since.usage) | cost(dollars)


def cost(dollars: Decimal | None) -> Attributes:
    return {} if dollars is None else {"turnfold.cost": float(dollars)}


def request_content(request: Request) -> Attributes:
    content = {"gen_ai.input.messages": dump([_message(each) for each in request.messages])}
    if request.system:
        content["gen_ai.system_instructions"] = dump([_part(Text(request.system))])
    return content


def response_content(reply: Response) -> Attributes:
    message = _message(reply.message) | {"finish_reason": _finish(reply)}
    return {"gen_ai.output.messages": dump([message])}


def _model(spec: ModelSpec) -> Attributes:
    provider = {"gen_ai.provider.name": _PROVIDERS.get(spec.provider, spec.provider)}
    return provider | {"gen_ai.request.model": spec.name} if spec.name else provider


def _finish(reply: Response) -> str:
    asks_for_tools = reply.stop == "complete" and reply.message.tool_calls
    return "tool_call" if asks_for_tools else _FINISHES.get(reply.stop, reply.stop)


def _message(message: Message) -> dict[str, Any]:
    parts = [described for part in message.parts if (described := _part(part))]
    return {"role": _ROLES.get(message.role, message.role), "parts": parts}


def _part(part: Part) -> dict[str, Any] | None:
    match part:
        case Text():
            return {"type": "text", "content": part.text}
        case ToolCall():  # as text: a model's JSON may be broken, or too deep to write again
            call = {"id": part.id, "name": part.name, "arguments": part.arguments_json}
            return {"type": "tool_call", **call}
        case ToolResult():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.content}
        case Image() | Document():  # the data is too large for a span, and a URL may be signed
            return {"type": type(part).__name__.lower(), "mime_type": part.media_type}
        case _:
            return None
