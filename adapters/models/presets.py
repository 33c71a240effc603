"""Models by name: `model("provider:name")`."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from turnfold.core.providers.shapes import word
from turnfold.core.values.config import DialectName, ModelSpec
from turnfold.core.values.jsontext import clean, dump

from . import Model, clouds

if TYPE_CHECKING:
    import httpx


class _Preset(NamedTuple):
    variables: str  # it reads <this>_API_KEY and <this>_BASE_URL
    base_url: str
    dialect: DialectName = "openai"
    is_hosted: bool = True
    other_key_variable: str = ""  # one that the provider's own SDK reads
    key_header: str | None = None  # if not the format's own
    # For a cloud: from the address given, if any, the model's name and whether there is a key.
    access: Callable[[str, str, bool], clouds.Access] | None = None


_PRESETS = {
    "anthropic": _Preset("ANTHROPIC", "https://api.anthropic.com", "anthropic"),
    "openai": _Preset("OPENAI", "https://api.openai.com/v1"),  # see `_dialect`
    "openai-chat": _Preset("OPENAI", "https://api.openai.com/v1"),
    "openai-responses": _Preset("OPENAI", "https://api.openai.com/v1", "openai-responses"),
    "openrouter": _Preset("OPENROUTER", "https://openrouter.ai/api/v1"),
    "groq": _Preset("GROQ", "https://api.groq.com/openai/v1"),
    "mistral": _Preset("MISTRAL", "https://api.mistral.ai/v1"),
    "deepseek": _Preset("DEEPSEEK", "https://api.deepseek.com"),
    "gemini": _Preset("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "google": _Preset(
        "GOOGLE",
        "https://generativelanguage.googleapis.com/v1beta",
        "google",
        other_key_variable="GEMINI_API_KEY",
    ),
    "vertex": _Preset("VERTEX", "", "google", access=clouds.vertex),
    "bedrock": _Preset(
        "BEDROCK",
        "",
        "bedrock",
        other_key_variable="AWS_BEARER_TOKEN_BEDROCK",
        access=clouds.bedrock,
    ),
    "azure": _Preset(
        "AZURE_OPENAI", "", "openai-responses", key_header="api-key", access=clouds.azure
    ),
    "azure-chat": _Preset("AZURE_OPENAI", "", key_header="api-key", access=clouds.azure_chat),
    "ollama": _Preset("OLLAMA", "http://localhost:11434", is_hosted=False),
    "llamacpp": _Preset("LLAMACPP", "http://localhost:8080", is_hosted=False),
    "vllm": _Preset("VLLM", "http://localhost:8000", is_hosted=False),
}

# The fields of a request that come from the conversation.
_NOT_SETTINGS = (
    *("messages", "input", "system", "instructions", "stream"),
    *("contents", "systemInstruction", "system_instruction"),
)
# The settings of one of OpenAI's formats that the other refuses, each with its counterpart there.
_CHAT_ONLY = {
    "reasoning_effort": '"reasoning": {"effort": ...}',
    "max_completion_tokens": '"max_output_tokens"',
    "response_format": '"text": {"format": ...}',
    "verbosity": '"text": {"verbosity": ...}',
    "web_search_options": '"tools": [{"type": "web_search"}]',
    "logprobs": '"include": ["message.output_text.logprobs"]',
    **dict.fromkeys(("stop", "seed", "n", "frequency_penalty", "presence_penalty", "logit_bias")),
    **dict.fromkeys(("audio", "modalities", "prediction", "functions", "function_call")),
}
_RESPONSES_ONLY = {
    "reasoning": '"reasoning_effort"',
    "max_output_tokens": '"max_completion_tokens"',
    "text": '"response_format" or "verbosity"',
    **dict.fromkeys(("include", "truncation", "max_tool_calls", "context_management", "prompt")),
    **dict.fromkeys(("previous_response_id", "conversation", "background", "background_options")),
}


def model(
    name: str,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    settings: Mapping[str, Any] | None = None,
    stream: bool | None = None,
    timeout: float = 600.0,
    client: "httpx.AsyncClient | None" = None,
    max_concurrency: int | None = None,
) -> Model:
    """The model `"provider:name"`, `"local"` or `"local:PATH.gguf"`.

    `settings` are merged into each request's body; None removes a default. `stream=None` streams
    only while someone reads the deltas. A missing key is reported when the model is called.
    """
    provider, _, model_name = clean(name).strip().partition(":")
    settings = dict(settings or {})
    _check(settings)
    if max_concurrency is not None and (type(max_concurrency) is not int or max_concurrency < 1):
        raise ValueError(f"max_concurrency must be at least 1, or None, not {max_concurrency!r}")
    if provider == "local":
        if base_url or api_key or headers or client:
            raise ValueError("the local model takes no base_url, api_key, headers or client")
        from .local import local_model

        return local_model(
            model_name or None,
            settings=settings,
            stream=stream,
            timeout=timeout,
            max_concurrency=max_concurrency,
        )
    if provider not in _PRESETS:
        known = ", ".join([*_PRESETS, "local"])
        raise ValueError(
            f'unknown provider {provider!r}: write "provider:name", with one of {known}'
        )
    if not model_name and provider != "llamacpp":  # which serves whatever it was started with
        raise ValueError(f'name the model too, as in "{provider}:NAME"')

    from .http import HttpModel

    preset = _PRESETS[provider]
    key_variable = f"{preset.variables}_API_KEY"
    wants_no_key = api_key == ""
    if api_key is None:
        api_key = clouds.variable(key_variable, preset.other_key_variable)
    base_url = base_url or clouds.variable(f"{preset.variables}_BASE_URL") or preset.base_url
    base_url, credentials = base_url.strip().rstrip("/"), None
    if preset.access:
        base_url, credentials = preset.access(base_url, model_name, bool(api_key))
    is_azure = provider.startswith("azure")
    is_providers_own = base_url == preset.base_url or (is_azure and not wants_no_key)
    needs_key = preset.is_hosted and is_providers_own and client is None
    if not preset.is_hosted and base_url.count("/") == 2:
        base_url += "/v1"
    return HttpModel(
        ModelSpec(
            provider, model_name, _dialect(provider, base_url, settings), dump(settings), stream
        ),
        base_url=base_url,
        api_key=api_key,
        headers=headers,
        client=client,
        timeout=timeout,
        key_variable=key_variable if needs_key else None,
        key_header=preset.key_header,
        credentials=None if wants_no_key else credentials,
        max_concurrency=max_concurrency,
    )


def _check(settings: Mapping[str, Any]) -> None:
    for field in _NOT_SETTINGS:
        if field in settings:
            raise ValueError(f"{field!r} cannot be a setting: turnfold writes that field itself")
    if not isinstance(settings.get("tools") or [], list | tuple):
        raise TypeError("the setting 'tools' must be a list of the provider's own tools")


def _dialect(provider: str, base_url: str, settings: Mapping[str, Any]) -> DialectName:
    """`openai:` speaks Responses to OpenAI, and to any other server what most of them speak."""
    dialect, maker = _PRESETS[provider].dialect, provider.partition("-")[0]
    is_at_openai = bool(re.match(r"(?i)https://([\w-]+\.)?api\.openai\.com(:443)?(/|$)", base_url))
    if provider == "openai" and is_at_openai:
        dialect = "openai-responses"
    elif provider == "openai" or maker not in ("openai", "azure"):
        return dialect
    is_chat = dialect == "openai"
    given = {name: value for name, value in settings.items() if value is not None}
    other = "Responses" if is_chat else "Chat Completions"
    advice = f"name the model as {maker}{'' if is_chat else '-chat'}:NAME"
    for name, counterpart in (_RESPONSES_ONLY if is_chat else _CHAT_ONLY).items():
        # Other servers that speak these formats take more than OpenAI does.
        if name in given and (counterpart or is_at_openai or maker == "azure"):
            instead = f"write {counterpart}, or " if counterpart else ""
            raise ValueError(f"{name!r} is a setting of {other}: {instead}{advice}")
    choice = given.get("tool_choice")
    if word(choice, "type") == "function" and is_chat == bool(word(choice, "name")):
        named = '"function": {"name": ...}' if is_chat else '"name": ...'
        raise ValueError(f"this 'tool_choice' is one of {other}: write {named} in it, or {advice}")
    return dialect
