"""One connection that hears of every append, whichever process made it."""

import time

from .. import StoreError
from ..watchers import Watchers
from .server import Connection, Server

_NEW_WATCH_SECONDS = 0.05  # how soon a new watcher hears of growth from before it came
_RECONNECT_SECONDS = 0.25
_CHECK_SECONDS = 10  # only a question tells a quiet server from one that has fallen silent


def announcement(id: str, length: int) -> str:
    return f"{length} {id}"


class Listener:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._connection: Connection | None = None
        self._next_check = 0.0
        self.watchers = Watchers(self._listen, self._hang_up)

    def _listen(self) -> None:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = self._server.connect()
                with self._server.using(self._connection):
                    self._connection.execute(f"LISTEN {self._server.namespace}")
                self._next_check = 0  # for what was missed meanwhile
            with self._server.using(self._connection):
                if time.monotonic() > self._next_check:
                    self._next_check = time.monotonic() + _CHECK_SECONDS
                    self._report(self._connection, only_new=False)
                for notice in self._connection.notifies(timeout=_NEW_WATCH_SECONDS):
                    length, _, id = notice.payload.partition(" ")
                    if length.isdecimal():
                        self.watchers.wake(id, int(length))
                self._report(self._connection, only_new=True)
        except StoreError:  # the watchers' own reads and appends will report it
            self._hang_up()
            time.sleep(_RECONNECT_SECONDS)

    def _report(self, connection: Connection, *, only_new: bool) -> None:
        if ids := self.watchers.take_ids(only_new=only_new):
            query = "SELECT id, length FROM turnfold_logs WHERE id = ANY (%s)"
            for id, length in connection.execute(query, (ids,)):
                self.watchers.wake(id, length)

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
