"""A folder that a model works in, with four tools. Skills bring the same four."""

from attrs import frozen

from ...executors import ExecutionContext

TOOL_NAMES = ("view", "bash_tool", "create_file", "str_replace")


@frozen
class WorkspaceTool:
    """Stands for one of the four in a `tools` list, since only the agent knows the executor."""

    name: str
    context: ExecutionContext | None


def workspace_tools(context: ExecutionContext | None = None) -> list[WorkspaceTool]:
    """`view`, `bash_tool`, `create_file` and `str_replace`, run on the agent's `executor`.

    Args:
        context: Where and how they work. By default, the agent's `context`.
    """
    if not isinstance(context, ExecutionContext | None):
        raise TypeError(
            f"workspace_tools takes an ExecutionContext, not {type(context).__name__}: "
            "write ExecutionContext(working_directory=...)"
        )
    return [WorkspaceTool(name, context) for name in TOOL_NAMES]
