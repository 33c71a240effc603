"""The ASGI app: its routes, who is asking, and its worker's life."""

import asyncio
import contextlib
import contextvars
import logging
import time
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

from ..agent import Agent
from ..checks import TASK_QUEUE, queue_at
from ..errors import LoopError, loop_error
from ..host import RETRY_FOR, Host, Names
from ..session import StoreChoice
from ..worker import Worker
from . import ag_ui, ai_sdk, json_routes
from .bodies import json_response, refusal
from .console import CONSOLE_ROUTES
from .service import Authenticate, RequestContext, Service

_HEALTH_SECONDS = 5

_log = logging.getLogger("turnfold")

Handler = Callable[[RequestContext], Awaitable[Response]]
Routes = list[tuple[str, str, Handler]]  # by method and path

_CHAT = "/conversations/{id}"
_CALL = _CHAT + "/calls/{call_id:path}"
_ROUTES: Routes = [
    ("POST", "/ag-ui", ag_ui.run),
    ("POST", "/ai-sdk", ai_sdk.run),
    ("GET", "/ai-sdk/{id}/stream", ai_sdk.reconnect),
    ("GET", "/approvals", json_routes.list_approvals),
    ("GET", "/conversations", json_routes.list_conversations),
    ("GET", _CHAT, json_routes.get_conversation),
    ("GET", _CHAT + "/stream", json_routes.stream),
    ("GET", _CHAT + "/attachments/{digest}", json_routes.get_attachment),
    ("POST", _CHAT + "/messages", json_routes.send),
    ("POST", _CHAT + "/cancel", json_routes.cancel),
    ("POST", _CHAT + "/resume", json_routes.resume),
    ("POST", _CHAT + "/rewind", json_routes.rewind),
    ("POST", _CHAT + "/signals/{name:path}", json_routes.signal),
    ("POST", _CHAT + "/pause", json_routes.pause),
    ("POST", _CHAT + "/replies", json_routes.reply),
    ("POST", _CALL + "/approve", json_routes.approve),
    ("POST", _CALL + "/deny", json_routes.deny),
    ("POST", _CALL + "/resolve", json_routes.resolve),
]


def create_app(
    agent: Agent | Callable[..., Any],
    *,
    store: StoreChoice,
    authenticate: Authenticate,
    names: Names | None = None,
    retry_for: float = RETRY_FOR,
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
        names: Those of the agents that a function gives. The app sees only their conversations.
        retry_for: The seconds for which a turn waits out a provider's outage.
        client_tools: An owner's client may declare tools of its own, and run them.
        worker: False if other processes drive the store's conversations.
        console: Show the console at the app's root.
        temporal: The server to signal, if those processes are Temporal's workers on `task_queue`.
    """
    if not callable(authenticate):
        raise TypeError("authenticate must be a function of the request")
    queue = queue_at(temporal, task_queue)
    host = Host(agent, store, names=names, retry_for=retry_for, queue=queue)
    routes = [*_ROUTES, *(("GET", *route) for route in CONSOLE_ROUTES.items() if console)]
    return App(Service(host, authenticate, client_tools), routes, worker)


class App(Starlette):
    def __init__(self, service: Service, routes: Routes, has_worker: bool) -> None:
        served = [
            Route(
                path,
                _Endpoint(partial(self._serve, handler)),
                methods=[method],
                name=handler.__name__,
            )
            for method, path, handler in routes
        ]
        super().__init__(routes=[*served, Route("/health", self._health)], lifespan=self.lifespan)
        self._service, self._has_worker = service, has_worker
        self._workers: list[Worker] = []  # that have started, and have not been told to stop
        self._working: asyncio.Task[None] | None = None
        weakref.finalize(self, service.host.release)

    @contextlib.asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """Run the worker meanwhile. A mounted app gets no lifespan, so its host may enter this."""
        if not self._has_worker:
            await self._service.host.start()
            yield
            return
        async with Worker.on(self._service.host) as worker:
            self._workers.append(worker)
            try:
                yield
            finally:
                self._workers.remove(worker)

    async def _serve(
        self, handler: Handler, request: Request, held: contextlib.ExitStack
    ) -> Response:
        """Authenticate the request, and answer its errors."""
        self._keep_working()
        try:
            now, caller = time.monotonic(), await self._service.caller_of(request)
            await self._service.host.start()
            return await handler(RequestContext(self._service, request, caller, now, held))
        except (LoopError, StoreError) as error:
            return refusal(error if isinstance(error, LoopError) else loop_error(error), request)

    async def _health(self, request: Request) -> Response:
        """Anyone may ask, so the cause goes only to the log."""
        self._keep_working()
        try:
            async with asyncio.timeout(_HEALTH_SECONDS):
                await self._service.host.start()
                await self._service.host.check()
            if not all(worker.is_alive for worker in self._workers):
                raise LoopError("worker_error", "the worker has died")
        except (LoopError, TimeoutError) as error:
            _log.warning("unhealthy: %s", str(error) or "the store does not answer")
            return json_response({"status": "unavailable"}, 503)
        return json_response({"status": "ok"})

    def _keep_working(self) -> None:
        """Without a lifespan, the worker runs from the first request until its event loop ends."""

        async def work() -> None:
            try:
                async with self.lifespan():
                    await asyncio.Event().wait()
            except LoopError as error:  # the next request tries again
                _log.error("the worker could not start: %s", error)

        is_working = self._workers or (self._working and not self._working.done())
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
