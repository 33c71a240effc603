"""The model `local`: llama.cpp on this machine, with no key and no server to set up.

weights.py   the default model's file, made once by download.py and convert.py
server.py    one llama.cpp server for each file, run by child.py
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from returns.result import Failure, Result

from turnfold.core.values.config import DialectName, ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.jsontext import dump
from turnfold.core.values.problem import Problem

from ...threads import Threads
from .. import Model
from .errors import Unavailable

if TYPE_CHECKING:
    from .server import Server

__all__ = ["local_model"]

_starters = Threads("turnfold-local", limit=8, skip_cancelled=True)


def local_model(
    path: str | None,
    *,
    dialect: DialectName = "openai",
    settings: Mapping[str, Any] | None = None,
    stream: bool | None = None,
    timeout: float = 600.0,
) -> Model:
    """The GGUF file at `path`, or the default model. Nothing is loaded until the first call."""
    if not timeout > 0:
        raise ValueError("timeout must be a positive number of seconds")
    # The default model is best when greedy. Another may need sampling, and room to reason.
    defaults = {"max_tokens": 4096} if path else {"max_tokens": 1024, "temperature": 0}
    body = dump({**defaults, **(settings or {})})
    file = Path(os.path.expanduser(path)).absolute() if path else None
    return LocalModel(ModelSpec("local", path or "", dialect, body, stream), file, timeout)


class LocalModel:
    def __init__(self, spec: ModelSpec, file: Path | None, timeout: float) -> None:
        self._spec, self._file, self._timeout = spec, file, timeout
        self._connection: tuple[Server, Model] | None = None

    @property
    def spec(self) -> ModelSpec:
        return self._spec

    def __repr__(self) -> str:
        return f"model({str(self._spec)!r})"

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        if self._connection is None or not self._connection[0].alive:
            try:
                self._connection = await _starters.run(self._connect)
            except (Unavailable, OSError) as error:
                return Failure(Fault(Problem("model_error", str(error))))
        return await self._connection[1].respond(request, on_delta)

    def _connect(self) -> "tuple[Server, Model]":
        from ..http import HttpModel
        from .server import server_for

        server = server_for(self._file)
        return server, HttpModel(
            self._spec,
            base_url=f"{server.address}/v1",
            api_key=server.api_key,
            timeout=self._timeout,
        )
