"""PostgreSQL's errors in plain words, and whether each may pass."""

import re

import psycopg

from .. import StoreError
from .address import Address

# libpq gives no code for a failure to connect, only words.
_REFUSED = "FATAL|password|certificate|invalid .*value|does not support SSL"
_BRIEFLY = "the database system is|too many|connection slots|terminating connection"
# Lost connections, too many of them, shutdowns, deadlocks, and a standby not yet promoted.
_PASSING_STATES = ("08", "53300", "57P", "40", "25006")
_DAMAGED_STATES = ("XX001", "XX002")
_LOST_PREPARATION_STATES = ("26000", "42P05")
# The server is now a standby, or its tables were dropped: the statement had no effect.
_OUTDATED_STATES = ("25006", "42P01")


class Unreached(StoreError):
    """There was no connection, so nothing has happened."""


class Outdated(StoreError):
    """The connection leads to the wrong place. A new one may not."""


def explain_refusal(address: Address, error: Exception) -> StoreError:
    cause = " ".join(str(error).split())
    is_away = isinstance(error, psycopg.OperationalError) and bool(
        re.search(_BRIEFLY, cause) or not re.search(_REFUSED, cause)
    )
    return StoreError(f"cannot connect to {address}: {cause}", transient=is_away)


def explain(address: Address, error: psycopg.Error) -> StoreError:
    if (state := error.sqlstate) in _LOST_PREPARATION_STATES:
        return shared_sessions(address)
    is_passing = (
        state.startswith(_PASSING_STATES) if state else isinstance(error, psycopg.OperationalError)
    )
    # The primary message only: the details quote users' text.
    cause = error.diag.message_primary or " ".join(str(error).split())
    return (Outdated if state in _OUTDATED_STATES else StoreError)(
        f"{address} failed: {cause}",
        kind="corrupt_log" if state in _DAMAGED_STATES else "store_error",
        transient=is_passing,
    )


def shared_sessions(address: Address) -> StoreError:
    return StoreError(
        f"{address} is behind a pooler that shares sessions between clients, such as PgBouncer in "
        "transaction mode. Locks need a session of their own: use session mode, or connect directly"
    )
