"""A random walk through the core, which leaves a valid log behind.

It plays both the driver, who does what `agenda` says, and the users, who act through the intents.
An effect takes two moves, one to begin and one to land, so that input can come between them.
"""

from collections.abc import Sequence

from returns.result import Failure

from turnfold.core.machine import intents, outcomes, tree, waits
from turnfold.core.machine.decider import Action, agenda, decide, has_work
from turnfold.core.machine.reducer import reduce
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.config import HistoryMode
from turnfold.core.values.copying import copy_with
from turnfold.core.values.problem import Problem

from ..samples import Dice, one_in
from . import agents, effects, users
from .agents import AGENTS


class Walk:
    def __init__(self) -> None:
        self.state = State()
        self.events: list[e.Event] = []
        self._now = 1000
        self._in_flight: tuple[Action, ...] = ()
        self._is_driving = False

    def move(self, dice: Dice) -> None:
        """Mostly the driver's, if it has work."""
        if not self.events:
            config = agents.config(dice, AGENTS[0])
            self._intend(
                intents.introduce(self.state, dice.pick([None, "ada"]), config, HistoryMode())
            )
        elif has_work(self.state) and not one_in(dice, 7):
            self.drive(dice)
        else:
            self.act(dice)

    def act(self, dice: Dice) -> None:
        """What a user does, or time."""
        kind = users.choose(dice, self.state)
        if kind in ("crash", "fork"):
            self._in_flight, self._is_driving = (), False
        elif kind == "wait":
            self._now = max(self._now, waits.next_deadline(self.state) or 0)
        self._tick(driving=False)
        self._intend(intents.unless_ended(self.state, users.intent(dice, kind, self.state)))

    def drive(self, dice: Dice) -> None:
        """What the driver does next. There must be work."""
        if not self._is_driving:
            self._take_over(dice)
        elif self._tick(driving=True):
            pass
        elif (action := self._next_action()) is not None:
            self._begin(dice, action)
        elif self._in_flight:
            self._land(dice, dice.pick(self._in_flight))
        else:
            raise AssertionError(f"nothing is under way, yet the core says {decide(self.state)}")
        self._is_driving = bool(self._in_flight) or has_work(self.state)

    def _tick(self, *, driving: bool) -> bool:
        """A second passes. Whoever writes next settles what is overdue; says if anything was."""
        self._now, seq = self._now + 1000, self.state.seq
        while events := waits.overdue(self.state, self._now, driving=driving):
            self._append(events, self.state.epoch if driving else 0)
        return self.state.seq > seq

    def _take_over(self, dice: Dice) -> None:
        self._append([e.DriverStarted()], epoch=0)
        is_new_release = one_in(dice, 2 if self.state.pending_approvals else 8)
        for path, state in list(tree.walk(self.state)):
            is_job = bool(path) and e.served_call(path[-1]) is None
            is_behind = state.acting_agent != state.config.name
            if (is_behind or is_new_release) and not (path and (is_job or state.turn is None)):
                config = agents.config(dice, state.acting_agent or AGENTS[0], len(path))
                self._record(tree.nest(path, [e.Configured(config)]))

    def _next_action(self) -> Action | None:
        for action in agenda(self.state):
            is_idle = isinstance(action.command, c.AwaitTools)
            if not is_idle and not outcomes.is_held_up(action, self._in_flight, self.state):
                return action
        return None

    def _begin(self, dice: Dice, action: Action) -> None:
        now: Sequence[e.Event] = ()
        match action.command:
            case c.Record(events) | c.StartTurn(events):
                now = events
            case c.Configure(agent):
                now = [e.Configured(agents.config(dice, agent, len(action.path)))]
            case c.StartChild(child, prompt, chunk):
                now = [e.ChildStarted(child, agents.for_job(action.state.config), prompt, chunk)]
            case c.RunTools(calls):
                now = [e.ToolStarted(call.id) for call in calls]
                self._in_flight += tuple(action.by_call())
            case _:
                self._in_flight += (action,)
        self._record(tree.nest(action.path, now))

    def _land(self, dice: Dice, action: Action) -> None:
        self._in_flight = tuple(each for each in self._in_flight if each is not action)
        self._record(outcomes.to_record(action, effects.outcome(dice, action), self.state))

    def _intend(self, intent: intents.Intent) -> None:
        if not isinstance(intent, Problem):
            self._append(intent, epoch=0)

    def _record(self, events: Sequence[e.Event]) -> None:
        self._append(events, self.state.epoch)

    def _append(self, events: Sequence[e.Event], epoch: int) -> None:
        for event in events:
            seq = len(self.events) + 1
            stamped = copy_with(event, seq=seq, id=f"{seq:016x}", at=self._now, epoch=epoch)
            if isinstance(after := reduce(self.state, stamped), Failure):
                raise AssertionError(f"the core proposed what it rejects: {after.failure()}")
            self.events.append(stamped)
            self.state = after.unwrap()
