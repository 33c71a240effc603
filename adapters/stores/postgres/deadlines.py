"""Deadlines for a server that falls silent while its TCP connection stays up.

Neither `statement_timeout` nor keep-alives notice that, so a thread shuts the socket down.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator

from ..forks import reset_after_fork

_CHECK_SECONDS = 0.5
_IDLE_SECONDS = 5  # the next statement should not pay for a new thread


class _Watchdog:
    def __init__(self) -> None:
        self._deadlines: dict[socket.socket, float] = {}
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        while self._deadlines:
            self._deadlines.popitem()[0].close()
        self._mutex = threading.Lock()
        self._is_running = False
        self._used_at = 0.0

    @contextlib.contextmanager
    def deadline(self, descriptor: int, seconds: float) -> Iterator[None]:
        """Raises `TimeoutError` in place of the error that cutting the connection causes."""
        # A copy, since libpq may close its own descriptor, whose number is then used again.
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
            with self._mutex:
                self._used_at = time.monotonic()
                self._deadlines[copy] = self._used_at + seconds
                if not self._is_running:
                    threading.Thread(
                        target=self._run, name="turnfold-deadline", daemon=True
                    ).start()
                    self._is_running = True
            try:
                yield
            except Exception:
                if copy not in self._deadlines:
                    raise TimeoutError from None
                raise
            finally:
                with self._mutex:
                    self._deadlines.pop(copy, None)

    def _run(self) -> None:
        while True:
            time.sleep(_CHECK_SECONDS)
            with self._mutex:
                now = time.monotonic()
                for late in [each for each, at in self._deadlines.items() if at < now]:
                    del self._deadlines[late]
                    with contextlib.suppress(OSError):
                        late.shutdown(socket.SHUT_RDWR)
                if not self._deadlines and now - self._used_at > _IDLE_SECONDS:
                    self._is_running = False
                    return


deadline = _Watchdog().deadline
