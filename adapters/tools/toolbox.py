"""A user's `tools` list, flattened into what the driver needs."""

import copy
import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast, runtime_checkable

from returns.result import Result

from turnfold.core.values.config import ToolSpec

from . import Tool, Toolset
from .functions import NAME_RULE, VALID_NAME, as_tool, builtin_functions
from .skills import Skill
from .workspace import WorkspaceTool

if TYPE_CHECKING:
    from ..executors import ExecutionContext, Executor
    from .workspace.toolkit import Toolkit

_log = logging.getLogger("turnfold")


@runtime_checkable
class Qualifiable(Protocol):
    """A tool whose name the user did not choose, and which gives way in a clash."""

    def qualified(self) -> Tool:
        """The same tool, under a name that says where it comes from."""


class Offer(NamedTuple):
    tools: Sequence[Tool]
    prompts: Sequence[str]


class LiveToolset(ABC):
    """A toolset of ours whose tools may change. A user's own `Toolset` is asked only once."""

    @abstractmethod
    def tools(self) -> Sequence[Tool]:
        """Those of its offer, unless a subclass chooses among them. Raises if it has none."""

    @property
    @abstractmethod
    def offer(self) -> Offer | None:
        """The very same object until something changes. None while it is closed."""


class _Reading(NamedTuple):
    offer: Offer | None
    tools: list[Tool]


class Toolbox:
    """Functions, tools, toolsets and skills, in any nesting of lists, as tools by name."""

    tools: Mapping[str, Tool]
    specs: tuple[ToolSpec, ...]
    instructions: str
    builtin_names: frozenset[str]  # of the tools whose spec we wrote

    def __init__(
        self,
        entries: Iterable[object],
        *,
        executor: "Executor | None" = None,
        context: "ExecutionContext | None" = None,
    ) -> None:
        builtin: list[Tool] = []
        found = list(_flatten([entries], builtin))
        skills = [entry for entry in found if isinstance(entry, Skill)]
        asked = [entry for entry in found if isinstance(entry, WorkspaceTool)]
        self._entries = [entry for entry in found if not isinstance(entry, Skill | WorkspaceTool)]
        self._toolkit: Toolkit | None = None
        if skills or asked:
            from .workspace import toolkit

            self._toolkit = toolkit.Toolkit(skills, asked, executor, context)
            first = next(n for n, it in enumerate(found) if isinstance(it, Skill | WorkspaceTool))
            self._entries[first:first] = self._toolkit.tools
            builtin += self._toolkit.tools
        self.builtin_names = frozenset(tool.spec.name for tool in builtin)
        live = [entry for entry in self._entries if isinstance(entry, LiveToolset)]
        self._newest = [self] if live else []  # shared with those made from it
        self._take({toolset: _read(toolset) for toolset in live})

    def refreshed(self) -> "Toolbox":
        """Itself, unless a toolset's tools have changed. Then all who ask get the same new one."""
        if not self._newest:
            return self
        newest = self._newest[0]
        if stale := [it for it, seen in newest._readings.items() if _has_changed(it, seen)]:
            changed = copy.copy(newest)
            try:
                changed._take(newest._readings | {toolset: _read(toolset) for toolset in stale})
            except (ValueError, RuntimeError) as error:  # it must not stop the conversation
                _log.warning("a changed list of tools was not taken up: %s", error)
                kept = newest._readings
                newest._readings = kept | {it: _Reading(it.offer, kept[it].tools) for it in stale}
            else:
                self._newest[0] = changed
        return self._newest[0]

    def plus(self, tools: Iterable[Tool]) -> "Toolbox":
        """A copy that has these too, and that is never refreshed."""
        more = copy.copy(self)
        more._entries, more._newest = [*self._entries, *tools], []
        more._take(self._readings)
        return more

    def replacing(self, change: Callable[[Tool], Tool]) -> "Toolbox":
        """A copy that has `change(tool)` in place of each tool, and that is never refreshed."""
        other = copy.copy(self)
        other._entries, other._newest = [change(tool) for tool in self.tools.values()], []
        other._take(self._readings)
        return other

    async def aclose(self, conversation_id: str | None = None) -> None:
        """Clean up after that conversation's commands, or all. The toolbox stays usable."""
        if self._toolkit is not None:
            await self._toolkit.commands.cleanup(conversation_id)

    def _take(self, readings: dict[LiveToolset, _Reading]) -> None:
        tools: list[Tool] = []
        for entry in self._entries:
            tools += readings[entry].tools if isinstance(entry, LiveToolset) else [entry]
        prompts = [*self._toolkit.prompts] if self._toolkit else []
        prompts += (text for offer, _ in readings.values() if offer for text in offer.prompts)
        self._readings = readings
        self.tools = _by_name(tools)
        self.specs = tuple([tool.spec for tool in self.tools.values()])
        self.instructions = "\n\n".join(filter(None, prompts))


def _read(toolset: LiveToolset) -> _Reading:
    return _Reading(toolset.offer, cast(list[Tool], list(_flatten(toolset.tools(), []))))


def _has_changed(toolset: LiveToolset, seen: _Reading) -> bool:
    return (offer := toolset.offer) is not None and offer is not seen.offer


def _flatten(
    entries: Iterable[object], builtin: list[Tool]
) -> Iterator[Tool | Skill | WorkspaceTool | LiveToolset]:
    """Also adds to `builtin` the tools that we wrote."""
    for entry in entries:
        if isinstance(entry, FunctionType | MethodType):  # first, since protocol checks are slow
            yield (tool := as_tool(entry))
            if isinstance(entry, FunctionType) and entry in builtin_functions:
                builtin.append(tool)
        elif isinstance(entry, list | tuple | Iterator | ValuesView):
            yield from _flatten(entry, builtin)
        elif isinstance(entry, type):
            raise TypeError(f"the class {entry.__name__} is not a tool: pass an instance")
        elif isinstance(entry, Skill | WorkspaceTool | LiveToolset | Tool):
            yield entry
        elif isinstance(entry, Toolset) and callable(entry.tools):
            yield from _flatten(entry.tools(), builtin)
        elif callable(entry):
            yield as_tool(entry)
        else:
            raise TypeError(_not_a_tool(entry))


def _not_a_tool(entry: object) -> str:
    if isinstance(entry, Result):
        return "a Result is not a tool: unwrap it first, as in load_skills(path).unwrap()"
    if isinstance(entry, Mapping):
        return "a dict is not a tool: give a schema to a function with tool(function, schema=...)"
    return f"{type(entry).__name__} is not a tool: tools is a list of functions, toolsets or skills"


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    by_name = {tool.spec.name: tool for tool in tools}
    if len(by_name) < len(tools):
        uses = Counter(tool.spec.name for tool in tools)
        by_name = {}
        for tool in tools:
            if uses[tool.spec.name] > 1 and isinstance(tool, Qualifiable):
                tool = tool.qualified()
            if tool.spec.name in by_name:
                raise ValueError(
                    f"two tools are named {tool.spec.name!r}: "
                    "rename one with tool(function, name='...')"
                )
            by_name[tool.spec.name] = tool
    for name in by_name:
        if not VALID_NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a tool: {NAME_RULE}")
    return by_name
