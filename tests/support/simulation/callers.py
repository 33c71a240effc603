"""The processes of the application, the calls that they make, and what each was told."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from returns.result import Success

from turnfold import AsyncConversation, AsyncRemoteConversation, Reply, Worker

from .agents import COMPACTIONS, agents_of
from .store import LOG
from .tools import GUARD

ENDLESS = ("listen", "watch", "serve")


@dataclass
class Act:
    """One call of a method. Its `task` holds what the caller was told."""

    kind: str
    subject: str | None  # the message's tag, or the id of the call that is judged or resolved
    caller: Any
    task: asyncio.Task
    written: int  # how many events the disk had taken when the call was made
    began_at: float
    detail: Any = None
    ended_at: float = float("inf")
    cancelled_at: float = float("inf")
    was_heard: bool = False  # it returned or raised, in a process that was still alive

    @property
    def was_cancelled(self):
        return self.cancelled_at < float("inf")


@dataclass
class Watch:
    after: int
    items: list = field(default_factory=list)


class Caller:
    """One process of the application, with its object for the conversation."""

    def __init__(self, application, *, may_be_remote=True):
        self.process = application.cluster.start_process()
        self.queue, self.typed, self.listening = asyncio.Queue(), [], None
        self.errors, self.cancels = [], []  # and the times at which its handler cancelled
        self._application, self.is_closed = application, False
        cluster = application.cluster
        features, dice = cluster.features, cluster.dice
        self.agents = agents_of(cluster, is_next_release=application.is_next_release())
        self.is_remote = may_be_remote and "workers" in features and dice.random() < 0.6
        self.has_guards = "guards" in features and not (self.is_remote and dice.random() < 0.5)
        if self.is_remote:
            make = partial(AsyncRemoteConversation, guards=[GUARD] * self.has_guards)
        else:
            make = partial(
                AsyncConversation,
                self.agents[0],
                compaction=application.compaction,
                lazy="lazy opening" in features and dice.random() < 0.7,
                distill="distilling" in features and dice.random() < 0.7,
                on_error=self.errors.append,
                on_progress=self._meddle if "handlers" in features else None,
            )
        self.chat = self.process.context.run(make, id=LOG, store=self.process)

    async def _meddle(self, progress):
        """A handler that takes its time, and now and then writes to the conversation."""
        cluster, chat = self.process.cluster, self.chat
        await cluster.delay(0.03)
        if not (cluster.is_winding_up or self.is_closed) and cluster.dice.random() < 0.08:
            submit = partial(chat.submit, self._application.new_tag())
            update = partial(chat.update_state, "seen", progress.type)
            if (meddle := cluster.dice.choice([submit, update, chat.cancel])) == chat.cancel:
                self.cancels.append(cluster.loop.time())
            await meddle()

    async def stream(self, text, **options):
        return [item async for item in self.chat.stream_message(text, **options)][-1]

    async def close(self):
        return Success(await self.chat.close())

    async def fork(self, at, id):
        return (await self.chat.fork(at, id=id)).map(lambda _: None)

    async def watch(self, watch):
        async for item in self.chat.watch(watch.after):
            watch.items.append(item)
            await self.process.cluster.delay(0.01)


class WorkerProcess:
    def __init__(self, application):
        self.process = application.cluster.start_process()
        agent, _ = agents_of(application.cluster, is_next_release=application.is_next_release())
        self._open = partial(AsyncConversation, agent, compaction=application.compaction)
        self.cancels = []

    async def serve(self):
        async with Worker(self._open, store=self.process, grace=0.5):
            await asyncio.Event().wait()


class Application:
    def __init__(self, cluster):
        self.cluster, self._dice = cluster, cluster.dice
        self.compaction = cluster.dice.choice(COMPACTIONS)
        self.acts, self.callers, self.serving = [], [], []
        self.has_caught_up = False  # every live object has read the whole log
        self._tags = 0

    def is_next_release(self):
        return "deploy" in self.cluster.features and self._dice.random() < 0.5

    def new_caller(self, **options):
        self.callers.append(caller := Caller(self, **options))
        return caller

    def keep_workers(self, count):
        """Start workers in the place of any that have died or stopped."""
        self.serving = [it for it in self.serving if not (it.task.done() or it.was_cancelled)]
        while "workers" in self.cluster.features and len(self.serving) < count:
            worker = WorkerProcess(self)
            self.serving.append(self.do(worker, "serve", worker.serve()))

    def new_tag(self):
        self._tags += 1
        return f"<m{self._tags}>"

    def do(self, caller, kind, work, subject=None, detail=None):
        cluster, task = self.cluster, caller.process.spawn(work)
        cluster.note(f"{caller.process.name} calls {kind} {subject or ''} {detail or ''}")
        act = Act(kind, subject, caller, task, len(cluster.disk.lines), cluster.loop.time(), detail)
        task.add_done_callback(lambda _: self._hear(act))
        self.acts.append(act)
        if cluster.strikes("cancelled task"):
            delay = self._dice.expovariate(2)
            cluster.loop.call_later(delay, self.cancel, act)
            if self._dice.random() < 0.3:  # and again, in the middle of its clean-up
                cluster.loop.call_later(delay + cluster.latency, self.cancel, act)
        return act

    def _hear(self, act):
        task, process = act.task, act.caller.process
        act.ended_at = self.cluster.loop.time()
        if not task.cancelled():
            told = task.exception() or task.result().map(_gist)
            if process.is_alive:
                act.was_heard = True
                self.cluster.note(f"{process.name} {act.kind} {act.subject or ''} gives {told!r}")

    def cancel(self, act):
        if act.task.cancel():
            self.cluster.note(f"{act.caller.process.name} cancels its {act.kind} {act.subject}")
            act.cancelled_at = min(act.cancelled_at, self.cluster.loop.time())


def _gist(value):
    return f"{value.status}: {value.content}" if isinstance(value, Reply) else value
