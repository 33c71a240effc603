"""The wire formats by name, and a request in its model's format."""

from functools import cache, lru_cache
from typing import get_args

from turnfold.core.values.config import DialectName, ModelSpec
from turnfold.core.values.exchange import Request

from .portable import encoded, is_blank, is_instruction
from .protocol import Dialect, Options

_AFTER_THE_HISTORY = ("stream", "stream_options")


@cache
def dialect(name: DialectName | None) -> Dialect:
    """Imported on first use, since most programs speak one format."""
    match name:
        case "anthropic":
            from .anthropic import DIALECT
        case "openai":
            from .chat import DIALECT
        case "openai-responses":
            from .responses import DIALECT
        case "google":
            from .google import DIALECT
        case "bedrock":
            from .bedrock import DIALECT
        case _:
            known = ", ".join(get_args(DialectName))
            raise ValueError(f"{name!r} is not a wire format: use one of {known}")
    return DIALECT


def has_native_output(spec: ModelSpec) -> bool:
    """Whether the provider itself can hold an answer to a JSON Schema."""
    return spec.dialect is not None and dialect(spec.dialect).has_native_output(spec)


def encode_request(request: Request) -> bytes:
    """The whole body. What seldom changes comes first, so successive bodies share a prefix."""
    model, messages = request.model, list(request.messages)
    form = dialect(model.dialect)
    opening = next(
        (at for at, item in enumerate(messages) if not is_instruction(item)), len(messages)
    )
    instructions = [request.system, *(message.text for message in messages[:opening])]
    system = "\n\n".join([text for text in instructions if not is_blank(text)])
    history = form.history(request, system, messages[opening:], form.target(model.provider))
    head, tail = _around_the_history(
        Options(model, request.tools, request.stream, request.has_called, request.output_schema)
    )
    return b"".join([head, *history, tail])


@lru_cache(maxsize=256)
def _around_the_history(options: Options) -> tuple[bytes, bytes]:
    form = dialect(options.model.dialect)
    fields = form.fields(options, form.target(options.model.provider))
    head = {key: value for key, value in fields.items() if value is not None}
    tail = {key: head.pop(key) for key in _AFTER_THE_HISTORY if key in head}
    return (
        encoded(head)[:-1] + b"," if head else b"{",
        b"," + encoded(tail)[1:] if tail else b"}",
    )
