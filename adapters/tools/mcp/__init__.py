"""The tools of MCP servers, as one entry of a `tools` list.

Connections live on an event loop of their own, on a daemon thread. So one `MCPTools` serves
blocking code, async code and any number of other loops at once.
"""

import asyncio
import os
import threading
from collections.abc import Collection, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypeVar

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump

from .. import OutcomeUnknown, Tool
from ..approval import Approval
from ..parameters import object_schema
from .config import read_servers
from .tool import MCPTool, valid_name

if TYPE_CHECKING:
    from mcp import types

    from .connection import Connection

T = TypeVar("T")


class MCPTools:
    """Connects on entering `with` or `async with`, and stops its servers on leaving.

    Args:
        config: The path of an `mcpServers` file, or the same thing as a mapping.
        needs_approval: True, a predicate of the call, a list of tool names, or a mapping from
            names to either of the first two. A name is `tool` or `server__tool`.
        timeout: Seconds that a call may take, or None for no limit.
        connect_timeout: Seconds that a server may take to start.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        *,
        needs_approval: Approval | Collection[str] | Mapping[str, Approval] = False,
        timeout: float | None = 30.0,
        connect_timeout: float = 30.0,
    ) -> None:
        if not find_spec("mcp"):
            raise ImportError("MCP tools need the mcp extra: pip install 'turnfold[mcp]'")
        if not (connect_timeout > 0 and (timeout is None or timeout > 0)):
            raise ValueError("a timeout must be a positive number of seconds")
        self._servers = read_servers(config)
        self._default_rule, self._rules = _rules(needs_approval)
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._host: _Host | None = None
        self._tools: Sequence[Tool] | None = None

    def tools(self) -> Sequence[Tool]:
        if self._tools is None:
            raise RuntimeError("MCPTools is not connected: use it inside `with MCPTools(...)`")
        return self._tools

    def __enter__(self) -> Self:
        opening = self._open()
        try:
            self._tools = opening.result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._close().result()

    async def __aenter__(self) -> Self:
        opening = self._open()
        try:
            self._tools = await asyncio.wrap_future(opening)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.wrap_future(self._close())

    def _open(self) -> Future[Sequence[Tool]]:
        if self._host is not None:
            raise RuntimeError("MCPTools is already connected")
        self._host = _Host()
        return self._host.submit(self._connect(self._host))

    def _close(self) -> Future[None]:
        assert self._host is not None
        host, self._host, self._tools = self._host, None, None
        return host.stop()

    async def _connect(self, host: "_Host") -> Sequence[Tool]:
        from .connection import Connection

        host.connections = [Connection(server, self._connect_timeout) for server in self._servers]
        lists = await asyncio.gather(*(each.list_tools() for each in host.connections))
        offers = [
            (connection, listed)
            for connection, tools in zip(host.connections, lists, strict=True)
            for listed in {tool.name: tool for tool in tools}.values()
        ]
        known = {name for offer in offers for name in _names(*offer)}
        if unknown := sorted(self._rules.keys() - known):  # a typo would leave a tool unguarded
            offered = ", ".join(listed.name for _, listed in offers)
            raise ValueError(f"needs_approval names {unknown}, but the tools are: {offered}")
        return [self._tool(host, *offer) for offer in offers]

    def _tool(self, host: "_Host", connection: "Connection", listed: "types.Tool") -> MCPTool:
        rules = (self._rules[name] for name in _names(connection, listed) if name in self._rules)
        rule = next(rules, self._default_rule)
        spec = ToolSpec(
            valid_name(listed.name),
            listed.description or listed.title or "",
            dump(object_schema(listed.input_schema)),
            guarded=rule is not False,
        )
        call = partial(host.call, connection)
        return MCPTool(spec, self._timeout, connection.server.name, listed.name, rule, call)


def _names(connection: "Connection", listed: "types.Tool") -> tuple[str, ...]:
    """What a rule may call a tool, most specific first."""
    return f"{connection.server.name}__{listed.name}", listed.name, valid_name(listed.name)


def _rules(given: Any) -> tuple[Approval, dict[str, Approval]]:
    """The rule for tools that are not named, and those for tools that are."""
    if isinstance(given, bool) or callable(given):
        return given, {}
    if isinstance(given, Collection) and not isinstance(given, str):
        rules = dict(given) if isinstance(given, Mapping) else dict.fromkeys(given, True)
        if all(isinstance(rule, bool) or callable(rule) for rule in rules.values()):
            return False, rules
    raise TypeError("needs_approval takes a bool, a predicate, a list of names or a mapping")


class _Host:
    """The thread and the event loop that the connections live on."""

    def __init__(self) -> None:
        self.connections: list[Connection] = []
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()  # so that nothing is submitted to a loop that has stopped
        self._stopping = False
        self._stop = asyncio.Event()
        self._stopped: Future[None] = Future()
        self._stopped.set_running_or_notify_cancel()
        threading.Thread(target=self._serve, name="turnfold-mcp", daemon=True).start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._stopping:
                work.close()
                raise ConnectionError("MCPTools has been closed, so the tool was not run")
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def call(
        self, connection: "Connection", name: str, arguments: dict[str, Any]
    ) -> "types.CallToolResult":
        try:
            return await asyncio.wrap_future(self.submit(connection.call(name, arguments)))
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller is not None and caller.cancelling():
                raise
            raise OutcomeUnknown("MCPTools was closed during the call") from None

    def stop(self) -> Future[None]:
        with self._lock:
            self._stopping = True
        self._loop.call_soon_threadsafe(self._stop.set)
        return self._stopped

    def _serve(self) -> None:
        async def until_stopped() -> None:
            await self._stop.wait()
            await asyncio.gather(*(connection.close() for connection in self.connections))

        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(until_stopped())
        finally:
            self._stopped.set_result(None)
