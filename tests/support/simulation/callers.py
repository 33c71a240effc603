"""What the application does to the conversation, from several processes, and what it is told."""

import asyncio
from dataclasses import dataclass
from functools import partial

from turnfold import AsyncConversation, Compaction, Reply

from .agents import BILLING, NEXT_RELEASE, SUPPORT, Summarizer
from .cluster import LOG

COMPACTIONS = [
    None,
    Compaction(max_tokens=60, keep_recent=2, model=Summarizer()),
    Compaction(max_tokens=200, keep_recent=0, model=Summarizer()),
]
WEIGHTS = {
    "send": 10,
    "send_again": 2,
    "stream": 1,
    "submit": 2,
    "type": 2,
    "judge": 8,
    "cancel": 2,
    "pause": 1,
    "resume": 3,
    "update_state": 1,
    "set_history_mode": 1,
    "transfer": 1,
    "compact": 1,
    "reset": 0.5,
    "end": 0.2,
}


@dataclass
class Act:
    """One call of a method. Its `task` holds what the caller was told."""

    kind: str
    subject: str | None  # the message's tag, or the id of the call that is judged
    caller: "Caller"
    task: asyncio.Task
    log_length: int  # when the call was made
    was_cancelled: bool = False
    was_heard: bool = False  # it returned or raised, in a process that was still alive


class Caller:
    """One process of the application, with its object for the conversation."""

    def __init__(self, application):
        self.process = application.cluster.start_process()
        self.queue, self.typed, self.listening = asyncio.Queue(), [], None
        self.errors = []
        self._application = application
        handlers = {"on_progress": self._meddle} if application.has_handlers else {}
        self.chat = self.process.context.run(
            AsyncConversation,
            application.cluster.dice.choice([SUPPORT, SUPPORT, NEXT_RELEASE]),
            id=LOG,
            store=self.process,
            compaction=application.compaction,
            on_error=self.errors.append,
            **handlers,
        )

    async def _meddle(self, progress):
        """A handler that takes its time, and now and then writes to the conversation."""
        cluster, chat = self.process.cluster, self.chat
        await cluster.delay(0.03)
        if not cluster.is_winding_up and cluster.dice.random() < 0.08:
            submit = partial(chat.submit, self._application.new_tag())
            update = partial(chat.update_state, "seen", progress.type)
            await cluster.dice.choice([submit, update, chat.cancel])()

    async def stream(self, tag, **options):
        return [item async for item in self.chat.stream_message(tag, **options)][-1]


class Application:
    def __init__(self, cluster):
        self.cluster, self._dice = cluster, cluster.dice
        dice = cluster.dice
        self.compaction, self.has_handlers = dice.choice(COMPACTIONS), dice.random() < 0.3
        self._weights = {
            kind: weight
            for kind, weight in WEIGHTS.items()
            if kind in ("send", "judge", "resume") or dice.random() < 0.6
        }
        if self.compaction is None:  # the agent's own model would be asked for the summary
            self._weights.pop("compact", None)
        self.acts, self.callers = [], []
        self._keyed, self._tags = [], 0
        self.has_caught_up = False  # every live object has read the whole log
        self._seats = [self.new_caller() for _ in range(dice.randint(1, 3))]

    def new_caller(self):
        self.callers.append(caller := Caller(self))
        return caller

    def new_tag(self):
        self._tags += 1
        return f"<m{self._tags}>"

    def do(self, caller, kind, work, subject=None):
        cluster = self.cluster
        cluster.note(f"{caller.process.name} calls {kind} {subject or ''}")
        act = Act(kind, subject, caller, caller.process.spawn(work), len(cluster.disk.events))
        act.task.add_done_callback(lambda _: self._hear(act))
        self.acts.append(act)
        if cluster.strikes("cancelled task"):
            delay = self._dice.expovariate(2)
            cluster.loop.call_later(delay, self.cancel, act)
            if self._dice.random() < 0.3:  # and again, in the middle of its clean-up
                cluster.loop.call_later(delay + cluster.latency, self.cancel, act)
        return act

    def _hear(self, act):
        task, process = act.task, act.caller.process
        if not task.cancelled():
            told = task.exception() or task.result().map(_gist)
            if process.is_alive:
                act.was_heard = True
                self.cluster.note(f"{process.name} {act.kind} {act.subject or ''} gives {told!r}")

    def cancel(self, act):
        if not act.task.done():
            self.cluster.note(f"{act.caller.process.name} cancels its {act.kind} {act.subject}")
            act.was_cancelled = act.task.cancel()

    def act_at_random(self):
        dice = self._dice
        seat = dice.randrange(len(self._seats))
        if not self._seats[seat].process.is_alive:
            self._seats[seat] = self.new_caller()
        caller = self._seats[seat]
        chat = caller.chat
        [kind] = dice.choices(list(self._weights), list(self._weights.values()))
        match kind:
            case "send" | "stream" | "submit" | "send_again":
                self._send(caller, kind)
            case "type":
                if caller.listening is None or caller.listening.task.done():
                    caller.listening = self.do(caller, "listen", chat.listen(caller.queue))
                caller.typed.append(tag := self.new_tag())
                caller.queue.put_nowait(tag)
            case "judge":
                self._judge(caller)
            case "update_state":
                self.do(caller, kind, chat.update_state("count", dice.randrange(3)))
            case "set_history_mode":
                mode = dice.choice(["full", "none", "last-n", "last-n"])
                self.do(caller, kind, chat.set_history_mode(mode, dice.randint(1, 6)))
            case "transfer":
                self.do(caller, kind, chat.transfer(dice.choice([SUPPORT, BILLING])))
            case "reset" | "end":
                self.do(caller, kind, getattr(chat, f"{kind}_conversation")())
            case _:
                self.do(caller, kind, getattr(chat, kind)())

    def _send(self, caller, kind):
        dice = self._dice
        if kind == "send_again" and self._keyed:
            tag = key = dice.choice(self._keyed[-3:])
        else:
            tag = self.new_tag()
            key = dice.choice([tag, None])
            self._keyed += [tag] if key else []
        when = dice.choice(
            ["after_turn", "after_turn", "after_turn", "next_step", "next_step", "now"]
        )
        methods = {"submit": caller.chat.submit, "stream": caller.stream}
        work = methods.get(kind, caller.chat.send_message)(tag, when=when, key=key)
        self.do(caller, "submit" if kind == "submit" else "send", work, tag)

    def _judge(self, caller):
        """Often several people answer one request at once, and not always alike."""
        dice, events = self._dice, self.cluster.disk.events
        asked = [it.call_id for it in events if it.type == "call_screened" and it.needs_approval]
        if not asked:
            return
        call_id = dice.choice(asked[-2:])
        others = [each for each in self._seats if each.process.is_alive and dice.random() < 0.4]
        for each in [caller, *others]:
            kind = dice.choice(["approve", "approve", "approve", "deny"])
            self.do(each, kind, getattr(each.chat, kind)(call_id), call_id)


def _gist(value):
    return f"{value.status}: {value.content}" if isinstance(value, Reply) else value
