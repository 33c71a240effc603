"""Reading a store's URL, without ever repeating it: it may hold a password."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from .. import StoreError

LEASE_SECONDS = 15.0
REPLY_SECONDS = 12.0  # a little over the server's wait for a lock

# Without these, a server that vanishes from the network is waited for for hours.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "target_session_attrs": "read-write",  # in a failover, an address may lead to a standby
    "fallback_application_name": "turnfold",
}

_MALFORMED = (
    "the PostgreSQL URL is malformed, or has an unknown parameter. Its form is "
    "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ / ? & % percent-encoded"
)


class Address:
    def __init__(self, url: str) -> None:
        url, self.lease_seconds = _take_seconds(url, "lock_lease", LEASE_SECONDS)
        url, self.reply_seconds = _take_seconds(url, "reply_timeout", REPLY_SECONDS)
        given = _parse(url)
        self.parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        port = f":{given['port']}" if "port" in given else ""
        self.server = tuple(given.get(name) for name in ("host", "hostaddr", "port", "service"))
        self._shown = f"{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def __str__(self) -> str:
        return f"the PostgreSQL store {self._shown}"


def _parse(url: str) -> dict[str, Any]:
    # An unescaped @ or / in a password would turn a piece of it into the host, port or database.
    if re.fullmatch(r"\w+://([^@/\0]*@)?[^@?\0]*(\?[^\0]*)?", url):
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            pass  # its message quotes the URL, so it must not even be the context of ours
        else:
            if re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
                return given
    raise StoreError(_MALFORMED)


def _take_seconds(url: str, name: str, default: float) -> tuple[str, float]:
    """Take out a parameter of ours, which libpq would refuse."""
    found = re.search(rf"(?<=[?&]){name}=([^&]*)&?", url)
    if not found:
        return url, default
    if not re.fullmatch(r"\d{1,5}(\.\d+)?", found[1]) or float(found[1]) < 1:
        raise StoreError(f"{name} is a number of seconds, from 1 to 99999")
    return (url[: found.start()] + url[found.end() :]).rstrip("?&"), float(found[1])
