"""For testing agents: a scripted model, checks of logs, and generated conversations."""

from importlib import import_module
from typing import TYPE_CHECKING

from .promises import assert_promises
from .replays import assert_replays
from .scripted import ScriptedModel, call

__all__ = [
    "AgentMachine",
    "ScriptedModel",
    "assert_promises",
    "assert_replays",
    "call",
    "event_logs",
    "responses",
    "user_messages",
]

if TYPE_CHECKING:
    from .machine import AgentMachine
    from .strategies import event_logs, responses, user_messages
else:

    def __getattr__(name):
        """The exports that need Hypothesis are loaded when they are first asked for."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            module = import_module(
                ".machine" if name == "AgentMachine" else ".strategies", __name__
            )
        except ModuleNotFoundError as error:
            advice = "pip install 'turnfold[testing]'"
            raise ImportError(f"{name} needs `{advice}`: {error}") from error
        return getattr(module, name)
