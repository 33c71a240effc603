"""One trial's conversation: its user speaks, its approver decides, and its waits end."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from attrs import evolve
from returns.result import Failure, Result

from turnfold.adapters.threads import call_user
from turnfold.adapters.tools import Deferred, ToolContext, values_set
from turnfold.adapters.tools.functions import as_tool, tool
from turnfold.core.evals.steps import outside_fault
from turnfold.core.machine import intents
from turnfold.core.machine.policy.programs import end_of_wait, seconds_of
from turnfold.core.values import events as e
from turnfold.core.values.frozen import JsonObject
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Content, ToolCall, ToolResult
from turnfold.core.values.problem import kind_and_words
from turnfold.core.values.programs import SLEEP, WAITS
from turnfold.core.values.results import NOBODY_APPROVES
from turnfold.core.views.replies import Reply
from turnfold.core.views.said import Said, dialogue

from ..agent import Agent, built, from_built
from ..conversation import AsyncConversation
from ..errors import LoopError, unwrap
from ..session import session_of
from .stubs import Stubs
from .trials import Case

_Answer = Result[Reply, LoopError]

_BEGIN = (
    "You are the user in a conversation with an assistant. All that you write is sent to it, and "
    "each message that you get is its answer. When you have no more to say, call hang_up.\n\n"
)
_MOST_WAITS = 500  # after one message, so that a workflow which polls for ever does end
_SILENCE = "(The assistant has said nothing.)"


class Scene(NamedTuple):
    chat: AsyncConversation
    case: Case
    deps: Any
    stubs: Stubs


class Unscorable(Exception):
    """The trial went wrong in a way that says nothing of the agent."""


@tool(final=True, repeatable=True)
def hang_up() -> str:
    """End the conversation, once you have what you came for or will not get it."""
    return "You have hung up."


def as_user(player: Agent) -> Agent:
    agent = built(player)
    return from_built(evolve(agent, toolbox=agent.toolbox.plus([as_tool(hang_up)])))


async def play(scene: Scene, user: Agent | None) -> _Answer:
    """The agent's last reply, or its first failure."""
    if user is not None:
        async with AsyncConversation(user, deps=scene.deps) as played:
            return await _converse(scene, played)
    for message in scene.case.messages:
        if isinstance(outcome := await _send(scene, message), Failure):
            break
    return outcome


async def _converse(scene: Scene, user: AsyncConversation) -> _Answer:
    chat = scene.chat
    heard, outcome = _opening(_said(chat.events())), None
    for _ in range(scene.case.max_turns):
        try:
            spoken = unwrap(await user.send_message(heard))
        except LoopError as error:
            raise Unscorable(f"the played user's {error}") from None
        if any(call.name == hang_up.__name__ for call in spoken.tool_calls):
            break
        if spoken.status != "done" or not spoken.content.strip():
            raise Unscorable("the played user said nothing")
        seq = len(chat.events())
        if isinstance(outcome := await _send(scene, spoken.content), Failure):
            break
        answers = (it for it in _said(chat.events()) if it.seq > seq and it.speaker == "assistant")
        heard = "\n\n".join(it.text for it in answers) or _SILENCE
    if outcome is None:
        raise Unscorable("the played user hung up before saying anything")
    return outcome


def _said(events: Sequence[e.Event]) -> list[Said]:
    return [it for it in dialogue(events).unwrap() if it.speaker != "notice"]


def _opening(earlier: Sequence[Said]) -> str:
    if not earlier:
        return f"{_BEGIN}Write your first message."
    lines = "\n".join(
        f"{'You' if it.speaker == 'user' else 'Assistant'}: {it.text}" for it in earlier
    )
    return f"{_BEGIN}The conversation so far:\n{lines}\n\nWrite your next message."


async def _send(scene: Scene, message: Content) -> _Answer:
    """Until no approval, background call or wait is left that the case can see to."""
    chat, case = scene.chat, scene.case
    outcome, seen, rounds, waits = await chat.send_message(message), 0, 0, _Waits(scene)
    while not isinstance(outcome, Failure):
        events = chat.events()
        if pending := outcome.unwrap().pending:
            outcome = await _decide(chat, case, pending[0])
        elif (ended := await waits.end_next(outcome.unwrap().deferred)) is not None:
            outcome = ended
        elif len(events) > seen and any(isinstance(it, e.CallBackgrounded) for it in events):
            if rounds > case.max_turns:  # each answer has started another
                endless = f"its background calls had not ended after {case.max_turns} turns"
                raise LoopError("max_iterations", endless)
            outcome, seen, rounds = await chat.resume(), len(events), rounds + 1
        else:
            break
    if fault := outside_fault(chat.events()):
        raise Unscorable(str(fault))
    return outcome


async def _decide(chat: AsyncConversation, case: Case, call: ToolCall) -> _Answer:
    if case.approve is None:
        return await chat.deny(call.id, NOBODY_APPROVES)
    try:
        is_approved = await call_user(case.approve, call)
    except Exception as error:
        raise Unscorable(f"approve raised {kind_and_words(error)}") from error
    return await (chat.approve(call.id) if is_approved else chat.deny(call.id))


class _Waits:
    """A workflow's waits, which end at once, but in the order in which they really would."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._now = 0.0
        self._due: dict[str, float] = {}  # by the id of each that has begun

    async def end_next(self, deferred: Sequence[ToolCall]) -> _Answer | None:
        """None if they all go on for ever."""
        chat, waits = self._scene.chat, [call for call in deferred if call.name in WAITS]
        for wait in (it for it in waits if it.id not in self._due):
            if len(self._due) >= _MOST_WAITS:
                raise LoopError("max_iterations", f"it had not ended after {_MOST_WAITS} waits")
            self._due[wait.id] = math.inf
            signal = None if wait.name == SLEEP else await self._signal(wait)
            if isinstance(signal, ToolResult):
                return await chat.resolve(wait.id, signal)
            if signal is None and (seconds := seconds_of(wait)) is not None:
                self._due[wait.id] = self._now + seconds
        first = min(waits, key=lambda it: self._due[it.id], default=None)
        if first is None or self._due[first.id] == math.inf:
            return None
        self._now = self._due[first.id]
        await session_of(chat).append(partial(intents.resolve, resolved=end_of_wait(first)))
        return await chat.resume()

    async def _signal(self, wait: ToolCall) -> ToolResult | Deferred | None:
        """None if the wait is to run out."""
        chat, _, deps, stubs = self._scene
        if stubs.give_signal is None:
            return Deferred()
        values = JsonObject.of(chat.get_state())
        context = ToolContext(conversation_id=chat.id, deps=deps, values=values)
        try:
            signal: ToolResult | Deferred | None = await stubs.give_signal(wait, context)
        except TimeoutError:
            signal = None
        except Exception as error:
            raise Unscorable(f"the stub of {wait.name} raised {kind_and_words(error)}") from error
        for key, json in values_set(context):
            unwrap(await chat.update_state(key, parse(json)))
        return signal
