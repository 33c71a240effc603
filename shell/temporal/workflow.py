"""A conversation's workflow. Running ones are replayed against this file, so change it rarely."""

import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW, WAKE, DRIVE = "turnfold.conversation", "wake", "turnfold.drive"

# How long a worker may be silent before another is asked. A false alarm costs nothing: the second
# worker waits for the log's lock.
HEARTBEAT_TIMEOUT = timedelta(seconds=5)

DRIVES_PER_RUN = 10  # which bounds a run's history

# The server holds a new run back until the last is a second old, which would delay a quick reply.
_LINGER = timedelta(seconds=1)
_LONGEST_SLEEP = timedelta(days=365)
_SHORTEST_SLEEP = timedelta(seconds=0.1)  # a worker whose clock is behind will ask again
_RETRIES = RetryPolicy(timedelta(seconds=0.25), maximum_interval=timedelta(seconds=15))


@workflow.defn(name=WORKFLOW, sandboxed=False)  # the sandbox would import us anew for each run
class ConversationWorkflow:
    """It runs while there is work or a deadline. Any other conversation has no open run."""

    def __init__(self) -> None:
        self._announced: set[int] = set()

    @workflow.signal(name=WAKE)
    def wake(self, seq: int) -> None:
        """Input is at this position of the log, or is about to be."""
        self._announced.add(seq)

    @workflow.run
    async def run(self, id: str, carried: list[int]) -> None:
        self._announced.update(carried)
        for _ in range(DRIVES_PER_RUN):
            announced, self._announced = sorted(self._announced), set()
            due_at: int | None = await workflow.execute_activity(
                DRIVE,
                args=[id, announced],
                start_to_close_timeout=timedelta(days=1),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_RETRIES,
            )
            # Workflows of 0.1.0 kept no deadlines, even if a newer worker told them of one.
            wait = _until(due_at) if due_at is not None and workflow.patched("deadlines") else None
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: bool(self._announced), timeout=wait or _LINGER
                )
            if not (wait or self._announced):  # and the server lets no run end with a signal unread
                return
        workflow.continue_as_new(args=[id, sorted(self._announced)])


def _until(due_at: int) -> timedelta:
    seconds = min(due_at / 1000 - workflow.time(), _LONGEST_SLEEP.total_seconds())
    return max(timedelta(seconds=seconds), _SHORTEST_SLEEP)
