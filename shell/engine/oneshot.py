"""One turn in a log of its own: `run_loop`, summaries and subagents all come through here."""

from collections.abc import Callable, Sequence
from typing import Any

from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.adapters.tools import ToolContext
from turnfold.core.machine import intents
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message, ToolCall
from turnfold.core.values.problem import Problem
from turnfold.core.views.replies import Reply, reply_of_turn

from ..api.agent import Agent
from ..sync.calls import in_user_loop, invoke
from .audience import Audience
from .journal import Journal
from .pilot import Pilot
from .roster import Roster
from .setting import Setting
from .world import current_world

Approve = Callable[[ToolCall], Any]


async def run_turn(
    agent: Agent,
    history: Sequence[Message],
    *,
    audience: Audience | None = None,
    approve: Approve | None = None,
    deps: Any = None,
    on_behalf_of: ToolContext | None = None,
    journal: Journal[State] | None = None,
) -> tuple[State, Reply | Problem]:
    """Answer `history`. A call that needs approval is denied unless `approve` says yes.

    Given a `journal` whose turn has begun, as a group's speech has, go on with that instead.
    """
    roster = Roster(agent)
    journal = journal or Journal(MemoryStore(), current_world.get().token(), State(), step)
    pilot = Pilot(Setting(journal, roster, audience or Audience(), deps, on_behalf_of))
    try:
        config = roster.config(agent)
        await pilot.append(
            lambda state: intents.resume(state) if state.seq else intents.answer(config, history)
        )
        while True:
            outcome = await pilot.pursue(lambda state: reply_of_turn(state, 1))
            if isinstance(outcome, Problem) or not outcome.pending:
                return pilot.journal.state, outcome
            for call in outcome.pending:
                await _judge(pilot, call, approve)
    finally:
        await in_user_loop(roster.clean_up())


async def _judge(pilot: Pilot, call: ToolCall, approve: Approve | None) -> None:
    verdict: e.CallApproved | e.CallDenied = e.CallDenied(call.id)
    try:
        if approve is None:
            verdict = e.CallDenied(call.id, "nobody here can approve it")
        elif await invoke(approve, call):
            verdict = e.CallApproved(call.id)
    except Exception as error:
        pilot.audience.on_error(error, approve)
    await pilot.append(lambda state: intents.judge(state, verdict))
