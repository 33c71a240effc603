"""Several agents and one transcript, as a fold over the group's own log."""

from .reducer import GroupState, is_group_log, replay, step, unwrap

__all__ = ["GroupState", "is_group_log", "replay", "step", "unwrap"]
