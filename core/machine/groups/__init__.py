"""Several agents and one transcript, as a fold over the group's own log."""

from .logs import is_group_log, replay
from .reducer import step, unwrap
from .state import GroupState

__all__ = ["GroupState", "is_group_log", "replay", "step", "unwrap"]
