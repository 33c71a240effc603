"""Commands run as the user, with the user's files and network. This is no sandbox."""

import os
import shutil
from pathlib import Path

from . import CommandResult, ExecutionContext
from .processes import UNBUFFERED, run_program

# A list of what is passed on, since no list of secrets could be complete.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "VIRTUAL_ENV")


class LocalExecutor:
    """Runs commands directly on this machine. `allowed_paths` does not bind them."""

    def check(self, context: ExecutionContext) -> None:
        if context.network_access is False:
            raise ValueError(
                "LocalExecutor cannot enforce network_access=False: use SandboxExecutor"
            )
        _bash()

    async def run(
        self, command: str, context: ExecutionContext, skills: tuple[Path, ...]
    ) -> CommandResult:
        self.check(context)
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= UNBUFFERED | dict(context.environment)
        # Without --norc, bash reads ~/.bashrc, keys and all, if it takes its caller for sshd.
        arguments = (_bash(), "--norc", "-c", "--", command)
        return await run_program(arguments, context.working_directory, environment, context.timeout)

    async def cleanup(self) -> None:
        """Nothing is left: each command's processes end with it."""


def _bash() -> str:
    found = shutil.which("bash") or shutil.which("bash", path=os.defpath)
    if not found or os.name != "posix":
        raise RuntimeError(
            "commands need bash, on Linux or macOS: on Windows, use WSL or an executor of your own"
        )
    return os.path.abspath(found)
