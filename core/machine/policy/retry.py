"""The one retry layer: when to try a model again, and when to try the next."""

from turnfold.core.values.commands import CallModel
from turnfold.core.values.config import Config
from turnfold.core.values.exchange import Fault

from ..state import Step

FIRST_DELAY_MS = 500
LONGEST_DELAY_MS = 8_000
LONGEST_RETRY_AFTER_MS = 120_000  # asked to wait longer, we take the model to be unavailable


def next_attempt(config: Config, step: Step, fault: Fault) -> CallModel | None:
    """A turn that has fallen back stays with its new model; the next turn starts at the first."""
    can_wait = (fault.retry_after_ms or 0) <= LONGEST_RETRY_AFTER_MS
    if fault.nature == "transient" and can_wait and step.failures <= config.max_retries:
        asked = fault.retry_after_ms
        return CallModel(step.model, _backoff_ms(step) if asked is None else asked)
    if step.model + 1 < len(config.models):
        return CallModel(step.model + 1)
    return None


def _backoff_ms(step: Step) -> int:
    ceiling = min(FIRST_DELAY_MS << (step.failures - 1), LONGEST_DELAY_MS)
    return round(ceiling * (1 - step.jitter / 4))
