"""Faults that a careless change could bring in, to show that the simulation would notice.

Each takes `patch(owner, name, value)`, and names the symptom by which it should be found.
"""

from . import of_apps, of_calls, of_features, of_messages, of_the_log, released  # noqa: F401
from .hunting import PLANTED, hunt

__all__ = ["PLANTED", "hunt"]
