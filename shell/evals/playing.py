"""One trial's conversation: the case's user speaks, and its approver decides."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve
from returns.result import Failure, Result

from turnfold.adapters.threads import call_user
from turnfold.adapters.tools.functions import as_tool, tool
from turnfold.core.evals.steps import outside_fault
from turnfold.core.values import events as e
from turnfold.core.values.messages import Content, ToolCall
from turnfold.core.values.problem import words_of
from turnfold.core.values.results import NOBODY_APPROVES
from turnfold.core.views.replies import Reply
from turnfold.core.views.said import Said, dialogue

from ..agent import Agent, built, from_built
from ..conversation import AsyncConversation
from ..errors import LoopError, unwrap
from .trials import Case

Outcome = Result[Reply, LoopError]

_BEGIN = (
    "You are the user in a conversation with an assistant. All that you write is sent to it, and "
    "each message that you get is its answer. When you have no more to say, call hang_up.\n\n"
)
_SILENCE = "(The assistant has said nothing.)"


class Unscorable(Exception):
    """The trial went wrong in a way that says nothing of the agent."""


@tool(final=True, repeatable=True)
def hang_up() -> str:
    """End the conversation, once you have what you came for or will not get it."""
    return "You have hung up."


def as_user(player: Agent) -> Agent:
    agent = built(player)
    return from_built(evolve(agent, toolbox=agent.toolbox.plus([as_tool(hang_up)])))


async def play(chat: AsyncConversation, case: Case, user: Agent | None, deps: Any) -> Outcome:
    """The agent's last reply, or its first failure."""
    if user is not None:
        async with AsyncConversation(user, deps=deps) as played:
            return await _converse(chat, case, played)
    for message in case.messages:
        if isinstance(outcome := await _send(chat, case, message), Failure):
            break
    return outcome


async def _converse(chat: AsyncConversation, case: Case, user: AsyncConversation) -> Outcome:
    earlier = _said(chat.events())
    heard, outcome = _opening(earlier), None
    for _ in range(case.max_turns):
        try:
            spoken = unwrap(await user.send_message(heard))
        except LoopError as error:
            raise Unscorable(f"the played user's {error}") from None
        if any(call.name == hang_up.__name__ for call in spoken.tool_calls):
            break
        if spoken.status != "done" or not spoken.content.strip():
            raise Unscorable("the played user said nothing")
        seq = len(chat.events())
        if isinstance(outcome := await _send(chat, case, spoken.content), Failure):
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


async def _send(chat: AsyncConversation, case: Case, message: Content) -> Outcome:
    """Until every approval is decided, and every background call has had its answer."""
    outcome, seen, rounds = await chat.send_message(message), 0, 0
    while not isinstance(outcome, Failure):
        events = chat.events()
        if pending := outcome.unwrap().pending:
            outcome = await _decide(chat, case, pending[0])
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


async def _decide(chat: AsyncConversation, case: Case, call: ToolCall) -> Outcome:
    if case.approve is None:
        return await chat.deny(call.id, NOBODY_APPROVES)
    try:
        is_approved = await call_user(case.approve, call)
    except Exception as error:
        raise Unscorable(f"approve raised {type(error).__name__}: {words_of(error)}") from error
    return await (chat.approve(call.id) if is_approved else chat.deny(call.id))
