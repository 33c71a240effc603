"""Several agents and one transcript, as a fold over the group's own log."""

from .logs import Speech, is_group_log, replay, speeches
from .reducer import step
from .state import GroupState

__all__ = ["GroupState", "Speech", "is_group_log", "replay", "speeches", "step"]
