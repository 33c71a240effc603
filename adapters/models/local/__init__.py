"""The model `local`: llama.cpp on this machine, with no key and no server to set up.

recipes.py   the models that have names
weights.py   a named model's file, downloaded once, and converted by convert.py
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
from .recipes import RECIPES, Recipe, Unavailable

if TYPE_CHECKING:
    from .server import Server

__all__ = ["local_model"]

_starters = Threads("turnfold-local", limit=8, skip_cancelled=True)


def local_model(
    name: str | None,
    *,
    dialect: DialectName = "openai",
    settings: Mapping[str, Any] | None = None,
    stream: bool | None = None,
    timeout: float = 600.0,
    max_concurrency: int | None = None,
) -> Model:
    """A named model, a GGUF file, or the default model. Nothing is loaded until the first call."""
    if not timeout > 0:
        raise ValueError("timeout must be a positive number of seconds")
    source = _source(name or "")
    # Ours are best when greedy. Another may need sampling, and room to reason.
    defaults = (
        {"max_tokens": source.max_tokens, "temperature": 0}
        if isinstance(source, Recipe)
        else {"max_tokens": 4096}
    )
    body = dump({**defaults, **(settings or {})})
    spec = ModelSpec("local", name or "", dialect, body, stream)
    return LocalModel(spec, source, timeout, max_concurrency)


def _source(name: str) -> Recipe | Path:
    """A file comes before a recipe of the same name, so a new recipe never displaces one."""
    if name in RECIPES and not os.path.isfile(name):
        return RECIPES[name]
    return Path(os.path.expanduser(name)).absolute()


class LocalModel:
    def __init__(
        self, spec: ModelSpec, source: Recipe | Path, timeout: float, max_concurrency: int | None
    ) -> None:
        self._spec, self._source = spec, source
        self._timeout, self._max_concurrency = timeout, max_concurrency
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

        server = server_for(self._source)
        return server, HttpModel(
            self._spec,
            base_url=f"{server.address}/v1",
            api_key=server.api_key,
            timeout=self._timeout,
            max_concurrency=self._max_concurrency,
        )
