"""How providers that share a format differ. This is data: the writers hold the behaviour."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ..values.config import DialectName


class Target(NamedTuple):
    """The provider that messages are written for."""

    origin: str = ""
    valid_id: Callable[[str], object] = re.compile(r"[!-~]{1,40}").fullmatch
    defaults: Mapping[str, Any] = {}  # fields of the body, unless a setting says otherwise
    max_tokens_field: str = "max_tokens"
    reports_usage_unasked: bool = False  # and so may refuse `stream_options`
    user_first: bool = False
    alternates: bool = False  # no side speaks twice, and the user never follows a tool
    system_anywhere: bool = False
    images: bool = True
    documents: Literal["file", "file_or_link", "document_url"] | None = None
    echoes: frozenset[str] | None = None  # the only fields of its own replies that it takes back
    caller_defaults: Mapping[str, Any] = {}  # fields that a message with calls must have
    first_call_defaults: Mapping[str, Any] = {}


_CHAT_TEMPLATE = Target(user_first=True, alternates=True)

_OPENAI = Target(max_tokens_field="max_completion_tokens", system_anywhere=True, documents="file")

_CHAT = {
    "openai": _OPENAI,
    "azure": _OPENAI,
    "openrouter": Target(user_first=True, documents="file_or_link"),
    "groq": Target(system_anywhere=True, echoes=frozenset({"reasoning"})),
    "deepseek": Target(user_first=True, images=False, caller_defaults={"reasoning_content": ""}),
    "mistral": _CHAT_TEMPLATE._replace(
        valid_id=re.compile(r"[A-Za-z0-9]{9}").fullmatch,
        reports_usage_unasked=True,
        documents="document_url",
        echoes=frozenset(),
    ),
    "gemini": _CHAT_TEMPLATE._replace(
        # Google's stand-in for the signature of a call that another model made.
        first_call_defaults={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
}

_ANTHROPIC = Target(
    valid_id=re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch,
    defaults={"max_tokens": 8192, "cache_control": {"type": "ephemeral"}},
)

_RESPONSES = Target(
    valid_id=re.compile(r"[!-~]{1,64}").fullmatch,
    defaults={"store": False},
    max_tokens_field="max_output_tokens",
)


@lru_cache(maxsize=256)
def target_for(dialect: DialectName, provider: str) -> Target:
    """Ollama, llama.cpp, vLLM, `local` and strangers may run any template: assume a strict one."""
    if dialect == "anthropic":
        target = _ANTHROPIC
    elif dialect == "openai":
        target = _CHAT.get(provider, _CHAT_TEMPLATE)
    elif provider == "openai-responses":
        target = _RESPONSES._replace(system_anywhere=True)
    else:
        target = _RESPONSES._replace(user_first=True, alternates=True)
    return target._replace(origin=provider)
