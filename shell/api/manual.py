"""The manual steps that have effects. The pure ones are in `turnfold.core.responses`."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, get_args

from attrs import evolve
from returns.result import Result, Success

from turnfold.adapters.tools import skills
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.core.formats import dialects
from turnfold.core.values.config import DialectName, ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.messages import ToolCall, ToolResult, from_model, said

from ..bridge.calls import block
from ..engine.one_turn import Approve, run_turn
from ..errors import LoopError, loop_error
from .agent import Agent, built

if TYPE_CHECKING:
    from turnfold.adapters.executors import ExecutionContext, Executor


def tool_definitions(
    tools: Iterable[object], dialect: DialectName = "anthropic"
) -> list[dict[str, Any]]:
    """The tools as that format's requests list them."""
    if dialect not in (names := get_args(DialectName)):
        raise ValueError(f"dialect must be one of {', '.join(names)}, not {dialect!r}")
    return [dialects.dialect(dialect).tool_definition(spec) for spec in Toolbox(tools).specs]


def execute_tool_calls(
    calls: Iterable[ToolCall],
    tools: Iterable[object],
    *,
    executor: "Executor | None" = None,
    context: "ExecutionContext | None" = None,
    approve: Approve | None = None,
    deps: Any = None,
) -> list[ToolResult]:
    """Run calls as the loop would: validated, in parallel, timed out and capped. In call order."""
    asked = tuple(calls)
    if not all(isinstance(call, ToolCall) for call in asked):
        raise TypeError("calls must be ToolCall values, as extract_tool_uses gives them")
    agent = Agent(_Asks(asked), tools=[tools], max_iterations=1, executor=executor, context=context)
    work = run_turn(built(agent), [said("user", "Run these.")], approve=approve, deps=deps)
    state, _ = block(work, shared=False)
    results = filter(None, (message.tool_result for message in state.messages))
    return [evolve(result, call_id=call.id) for call, result in zip(asked, results, strict=True)]


class _Asks:
    """A model that asks for the given calls, so that the one driver can run them."""

    spec = ModelSpec("manual")

    def __init__(self, calls: tuple[ToolCall, ...]) -> None:
        self._calls = calls

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        return Success(Response(from_model(self._calls)))


def load_skills(
    path: str | os.PathLike[str], *, skip_broken: bool = False
) -> Result[list[skills.Skill], LoopError]:
    """Read a folder with `SKILL.md`, a folder of such folders, or a `.skill` zip.

    With `skip_broken`, a broken skill gives a warning, so long as another loads.
    """
    return skills.load_skills(path, skip_broken=skip_broken).alt(loop_error)
