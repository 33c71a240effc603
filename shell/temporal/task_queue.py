"""A Temporal task queue as clients and workers reach it, with its errors in plain words."""

import asyncio
import hashlib
import re
from datetime import timedelta
from weakref import WeakKeyDictionary

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from turnfold.core.machine.state import State
from turnfold.core.views.status import status_of

from ..engine.log import Log
from ..errors import LoopError
from .workflow import HEARTBEAT_TIMEOUT, WAKE, WORKFLOW

_RPC_TIMEOUT = timedelta(seconds=10)  # for one request, within which the SDK retries
_LONGEST_ID = 600  # bytes; the server takes 1000 for a workflow's whole id
_UNDER_WAY = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)

# A client belongs to the loop that connected it.
_clients: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, Client]] = WeakKeyDictionary()


class TaskQueue:
    """It connects on first use."""

    def __init__(self, address: str, name: str) -> None:
        # A near miss may hold a password, so is not shown.
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address, re.ASCII):
            raise ValueError("Temporal's address is HOST:PORT, with no scheme, user or password")
        if not re.fullmatch(r"[\w.-]{1,200}", name, re.ASCII):
            raise ValueError("a task queue's name is up to 200 letters, digits and any of _ . -")
        self.address, self.name = address, name

    async def client(self) -> Client:
        clients = _clients.setdefault(asyncio.get_running_loop(), {})
        if self.address not in clients:
            clients.setdefault(self.address, await self._connect())
        return clients[self.address]

    async def check(self) -> None:
        """Fail now, if the server will not have us."""
        client = await self.client()
        request = DescribeNamespaceRequest(namespace=client.namespace)
        try:
            await client.workflow_service.describe_namespace(request, timeout=_RPC_TIMEOUT)
        except RPCError as error:
            raise self.failure(error) from None

    def announce_appends(self, log: Log[State]) -> None:
        """From now on, signal before each append that leaves work or moves a deadline."""
        id = log.id

        async def announce(before: State, after: State) -> None:
            now = status_of(after)
            if now.has_work or now.due_at != status_of(before).due_at:
                await self.wake(id, before.seq + 1)

        log.before_append.append(announce)

    async def wake(self, id: str, seq: int) -> None:
        """Have a worker follow this log, at least until it has reached `seq`."""
        client = await self.client()
        try:
            await client.start_workflow(
                WORKFLOW,
                args=[id, []],
                id=self.workflow_id(id),
                task_queue=self.name,
                task_timeout=HEARTBEAT_TIMEOUT,
                start_signal=WAKE,
                start_signal_args=[seq],
                rpc_timeout=_RPC_TIMEOUT,
            )
        except RPCError as error:
            raise self.failure(error) from None

    async def has_stopped(self, id: str) -> bool:
        """Whether the workflow is known to be over. An outage stops none."""
        workflow = (await self.client()).get_workflow_handle(self.workflow_id(id))
        try:
            return (await workflow.describe(rpc_timeout=_RPC_TIMEOUT)).status not in _UNDER_WAY
        except RPCError as error:
            return error.status == RPCStatusCode.NOT_FOUND

    def workflow_id(self, id: str) -> str:
        short = id if len(id.encode()) <= _LONGEST_ID else hashlib.sha256(id.encode()).hexdigest()
        return f"{self.name}/{short}"

    def given_up(self, id: str) -> LoopError:
        return LoopError(
            "engine_error",
            f"the workflow {self.workflow_id(id)!r} ended with work left: see the workers' output, "
            "check that they use this store, and then call resume()",
        )

    def failure(self, error: Exception) -> LoopError:
        """The SDK prints nested Rust errors, whose last message is the one that says why."""
        text = " ".join(str(error).split())
        cause = ["no answer", text, *re.findall(r'(?:message|error): "([^"]+)"', text)]
        reason = next(filter(None, reversed(cause)))
        return LoopError("engine_error", f"cannot use Temporal at {self.address}: {reason}")

    async def _connect(self) -> Client:
        try:
            # The namespace, TLS and any key come from Temporal's own variables and profile.
            options = ClientConfig.load_client_connect_config()
            options["target_host"] = self.address
            async with asyncio.timeout(_RPC_TIMEOUT.total_seconds()):
                return await Client.connect(**options)
        except (RuntimeError, ValueError, OSError) as error:
            raise self.failure(error) from None
