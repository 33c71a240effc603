"""The ASGI app: its routes, who is asking, and its worker's life."""

import asyncio
import contextlib
import contextvars
import logging
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from turnfold.adapters.stores import StoreError
from turnfold.adapters.threads import call_user
from turnfold.core.views.chat.access import Caller

from ..agent import Agent
from ..answerers import TASK_QUEUE, queue_at
from ..errors import LoopError, loop_error
from ..session import StoreChoice
from ..worker import Worker
from . import ag_ui, ai_sdk, json_routes
from .bodies import refusal
from .console import CONSOLE_ROUTES
from .service import Authenticate, RequestContext, Service

Handler = Callable[[RequestContext], Awaitable[Response]]
Routes = list[tuple[str, str, Handler]]  # by method and path

_CALL = "/conversations/{id}/calls/{call_id:path}"
_ROUTES: Routes = [
    ("POST", "/ag-ui", ag_ui.run),
    ("POST", "/ai-sdk", ai_sdk.run),
    ("GET", "/ai-sdk/{id}/stream", ai_sdk.resume),
    ("GET", "/approvals", json_routes.list_approvals),
    ("GET", "/conversations", json_routes.list_conversations),
    ("GET", "/conversations/{id}", json_routes.get_conversation),
    ("GET", "/conversations/{id}/stream", json_routes.stream),
    ("POST", "/conversations/{id}/messages", json_routes.send),
    ("POST", "/conversations/{id}/cancel", json_routes.cancel),
    ("POST", f"{_CALL}/approve", json_routes.approve),
    ("POST", f"{_CALL}/deny", json_routes.deny),
    ("POST", f"{_CALL}/resolve", json_routes.resolve),
]


def create_app(
    agent: Agent | Callable[..., Any],
    *,
    store: StoreChoice,
    authenticate: Authenticate,
    client_tools: bool = False,
    worker: bool = True,
    console: bool = False,
    temporal: str | None = None,
    task_queue: str = TASK_QUEUE,
) -> "App":
    """An ASGI app, to run alone or to mount in another.

    Args:
        agent: An `Agent`, or a function of `id` and `store` that gives a conversation.
        authenticate: Plain or async. Given the request, it returns a `Caller`, or None for 401.
        client_tools: An owner's client may declare tools of its own, and run them.
        worker: False if other processes drive the store's conversations.
        console: Show the console at the app's root.
        temporal: The server to signal, if those processes are Temporal's workers on `task_queue`.
    """
    if not callable(authenticate):
        raise TypeError("authenticate must be a function of the request")
    service = Service(agent, store, client_tools, queue_at(temporal, task_queue))
    routes = [*_ROUTES, *(("GET", *route) for route in CONSOLE_ROUTES.items() if console)]
    return App(service, authenticate, routes, worker)


class App(Starlette):
    def __init__(
        self, service: Service, authenticate: Authenticate, routes: Routes, has_worker: bool
    ) -> None:
        served = [
            Route(
                path,
                _Endpoint(partial(self._serve, handler)),
                methods=[method],
                name=handler.__name__,
            )
            for method, path, handler in routes
        ]
        super().__init__(routes=served, lifespan=self.lifespan)
        self._service, self._authenticate, self._has_worker = service, authenticate, has_worker
        self._working: asyncio.Task[None] | None = None
        self._lifespans = 0
        weakref.finalize(self, service.release)

    @contextlib.asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """Run the worker meanwhile. A mounted app gets no lifespan, so its host may enter this."""
        async with contextlib.AsyncExitStack() as stack:
            if self._has_worker:
                await stack.enter_async_context(self._worker())
            self._lifespans += 1
            try:
                yield
            finally:
                self._lifespans -= 1

    async def _serve(
        self, handler: Handler, request: Request, held: contextlib.ExitStack
    ) -> Response:
        """Authenticate the request, and answer its errors."""
        self._keep_working()
        caller = await call_user(self._authenticate, request)
        if not isinstance(caller, Caller | None):
            raise TypeError(f"authenticate returns a Caller or None, not {type(caller).__name__}")
        try:
            if caller is None:
                raise LoopError("unauthenticated", "sign in first")
            return await handler(RequestContext(self._service, request, caller, held))
        except (LoopError, StoreError) as error:
            return refusal(error if isinstance(error, LoopError) else loop_error(error))

    def _worker(self) -> Worker:
        return Worker(self._service.agent, store=self._service.store)

    def _keep_working(self) -> None:
        """Without a lifespan, the worker runs from the first request until its event loop ends."""

        async def work() -> None:
            try:
                async with self._worker():
                    await asyncio.Event().wait()
            except LoopError as error:  # the next request tries again
                logging.getLogger("turnfold").error("the worker could not start: %s", error)

        is_working = self._lifespans or (self._working and not self._working.done())
        if self._has_worker and not is_working:
            # In a context of its own, so that no turn inherits what this request has set.
            self._working = asyncio.create_task(work(), context=contextvars.Context())


class _Endpoint:
    def __init__(
        self, serve: Callable[[Request, contextlib.ExitStack], Awaitable[Response]]
    ) -> None:
        self._serve = serve

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with contextlib.ExitStack() as held:
            response = await self._serve(Request(scope, receive), held)
            await response(scope, receive, send)
