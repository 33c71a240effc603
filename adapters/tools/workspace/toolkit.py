"""The four tools, bound to an agent's skills, executor and context."""

import os
from collections.abc import Sequence

from turnfold.core.context.builtin_prompts import workspace_prompt

from ...executors import ExecutionContext, Executor
from ...executors.local import LocalExecutor
from .. import Tool
from ..functions import as_tool, tool
from ..skills import Skill, skills_prompt
from . import TOOL_NAMES, WorkspaceTool
from .commands import Commands
from .file_tools import FileTools
from .paths import Workspace

_GRACE_SECONDS = 10  # so that the executor's timeout, which keeps the output, comes first


class Toolkit:
    """With both skills and `workspace_tools`, there is one set of tools: the workspace's."""

    def __init__(
        self,
        skills: Sequence[Skill],
        asked: Sequence[WorkspaceTool],
        executor: Executor | None,
        context: ExecutionContext | None,
    ) -> None:
        context = _only_context([context, *(each.context for each in asked)])
        executor = _checked(executor, context)
        context.working_directory.mkdir(parents=True, exist_ok=True)
        folders = [context.skills_root, *(skill.location.parent.resolve() for skill in skills)]
        read_only = tuple(dict.fromkeys(folder for folder in folders if folder))
        writable = (context.working_directory, *context.allowed_paths)
        files = FileTools(Workspace(writable, read_only, relative=bool(asked)))
        self.commands = Commands(executor, context, read_only)

        bash = self.commands.for_workspace if asked else self.commands.for_skills
        write = tool(needs_approval=context.needs_approval, exclusive=True)
        functions = (
            tool(files.view, repeatable=True),
            write(tool(bash, name="bash_tool", timeout=context.timeout + _GRACE_SECONDS)),
            write(files.create_file),
            write(files.str_replace),
        )
        wanted = TOOL_NAMES if skills else {each.name for each in asked}
        tools = [as_tool(function) for function in functions]
        self.tools: list[Tool] = [each for each in tools if each.spec.name in wanted]
        self.prompts = [skills_prompt(skills)]
        if asked:
            self.prompts.append(workspace_prompt(str(context.working_directory), context.timeout))


def _only_context(given: list[ExecutionContext | None]) -> ExecutionContext:
    """Choosing between two could drop a `needs_approval`."""
    first, *others = [context for context in given if context] or [ExecutionContext()]
    if any(other != first for other in others):
        raise ValueError(
            "an agent has one workspace, but was given two ExecutionContexts that differ: "
            "give one to workspace_tools, and leave out context="
        )
    return first


def _checked(executor: Executor | None, context: ExecutionContext) -> Executor:
    if isinstance(executor, type):
        raise TypeError(f"executor takes an instance: write {executor.__name__}()")
    if executor is None and os.name != "posix":
        return LocalExecutor()  # it refuses each command, and the file tools still serve
    executor = executor or LocalExecutor()
    executor.check(context)
    return executor
