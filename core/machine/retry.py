"""The one retry layer: when to try a model again, and when to try the next."""

from ..values.commands import CallModel
from ..values.config import Config
from ..values.exchange import Fault
from .state import Turn

FIRST_DELAY_MS = 500
LONGEST_DELAY_MS = 8_000
LONGEST_RETRY_AFTER_MS = 120_000  # asked to wait longer, we take the model to be unavailable


def next_attempt(config: Config, turn: Turn, fault: Fault) -> CallModel | None:
    """A turn that has fallen back stays with its new model; the next turn starts at the first."""
    can_wait = (fault.retry_after_ms or 0) <= LONGEST_RETRY_AFTER_MS
    if fault.nature == "transient" and can_wait and turn.failures <= config.max_retries:
        asked = fault.retry_after_ms
        return CallModel(turn.model, _backoff_ms(turn) if asked is None else asked)
    if turn.model + 1 < len(config.models):
        return CallModel(turn.model + 1)
    return None


def _backoff_ms(turn: Turn) -> int:
    ceiling = min(FIRST_DELAY_MS << (turn.failures - 1), LONGEST_DELAY_MS)
    return round(ceiling * (1 - turn.jitter / 4))
