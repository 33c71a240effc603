"""When a burst of typing is over. Times are seconds on any one clock."""

from attrs import frozen

MAX_WAIT = 5.0


@frozen
class Burst:
    settle: float
    max_wait: float
    first: float
    last: float

    @classmethod
    def starting(cls, now: float, settle: float, max_wait: float | None = None) -> "Burst":
        return cls(settle, max(MAX_WAIT, settle) if max_wait is None else max_wait, now, now)

    def extended(self, now: float) -> "Burst":
        """Each arrival restarts the quiet window."""
        return Burst(self.settle, self.max_wait, self.first, now)

    @property
    def ends_at(self) -> float:
        """After `settle` of quiet, or after `max_wait`, so that steady typing cannot starve it."""
        return min(self.last + self.settle, self.first + self.max_wait)
