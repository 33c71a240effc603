"""Histories as programs save them. A shape that we do not know is refused, never emptied."""

from .reader import is_foreign, read_history

__all__ = ["is_foreign", "read_history"]
