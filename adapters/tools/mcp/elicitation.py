"""A server's questions for the user, put to the application's callback."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from .. import ToolContext
from ..callbacks import call_user
from .arguments import Arguments

if TYPE_CHECKING:
    from mcp import types

_log = logging.getLogger("turnfold")


@frozen(kw_only=True)
class Question:
    server: str
    message: str
    schema: Mapping[str, Any] | None  # of the form to fill in
    url: str | None  # or else, where the user should go
    context: ToolContext | None  # of the call that asks, if that can be told


Answer = Mapping[str, Any] | bool | None
Elicit = Callable[[Question], Answer | Awaitable[Answer]]


@frozen(eq=False)
class CallOrigin:
    """Where a call came from, so that its progress and questions can go back there."""

    context: ToolContext
    loop: asyncio.AbstractEventLoop = field(factory=asyncio.get_running_loop)


_caller: ContextVar[CallOrigin] = ContextVar("turnfold_mcp_caller")


class Questions:
    """Those of one server."""

    def __init__(self, server: str, callback: Elicit | None) -> None:
        self._server, self.callback = server, callback
        self._callers: list[CallOrigin] = []

    @contextmanager
    def during(self, caller: CallOrigin) -> Iterator[None]:
        token = _caller.set(caller)
        self._callers.append(caller)
        try:
            yield
        finally:
            self._callers.remove(caller)
            _caller.reset(token)

    async def answer(
        self, context: object, params: "types.ElicitRequestParams"
    ) -> "types.ElicitResult":
        from mcp.types import ElicitResult

        # The older protocol does not say which call asks. With several, we do not guess.
        callers = [it for it in self._callers if it is _caller.get(None)] or self._callers
        question = Question(
            server=self._server,
            message=params.message,
            schema=getattr(params, "requested_schema", None),
            url=getattr(params, "url", None),
            context=callers[0].context if len(callers) == 1 else None,
        )
        # An async callback expects the application's event loop, not ours.
        loop = callers[0].loop if callers else asyncio.get_running_loop()
        try:
            assert self.callback is not None
            asking = asyncio.run_coroutine_threadsafe(call_user(self.callback, question), loop)
            return ElicitResult(**_reply(question, await asyncio.wrap_future(asking)))
        except Exception:
            _log.exception("a question of MCP server %r got no answer from `elicit`", self._server)
            return ElicitResult(action="cancel")


def _reply(question: Question, answer: object) -> dict[str, Any]:
    if answer is None or answer is False:
        return {"action": "cancel" if answer is None else "decline"}
    if answer is not True and not isinstance(answer, Mapping):
        raise TypeError(f"expected a dict, a bool or None, not {type(answer).__name__}")
    if question.schema is None:
        return {"action": "accept"}
    form = Arguments(dict(question.schema)).completed({} if answer is True else dict(answer))
    return {"action": "accept", "content": {k: v for k, v in form.items() if v is not None}}
