"""Checking an input, putting it to the guards, and storing it. Nothing here waits for a turn."""

from functools import partial
from typing import Literal

from turnfold.adapters import guards
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message, ToolCall, ToolResult
from turnfold.core.views import replies

from ..bridge.calls import in_user_loop
from ..errors import LoopError
from .handle import Handle


async def store_message(
    handle: Handle,
    message: Message,
    when: intents.When,
    key: str | None,
    due: int | None = None,
    *,
    answerable: bool = False,
) -> tuple[int, bool, State]:
    """The `seq` of the input, whether it is new, and the state once it is stored."""
    message, guarded = await ask_guards(handle, message, key)
    intent = partial(intents.send, message=message, when=when, key=key, due_at=due, guarded=guarded)
    before, queued = await handle.append(handle.answerable(intent) if answerable else intent)
    return replies.input_seq(queued, key), before is not queued, queued


async def ask_guards(
    handle: Handle, message: Message, key: str | None = None
) -> tuple[Message, e.Guarded | None]:
    """A message whose key has been used is not stored, so the guards are not asked again."""
    if not (given := await handle.guards()):
        return message, None
    if await handle.log.ask(partial(intents.is_repeat, key=key)):
        return message, None
    stage: Literal["input", "output"] = "input" if message.role == "user" else "output"
    return await in_user_loop(guards.on_message(given, stage, message, handle.for_user()))


async def store_verdict(handle: Handle, verdict: e.CallApproved | e.CallDenied) -> None:
    if isinstance(verdict, e.CallApproved) and verdict.arguments is not None:
        for call in (await handle.refresh()).pending_approvals:
            edited = ToolCall(call.id, call.name, verdict.arguments)
            if call.id == verdict.call_id and (fault := await handle.check_edit(edited)):
                raise LoopError("invalid_input", f"the edited arguments are not valid. {fault}")
    await handle.append(handle.answerable(partial(intents.judge, verdict=verdict)))


async def store_result(handle: Handle, result: ToolResult) -> None:
    guarded = None
    if "result" in guards.stages_of(given := await handle.guards(result.call_id)):
        result, guarded = await in_user_loop(guards.on_result(given, result, handle.for_user()))
    await handle.append(partial(intents.resolve, resolved=e.CallResolved(result, guarded=guarded)))
