"""Running today's programs against a recorded log, for `assert_replays`."""

from turnfold.adapters.threads import user_threads
from turnfold.core.values import events as e
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.messages import ToolCall
from turnfold.core.views.replay.comparing import Divergence, Ignored, differing, masked
from turnfold.core.views.replay.moments import Moment

from ..engine.context import Runtime
from ..engine.execution import Answer, Execution, Failed, Step
from ..engine.registry import BuiltAgent


async def step_again(
    moment: Moment, agent: BuiltAgent, runtime: Runtime, ignored: Ignored
) -> Divergence | None:
    """Whether the program makes of the same outcomes what this event records."""
    event, turn = moment.event, moment.before.turn
    assert isinstance(event, e.ModelReplied | e.ProgramFailed) and turn and turn.run
    if agent.program is None:
        return Divergence(moment.seq, "the agent", "a program", "a model")
    run = turn.run
    if event.seen != len(run.outcomes):  # the others came while it was at work
        run = copy_with(run, outcomes=run.outcomes[: event.seen])
    execution = runtime.executions.take(moment.path, run) or Execution(
        agent.program, run, runtime.for_user(), hides_errors=agent.hides_errors
    )
    step = await user_threads.run(execution.step, run, agent.tools, moment.root.setup.values)
    if isinstance(event, e.ProgramFailed):
        runtime.executions.close(execution)
        recorded = Step(end=Failed(event.problem))
        if isinstance(step.end, Failed) and step.end.problem.kind == event.problem.kind:
            return None
    else:
        runtime.executions.keep(moment.path, execution, moment.root)
        calls = event.message.tool_calls
        recorded = Step(calls) if calls else Step(end=Answer(event.message.text))
        is_changed = event.guarded is not None and event.guarded.action != "passed"
        if is_changed and isinstance(step.end, Answer):  # its own words are not in the log
            return None
    return differing(
        moment.seq, "the program", *(masked(_told(it), ignored) for it in (recorded, step))
    )


def _told(step: Step) -> str:
    match step.end:
        case Failed(problem):
            return f"fail: {problem}"
        case Answer(text):
            return f"return {text}"
        case _:
            return "\n".join(map(_call, step.calls)) or "wait"


def _call(call: ToolCall) -> str:
    return f"call {call.name}({call.arguments_json})"
