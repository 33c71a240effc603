"""The outside world: models, stores, tools and executors, each behind a small Protocol."""

from importlib import import_module
from typing import TYPE_CHECKING

from .executors import CommandResult, Executor
from .models import Model
from .stores import IndexedStore, LogInfo, Store, StoreError
from .stores.opening import open_store
from .tools import Tool, Toolset

if TYPE_CHECKING:
    from .executors.processes import LocalExecutor
    from .executors.sandbox import SandboxExecutor
    from .tools.mcp import MCPTools

__all__ = [
    "CommandResult",
    "Executor",
    "IndexedStore",
    "LocalExecutor",
    "LogInfo",
    "MCPTools",
    "Model",
    "SandboxExecutor",
    "Store",
    "StoreError",
    "Tool",
    "Toolset",
    "open_store",
]

# Imported when first asked for, so that `import turnfold` does not pay for them.
_ON_DEMAND = {
    "LocalExecutor": ".executors.processes",
    "MCPTools": ".tools.mcp",
    "SandboxExecutor": ".executors.sandbox",
}

if not TYPE_CHECKING:  # or a checker would take any misspelt name for an export

    def __getattr__(name):
        if name not in _ON_DEMAND:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_ON_DEMAND[name], __name__), name)
