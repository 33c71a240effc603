"""Models by name: `model("provider:name")`."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from turnfold.core.values.config import DialectName, ModelSpec
from turnfold.core.values.jsontext import clean, dump

from . import Model

if TYPE_CHECKING:
    import httpx


class _Preset(NamedTuple):
    variables: str  # it reads <this>_API_KEY and <this>_BASE_URL, and no others
    base_url: str
    dialect: DialectName = "openai"
    is_hosted: bool = True


_PRESETS = {
    "anthropic": _Preset("ANTHROPIC", "https://api.anthropic.com", "anthropic"),
    "openai": _Preset("OPENAI", "https://api.openai.com/v1"),
    "openai-responses": _Preset("OPENAI", "https://api.openai.com/v1", "openai-responses"),
    "openrouter": _Preset("OPENROUTER", "https://openrouter.ai/api/v1"),
    "groq": _Preset("GROQ", "https://api.groq.com/openai/v1"),
    "mistral": _Preset("MISTRAL", "https://api.mistral.ai/v1"),
    "deepseek": _Preset("DEEPSEEK", "https://api.deepseek.com"),
    "gemini": _Preset("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "ollama": _Preset("OLLAMA", "http://localhost:11434", is_hosted=False),
    "llamacpp": _Preset("LLAMACPP", "http://localhost:8080", is_hosted=False),
    "vllm": _Preset("VLLM", "http://localhost:8000", is_hosted=False),
}

# The fields of a request that come from the conversation.
_NOT_SETTINGS = ("messages", "input", "system", "instructions", "stream")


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
) -> Model:
    """The model `"provider:name"`, `"local"` or `"local:PATH.gguf"`.

    `settings` are merged into each request's body; None removes a default. `stream=None` streams
    only while someone reads the deltas. A missing key is reported when the model is called.
    """
    provider, _, model_name = clean(name).strip().partition(":")
    settings = dict(settings or {})
    _check(settings)
    if provider == "local":
        if base_url or api_key or headers or client:
            raise ValueError("the local model takes no base_url, api_key, headers or client")
        from .local import local_model

        return local_model(model_name or None, settings=settings, stream=stream, timeout=timeout)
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
    base_url = base_url or os.environ.get(f"{preset.variables}_BASE_URL", "").strip()
    base_url = (base_url or preset.base_url).strip().rstrip("/")
    needs_key = preset.is_hosted and base_url == preset.base_url and client is None
    if not preset.is_hosted and base_url.count("/") == 2:
        base_url += "/v1"
    return HttpModel(
        ModelSpec(provider, model_name, preset.dialect, dump(settings), stream),
        base_url=base_url,
        api_key=os.environ.get(key_variable) if api_key is None else api_key,
        headers=headers,
        client=client,
        timeout=timeout,
        key_variable=key_variable if needs_key else None,
    )


def _check(settings: Mapping[str, Any]) -> None:
    for field in _NOT_SETTINGS:
        if field in settings:
            raise ValueError(f"{field!r} cannot be a setting: turnfold writes that field itself")
    if not isinstance(settings.get("tools") or [], list | tuple):
        raise TypeError("the setting 'tools' must be a list of the provider's own tools")
