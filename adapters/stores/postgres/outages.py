"""Riding out the first seconds of an outage, without repeating what may have happened."""

import time
from collections.abc import Callable
from typing import TypeVar

from .. import StoreError
from .errors import Outdated, Unreached

T = TypeVar("T")

_PATIENCE_SECONDS = 10
_RETRY_SECONDS = 0.2

# The servers that have answered this process, each with when it went away, if it is away. One that
# has never answered may be a wrong address, so it is not waited for. Patience runs from the start
# of the outage, so a caller's own retries do not multiply it.
_away_since: dict[object, float | None] = {}


def ride_out(server: object, attempt: Callable[[], T], may_retry: Callable[[bool], bool]) -> T:
    """`may_retry` is told whether the failed attempt surely had no effect."""
    is_first = True
    while True:
        started = time.monotonic()
        try:
            result = attempt()
        except StoreError as error:
            if error.transient and server in _away_since:
                since = _away_since[server] = _away_since[server] or started
                is_brief = time.monotonic() - since < _PATIENCE_SECONDS
            else:
                is_brief = is_first and isinstance(error, Outdated)
            if not (is_brief and may_retry(isinstance(error, Outdated | Unreached))):
                raise
        else:
            _away_since[server] = None
            return result
        is_first = False
        time.sleep(_RETRY_SECONDS)
