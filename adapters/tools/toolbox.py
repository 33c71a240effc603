"""A user's `tools` list, flattened into what the driver needs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from returns.result import Result

from turnfold.core.values.config import ToolSpec

from . import Tool, Toolset
from .functions import NAME_RULE, VALID_NAME, as_tool
from .skills import Skill, skills_prompt

if TYPE_CHECKING:
    from ..executors import ExecutionContext, Executor
    from .skills.tools import SkillTools


@runtime_checkable
class Qualifiable(Protocol):
    """A tool whose name the user did not choose, and which gives way in a clash."""

    def qualified(self) -> Tool:
        """The same tool, under a name that says where it comes from."""


class Toolbox:
    """Functions, tools, toolsets and skills, in any nesting of lists, as tools by name."""

    def __init__(
        self,
        entries: Iterable[object],
        *,
        executor: "Executor | None" = None,
        context: "ExecutionContext | None" = None,
    ) -> None:
        found = list(_flatten([entries]))
        skills = [entry for entry in found if isinstance(entry, Skill)]
        tools = [entry for entry in found if not isinstance(entry, Skill)]
        self._skill_tools: SkillTools | None = None
        self.instructions: str = ""
        if skills:
            from .skills import tools as skill_tools

            self.instructions = skills_prompt(skills)
            self._skill_tools = skill_tools.SkillTools(skills, executor, context)
            first = found.index(skills[0])
            tools[first:first] = self._skill_tools.tools()
        self.tools: Mapping[str, Tool] = _by_name(tools)
        self.specs: tuple[ToolSpec, ...] = tuple([tool.spec for tool in self.tools.values()])

    async def aclose(self) -> None:
        """Have the executor clean up, once no command is running. The toolbox stays usable."""
        if self._skill_tools is not None:
            await self._skill_tools.cleanup()


def _flatten(entries: Iterable[object]) -> Iterator[Tool | Skill]:
    for entry in entries:
        if isinstance(entry, FunctionType | MethodType):  # first, since protocol checks are slow
            yield as_tool(entry)
        elif isinstance(entry, list | tuple | Iterator | ValuesView):
            yield from _flatten(entry)
        elif isinstance(entry, type):
            raise TypeError(f"the class {entry.__name__} is not a tool: pass an instance")
        elif isinstance(entry, Skill | Tool):
            yield entry
        elif isinstance(entry, Toolset) and callable(entry.tools):
            yield from _flatten(entry.tools())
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
