"""The tools of MCP servers, as one entry of a `tools` list.

Connections live on an event loop of their own, on a daemon thread. So one `MCPTools` serves
blocking code, async code and any number of other loops at once.
"""

import asyncio
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from turnfold.core.context.prompts import server_prompt
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import clean, dump

from .. import Tool
from ..function_tool import Approval
from ..toolbox import LiveToolset, Offer
from ..validation import object_schema
from .config import Server, read_servers
from .tool import Arguments, Elicit, MCPTool, valid_name

if TYPE_CHECKING:
    import httpx2
    from mcp import types

    from .connection import Connection, Host, Listing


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


class MCPTools(LiveToolset):
    """Connects on entering `with` or `async with`, and stops its servers on leaving.

    Args:
        config: The path of an `mcpServers` file, or the same thing as a mapping.
        needs_approval: True, a predicate of the call, a list of tool names, or a mapping from
            names to either of the first two. A name is `tool` or `server__tool`.
        timeout: Seconds that a call may take, or None for no limit.
        connect_timeout: Seconds that a server may take to start.
        optional: Warn of a server that does not connect, and go on without it.
        searchable: Leave the tools out of requests until the model finds them.
        elicit: Answers a server's question for the user, with the form's values, True to accept,
            False to decline, or None to dismiss it.
        auth: An `httpx2.Auth`, such as one of `mcp.client.oauth`, or a mapping from servers' names
            to those.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        *,
        needs_approval: Approval | Collection[str] | Mapping[str, Approval] = False,
        timeout: float | None = 30.0,
        connect_timeout: float = 30.0,
        optional: bool = False,
        searchable: bool = False,
        elicit: Elicit | None = None,
        auth: "httpx2.Auth | Mapping[str, httpx2.Auth] | None" = None,
    ) -> None:
        if not find_spec("mcp"):
            raise ImportError("MCP tools need the mcp extra: pip install 'turnfold[mcp]'")
        if not (connect_timeout > 0 and (timeout is None or timeout > 0)):
            raise ValueError("a timeout must be a positive number of seconds")
        if not (elicit is None or callable(elicit)):
            raise TypeError("elicit must be a function of the server's question")
        self._servers = read_servers(config)
        self._rules = Rules(needs_approval)
        self._auth = auth_by_server(auth, self._servers)
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._optional, self._searchable, self._elicit = bool(optional), bool(searchable), elicit
        self._host: Host | None = None
        self._offer: Offer | None = None

    @property
    def offer(self) -> Offer | None:
        return self._offer if self._host else None

    def tools(self) -> Sequence[Tool]:
        if (offer := self.offer) is None:
            raise RuntimeError("MCPTools is not connected: use it inside `with MCPTools(...)`")
        return offer.tools

    def __enter__(self) -> Self:
        opening = self._open()
        try:
            _warn(opening.result())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if closing := self._close():
            closing.result()

    async def __aenter__(self) -> Self:
        opening = self._open()
        try:
            _warn(await asyncio.wrap_future(opening))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if closing := self._close():
            await asyncio.wrap_future(closing)

    def _open(self) -> Future[list[str]]:
        from .connection import Host

        if self._host is not None and not self._host.is_inherited:
            raise RuntimeError("MCPTools is already connected")
        self._host, self._offer = Host(), None
        return self._host.submit(self._connect(self._host))

    def _close(self) -> Future[None] | None:
        host, self._host = self._host, None
        return None if host is None or host.is_inherited else host.stop()

    async def _connect(self, host: "Host") -> list[str]:
        """Gives what to warn of."""
        from .connection import Connection
        from .transport import Transport

        for server in self._servers:
            transport = Transport(server, self._connect_timeout, self._auth.get(server.name))
            host.connections.append(Connection(transport, self._timeout, self._elicit))
        faults = list(filter(None, await asyncio.gather(*map(self._load, host.connections))))
        for connection in host.connections:
            connection.listing.on_change = partial(self._publish, host)
        self._publish(host)
        listings = {each.server.name: each.listing.value for each in host.connections}
        return faults + self._rules.check_names(listings)

    async def _load(self, connection: "Connection") -> str | None:
        try:
            await connection.listing.load()
        except ConnectionError as error:
            if not self._optional:
                raise
            await connection.close()
            return f"going on without a server: {error}"
        return None

    def _publish(self, host: "Host") -> None:
        tools: list[Tool] = []
        prompts = []
        for connection in host.connections:
            if listing := connection.listing.value:
                tools += (self._tool(host, connection, listed) for listed in listing.tools)
                prompts.append(server_prompt(connection.server.name, clean(listing.instructions)))
        if host is self._host:
            self._offer = Offer(tools, prompts)

    def _rule_for(self, server: str, listed: "types.Tool") -> Approval:
        return self._rules.rule(server, listed.name)

    def _tool(self, host: "Host", connection: "Connection", listed: "types.Tool") -> MCPTool:
        server, schema = connection.server.name, object_schema(listed.input_schema)
        rule = self._rule_for(server, listed)
        spec = ToolSpec(
            valid_name(listed.name),
            listed.description or listed.title or "",
            dump(schema),
            guarded=rule is not False,
            searchable=self._searchable,
        )

        async def call(*details: Any) -> "types.CallToolResult":
            return await host.call(connection.call(*details))

        return MCPTool(spec, self._timeout, server, listed.name, rule, Arguments(schema), call)


class WaryMCPTools(MCPTools):
    """For the terminal: a tool that its server marks as destructive always needs approval."""

    def _rule_for(self, server: str, listed: "types.Tool") -> Approval:
        is_destructive = bool(listed.annotations and listed.annotations.destructive_hint)
        return is_destructive or super()._rule_for(server, listed)


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
