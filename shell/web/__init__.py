"""Serving an agent over HTTP: JSON routes, AG-UI and the AI SDK's stream."""

try:
    from .app import create_app
except ModuleNotFoundError as error:
    raise ImportError(f"turnfold.web needs `pip install 'turnfold[web]'`: {error}") from error

from turnfold.core.views.chat.access import Caller

__all__ = ["Caller", "create_app"]
