"""What customers, operators and the other app do to two apps' conversations, at random."""

import asyncio
from datetime import UTC, datetime

from returns.result import Failure, Success

from turnfold import AsyncConversation, AsyncRemoteConversation, LoopError, Worker
from turnfold.adapters.stores import StoreError
from turnfold.agent import built
from turnfold.core.machine.decider import has_work
from turnfold.host import Host

from ..callers import Application
from .agents import CHANGES, TICKET, App, Release, agent_of
from .store import CARD

WEIGHTS = {
    "send": 3,
    "submit": 3,
    "judge": 3,
    "signal": 2,
    "resume": 1,
    "rewind": 2,
    "redact": 2,
    "expire": 1,
    "intrude": 1,
    "list": 0.5,
    "restart": 1,
}
_CUSTOMERS_OWN = ("send", "submit", "rewind")
_WHENS = ["after_turn", "after_turn", "after_turn", "next_step", "next_step", "burst"]
_LATEST_APPEND = 0.25  # seconds after which one that its sender gave up on has landed


class Seat:
    """One process of an app, with an object for one conversation if it is given an id."""

    def __init__(self, apps, app, id=None, *, is_remote=False, release=None):
        self.process = process = apps.cluster.start_process()
        process.app, process.release = app, release or apps.release()
        self.id, self.agent, self.is_remote = id, agent_of(app, process.release), is_remote
        apps.cluster.note(f"{process.name} is of {app.title}, at {id}: {process.release}")
        make = process.context.run
        if is_remote:
            name = app.title if app.is_named else None
            self.chat = make(AsyncRemoteConversation, id=id, store=process, agent=name)
        elif id:
            features = apps.cluster.features
            options = {"id": id, "store": process, "lazy": "lazy opening" in features}
            if "handlers" in features:
                options["handlers"] = {"loop": {"on_message_sent": self._dawdle}}
            self.chat = make(AsyncConversation, self.agent, **options)

    async def _dawdle(self, *_):
        """So that a worker sees the message before its sender has taken the lock."""
        await self.process.cluster.delay(1)

    async def serve(self):
        async with Worker(self.agent, store=self.process, grace=0.5):
            await asyncio.Event().wait()

    async def open_as_a_web_app(self, id):
        try:
            async with Host(self.agent, self.process).client(id) as chat:
                return Success(chat.pending_approvals())
        except (LoopError, StoreError) as error:
            return Failure(error)

    async def ask_store(self, method, *arguments, **options):
        try:
            return Success(await getattr(self.process, method)(*arguments, **options))
        except StoreError as error:
            return Failure(error)


class Apps(Application):
    def __init__(self, cluster):
        super().__init__(cluster)
        dice = cluster.dice
        is_workflow = dice.random() < 0.5
        self.apps = [
            App("shop", is_workflow or dice.random() < 0.5, is_workflow),
            App("payroll", dice.random() < 0.5, False),
        ]
        shop, payroll = self.apps
        self.owners = {"shop-1": shop, "payroll-1": payroll}
        self._seats, self._workers, self._orders = {}, {}, 0

    def release(self):
        dice = self._dice
        if "deploy" not in self.cluster.features:
            return Release()
        return Release(dice.random() < 0.5, dice.random() < 0.5, dice.choice(["", "", *CHANGES]))

    def has_worker(self, app):
        act = self._workers.get(app)
        return act and not (act.task.done() or act.was_cancelled)

    def start_workers(self):
        for app in (it for it in self.apps if not self.has_worker(it)):
            seat = Seat(self, app)
            self._workers[app] = self.do(seat, "serve", seat.serve())

    def seat_at(self, id):
        """An app with no name opens its logs itself, as a remote client cannot name it."""
        app, place = self.owners[id], (id, self._dice.randrange(3))
        if place not in self._seats or not self._seats[place].process.is_alive:
            may_be_remote = app.is_named or self.cluster.disk.current(id).events
            self._seats[place] = Seat(self, app, id, is_remote=bool(place[1] and may_be_remote))
            self.callers.append(self._seats[place])
        return self._seats[place]

    def act_at_random(self):
        dice, disk = self._dice, self.cluster.disk
        self.start_workers()
        for id in [id for id in self.owners if disk.current(id).is_expired]:
            app = self.owners.pop(id)
            self.owners[f"{app.title}-{len(disk.logs) + 2}"] = app
        id = dice.choice(list(self.owners))
        app, state, seat = self.owners[id], disk.state_of(id), self.seat_at(id)
        other = next(it for it in self.apps if it is not app)
        match kind := self._choose(state):
            case "send" | "submit":
                self._send(seat, kind)
            case "judge" if state.pending_approvals:
                self.judge(seat, dice.choice(state.pending_approvals))
            case "signal" if app.is_workflow and state.seq:
                value = self.new_tag()
                self.do(seat, kind, seat.chat.signal("parcel", value, key=value), value)
            case "resume" if state.seq:
                self.do(seat, kind, seat.chat.resume())
            case "rewind" if not app.is_workflow and self._has_settled(id, _CUSTOMERS_OWN):
                if state.seq and not disk.current(id).taken_back():
                    self.do(seat, kind, seat.chat.rewind())
            case "redact" if cards := CARD.findall(repr(disk.current(id).stored)):
                card = dice.choice(cards)
                work = seat.ask_store("redact", id, lambda text: text.replace(card, "[card]"))
                self.do(seat, kind, work, card)
            case "expire":
                before = datetime.fromtimestamp(self.cluster.clock.now_ms() / 1000, UTC)
                self.do(seat, kind, seat.ask_store("expire", before), detail=before)
                if dice.random() < 0.5:  # between the judging of its log and the deletion
                    self._send(seat, "submit")
            case "intrude" if state.pending_approvals:
                self._intrude(other, id, state.pending_approvals[0])
            case "list":
                work = seat.ask_store("list_logs", agent=built(seat.agent).identity)
                self.do(seat, kind, work)
            case "restart":
                self.cancel(self._workers[app])

    def _choose(self, state):
        """Often it is what the conversation waits for, so that runs get deep."""
        awaited = {
            "send": not state.seq,
            "judge": state.pending_approvals,
            "signal": state.config.program and state.deferred_calls,
            "resume": state.turn and state.turn.halted,
            "rewind": state.last_turn and not (state.has_open_work or state.config.program),
        }
        if (kinds := [kind for kind, it in awaited.items() if it]) and self._dice.random() < 0.4:
            return self._dice.choice(kinds)
        return self._dice.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]

    def _has_settled(self, id, kinds):
        acts = (it for it in self.acts if it.kind in kinds and it.caller.id == id)
        return all(it.ended_at + _LATEST_APPEND < self.cluster.loop.time() for it in acts)

    def _send(self, seat, kind):
        """A customer who has taken a ticket back sends that one again, before any other."""
        ticket = self.cluster.disk.current(seat.id).taken_back()
        if not self._has_settled(seat.id, _CUSTOMERS_OWN if ticket else ["rewind"]):
            return
        if ticket:
            text = ticket = TICKET.search(ticket)[0]
        else:
            self._orders += 1
            ticket = f"<{seat.process.app.title} {self._orders}>"
            text = f"{ticket} was paid with CARD{self._orders}."
        method = seat.chat.submit if kind == "submit" else seat.chat.send_message
        when = self._dice.choice(_WHENS)
        self.do(seat, kind, method(text, key=ticket, when=when), ticket, when)

    def judge(self, seat, call):
        """An approver who is warned of an earlier attempt says no."""
        kind = "deny" if call.warning or self._dice.random() < 0.1 else "approve"
        work = getattr(seat.chat, kind)(call.id)
        return self.do(seat, kind, work, call.id, (call.name, call.arguments["order"]))

    def _intrude(self, app, id, call):
        """The other app is given this id by mistake."""
        if app.is_named and self._dice.random() < 0.5:
            seat = Seat(self, app, id, is_remote=True)
            self.do(seat, "intrude", seat.chat.approve(call.id), id)
        else:
            seat = Seat(self, app)
            self.do(seat, "intrude", seat.open_as_a_web_app(id), id)

    def is_at_rest(self):
        """Whether the workers that are there have left nothing to do, and no outage to wait out."""
        served = [id for id, app in self.owners.items() if self.has_worker(app)]
        states = map(self.cluster.disk.state_of, served)
        return not any(has_work(it) or it.waits.is_postponed for it in states)

    def next_move(self, id, attempt):
        """Whatever the conversation waits for. A run that has diverged needs its own release."""
        state, app = self.cluster.disk.state_of(id), self.cluster.disk.current(id).app
        seat = Seat(self, app, id, release=Release(change=CHANGES[attempt % len(CHANGES)]))
        if state.pending_approvals and not state.turn.halted:
            return self.judge(seat, state.pending_approvals[0])
        return self.do(seat, "resume", seat.chat.resume())
