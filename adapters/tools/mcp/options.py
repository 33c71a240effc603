"""The options of `MCPTools` that name servers or their tools."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from ..approval import Approval
from .server import Server
from .tool import valid_name

if TYPE_CHECKING:
    import httpx2

    from .listing import Listing


class Rules:
    """Which tools need approval."""

    def __init__(self, given: Any) -> None:
        self._default: Approval = False
        self._named: dict[str, Approval] = {}
        if isinstance(given, Collection) and not isinstance(given, str):
            self._named = dict(given) if isinstance(given, Mapping) else dict.fromkeys(given, True)
        else:
            self._default = given
        rules = (self._default, *self._named.values())
        if not all(isinstance(rule, bool) or callable(rule) for rule in rules):
            raise TypeError(
                "needs_approval takes a bool, a predicate, a list of names or a mapping"
            )

    def rule(self, server: str, tool: str) -> Approval:
        rules = (self._named[name] for name in _names(server, tool) if name in self._named)
        return next(rules, self._default)

    def check_names(self, listings: "Mapping[str, Listing | None]") -> list[str]:
        """A typo would leave a tool unguarded, so it raises. What may be none is a warning."""
        live = {server: listing for server, listing in listings.items() if listing}
        absent = listings.keys() - live.keys()
        tools = [(server, tool.name) for server, each in live.items() for tool in each.tools]
        known = {name for tool in tools for name in _names(*tool)}
        unknown = sorted(it for it in self._named.keys() - known if not _is_of(it, absent))
        offered = ", ".join(name for _, name in tools)
        fault = f"needs_approval names {unknown}, but the tools are: {offered}"
        if any(not absent or _is_of(name, live) for name in unknown):
            raise ValueError(fault)
        return [fault] if unknown else []


def _names(server: str, tool: str) -> tuple[str, ...]:
    """What a rule may call a tool, most specific first."""
    return f"{server}__{tool}", tool, valid_name(tool)


def _is_of(name: str, servers: Collection[str]) -> bool:
    return any(name.startswith(f"{server}__") for server in servers)


def auth_by_server(given: Any, servers: list[Server]) -> "dict[str, httpx2.Auth]":
    """One server's token must never reach another."""
    if given is None:
        return {}
    import httpx2

    names = [server.name for server in servers if server.url]
    chosen = dict(given) if isinstance(given, Mapping) else dict.fromkeys(names, given)
    if not all(isinstance(auth, httpx2.Auth) for auth in chosen.values()):
        raise TypeError("auth takes an httpx2.Auth, such as those of mcp.client.oauth")
    if not (chosen.keys() <= set(names) if isinstance(given, Mapping) else len(names) == 1):
        raise ValueError(
            f"auth must say which of the HTTP servers {names} each is for: {{NAME: auth}}"
        )
    return chosen
