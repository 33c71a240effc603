"""For testing agents: a scripted model, replay of logs, and generated conversations."""

from .scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
