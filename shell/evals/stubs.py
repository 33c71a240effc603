"""An agent's tools in an eval. None of the user's runs unless they have said so."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal

from attrs import evolve

from turnfold.adapters.threads import call_user
from turnfold.adapters.tools import CheckedTool, Tool, ToolContext
from turnfold.adapters.tools.function_tool import FunctionTool
from turnfold.adapters.tools.functions import as_tool, builtin_functions
from turnfold.adapters.tools.memory import memory_tools
from turnfold.adapters.tools.parameters import asks_for_context, layers, open_parameters
from turnfold.adapters.tools.results import outcome_of
from turnfold.core import Config
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import ToolCall, ToolResult
from turnfold.core.values.programs import WAIT_FOR

from ..substitutes import Substitutes

Stub = Callable[..., Any]
RealTools = Iterable[str] | Literal["all"]


def flow_wait_for(name: str, timeout: float | None = None) -> None:
    """The arguments that the stub of a workflow's signals may take."""


class Stubs(Substitutes):
    """Says what runs for each tool, and notes those of which nothing was said."""

    def __init__(self, stubs: Mapping[str, Stub] | None, real_tools: RealTools) -> None:
        if not isinstance(stubs, Mapping | None) or not all(
            isinstance(name, str) and callable(stub) for name, stub in (stubs or {}).items()
        ):
            raise TypeError("stubs maps each tool's name, as text, to a function of its arguments")
        self._stubs, self._are_all_real = dict(stubs or {}), real_tools == "all"
        self._real = set(() if self._are_all_real else real_tools)
        is_one_name = isinstance(real_tools, str) and not self._are_all_real
        if is_one_name or not all(isinstance(name, str) for name in self._real):
            raise TypeError(f'real_tools is a list of names, or "all", not {real_tools!r}')
        if both := sorted(self._real & self._stubs.keys()):
            raise ValueError(f"{both[0]} is in both stubs and real_tools")
        self._own_memory = {function.__name__: function for function in memory_tools()}
        signals = self._stubs.get(WAIT_FOR)
        self.give_signal = signals and _Stub(as_tool(flow_wait_for), signals).run
        self._seen: set[str] = {WAIT_FOR}
        self._unsaid: set[str] = set()

    def for_tool(self, tool: Tool, agent: Config) -> Tool:
        name = tool.spec.name
        if tool.spec.subagent is not None and name not in self._stubs:
            return tool
        self._seen.add(name)
        if (stub := self._stubs.get(name) or self._memory_for(tool)) is not None:
            spec = evolve(tool.spec, subagent=None)
            return self.tool_like(tool, _Stub(tool, stub).run, spec, tool.timeout)
        if not (self._are_all_real or name in self._real):
            self._unsaid.add(name)
        return tool

    def check(self) -> None:
        """Raises unless every tool of every agent so far is accounted for."""
        strays = ", ".join(sorted((self._stubs.keys() | self._real) - self._seen))
        if self._unsaid:
            raise ValueError(
                f"an eval runs none of your tools unless you say so, and nothing is said of "
                f"{', '.join(sorted(self._unsaid))}: give each a function in stubs=, or name it "
                f"in real_tools=" + (f" (no tool is named {strays})" if strays else "")
            )
        if strays and self._are_all_real:  # a slip of the pen would let the real one run
            raise ValueError(f"stubs has {strays}, and no tool has that name")

    def _memory_for(self, tool: Tool) -> Stub | None:
        """A memory tool may have been given a store and a user. The trial has its own."""
        inner = layers(tool.function) if isinstance(tool, FunctionTool) else ()
        ours = (it for it in inner if inspect.isfunction(it) and it in builtin_functions)
        return next((self._own_memory.get(function.__name__) for function in ours), None)


class _Stub:
    """Its function gets those of the tool's arguments that it has room for."""

    def __init__(self, tool: Tool, function: Stub) -> None:
        self._tool, self._function = tool, function
        parameters = open_parameters(function)
        named = [it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
        known = parse(tool.spec.schema).get("properties", {})
        self._takes_any = any(it.kind is it.VAR_KEYWORD for it in parameters)
        self._names = {it.name for it in named}
        self._contexts = [
            it.name
            for it in named
            if it.name not in known and (it.name == "context" or asks_for_context(it, function))
        ]
        for it in named:
            if it.default is it.empty and it.name not in (*known, *self._contexts):
                raise TypeError(
                    f"the stub of {tool.spec.name} takes {it.name!r}, where the tool's "
                    f"arguments are: {', '.join(known) or 'none'}"
                )

    async def run(self, call: ToolCall, context: ToolContext) -> Any:
        if isinstance(arguments := self._arguments(call), ToolResult):
            return arguments
        given = {
            name: it for name, it in arguments.items() if self._takes_any or name in self._names
        }
        given |= dict.fromkeys(self._contexts, context)
        return outcome_of(call, await call_user(partial(self._function, **given)))

    def _arguments(self, call: ToolCall) -> dict[str, Any] | ToolResult:
        """Validated and converted, as the tool's own function would get them."""
        if not isinstance(self._tool, CheckedTool):
            return call.checked_arguments
        if isinstance(checked := self._tool.check(call), ToolResult):
            return checked
        arguments: dict[str, Any] = parse(checked)
        return self._tool.values(arguments) if isinstance(self._tool, FunctionTool) else arguments
