"""What an agent's own code says today about a moment of a log, asked by the driver's own means."""

from functools import partial

from attrs import evolve

from turnfold.adapters import guards
from turnfold.adapters.tools.function_tool import FunctionTool
from turnfold.core.machine.decider import Action
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.messages import ToolCall
from turnfold.core.views.replay.comparing import Divergence, Ignored
from turnfold.core.views.replay.rechecks import Prepare, Recheck, Reguard, is_invalid

from ..bridge.calls import in_user_loop
from ..engine.context import Context, Effect
from ..engine.registry import BuiltAgent
from ..engine.running import Running
from ..engine.tool_calls import checked
from .scripted import ScriptedModel


async def ask_again(
    check: Recheck | Prepare | Reguard, agent: BuiltAgent, context: Context, ignored: Ignored
) -> Divergence | None:
    if isinstance(check, Reguard):
        return check.compare(await in_user_loop(_verdict(check, agent, context)))
    if isinstance(check, Prepare):  # if nothing changes, a model is called: one with no replies
        action, silent = Action((), check.state, c.CallModel()), (ScriptedModel(()),)
        return check.compare(await _perform(action, evolve(agent, models=silent), context), ignored)
    action = Action((), check.state, check.command)
    if (call := action.call) is not None:
        if isinstance(check.command, c.RunTools) and call.request.name in agent.subagents:
            return None  # it would call a model
        if is_invalid(check.recorded) and _is_mended(call.request, agent, context):
            return None
    return check.compare(await _perform(action, agent, context), ignored)


async def _perform(action: Action, agent: BuiltAgent, context: Context) -> e.Event:
    running = Running(context)
    with running.watching_log():
        running.start(action, agent)
        await running.next_news(None)
    ((_, outcome),) = running.finished
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[-1]


async def _verdict(check: Reguard, agent: BuiltAgent, context: Context) -> e.Guarded | None:
    value, user = check.value, context.for_user()
    if not isinstance(value, ToolCall):
        if value.tool_result is not None:
            return (await guards.on_result(agent.guards, value.tool_result, user))[1]
        return (await guards.on_history(agent.guards, [value], user))[1]
    if (tool := agent.toolbox.tools.get(value.name)) is None:
        return None
    fixed = partial(checked, _effect(agent, context), tool)
    if not isinstance(call := fixed(value), ToolCall):
        return None
    return (await guards.on_call(agent.guards, call, user, fixed))[1]


def _is_mended(call: ToolCall, agent: BuiltAgent, context: Context) -> bool:
    """Whether arguments that were refused pass today because we mend them, as a list in quotes."""
    tool = agent.toolbox.tools.get(call.name)
    today = tool and checked(_effect(agent, context), tool, call)
    if not isinstance(today, ToolCall):
        return False
    if isinstance(tool, FunctionTool) and not call.arguments.keys() >= set(tool.field_defaults):
        return True  # release 0.1.0 required them
    return any(today.checked_arguments.get(name, ...) != it for name, it in call.arguments.items())


def _effect(agent: BuiltAgent, context: Context) -> Effect:
    return Effect(Action((), State(), c.AwaitTools()), agent, context, lambda action, events: None)
