"""A tool that the user's own client runs, such as a browser."""

from attrs import frozen

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.messages import ToolCall

from . import Deferred, ToolContext


@frozen
class ClientTool:
    """The client checks the arguments: its schema is a stranger's, and may be slow to run."""

    spec: ToolSpec
    timeout: float | None = None

    async def screen(self, call: ToolCall) -> bool:
        return False

    async def run(self, call: ToolCall, context: ToolContext) -> Deferred:
        return Deferred()
