"""What the children come to: subagents, summaries and distilling."""

from ...context import compaction, notices, prompts
from ...context.prompts import Digest
from ...values import commands as c
from ...values import events as e
from ...values import results
from ...values.exchange import NO_USAGE
from ...values.frozen import copy_with
from ...values.messages import ToolCall, ToolResult
from ...values.problem import Problem
from ...values.programs import Run, account_of, surprises_in
from .. import tree
from ..state import Call, State, Turn
from .repeats import close_calls, cut_short, is_provider_down, unknown


def outcome(state: State, call: Call) -> list[e.Event]:
    """Nothing while its child is still at work."""
    child = call.child
    assert child is not None
    if (ended := child.state.last_turn) is not None:
        if ended.problem and state.config.program == "workflow" and is_provider_down(child.state):
            return _halt(state, call, ended.problem)
        if ended.run is not None and child.state.config.program == "script":
            finished = e.ToolFinished(_result_of_script(call.request, ended, ended.run))
        else:
            finished = result_of(call.request, ended, for_model=state.config.program is None)
        result = results.capped(finished.result, call.request, state.config.max_result_chars)
        return [copy_with(finished, result=result, usage=child.bill.usage)]
    if is_removed(state, call):
        gone = Problem("cancelled", "the agent no longer has this subagent")
        return close_calls(state, [call], gone)
    return []


def after_halt(state: State, call: Call, problem: Problem, *, is_stalled: bool) -> list[e.Event]:
    """The program that serves this call has failed.

    A model is told so, once nothing is running there. But this turn halts too if it is a
    workflow's, or if a deploy is to blame, as only a person can mend that.
    """
    assert call.child is not None
    is_mendable = call.child.state.config.program == "workflow" and call.background is None
    if is_mendable and (state.config.program == "workflow" or problem.kind == "diverged"):
        return _halt(state, call, problem)
    name = e.child_of(call.request.id)
    return tree.nest((name,), cut_short(call.child.state, problem)) if is_stalled else []


def _halt(state: State, call: Call, problem: Problem) -> list[e.Event]:
    is_needless = call.is_unasked or state.turn is None or state.turn.is_winding_down
    return [] if is_needless else [e.ProgramFailed(problem)]


def is_removed(state: State, call: Call) -> bool:
    """Whether the agent no longer has the subagent that serves this call."""
    tool = state.tool_of(call)
    return tool is None or tool.subagent is None


def result_of(call: ToolCall, turn: Turn, *, for_model: bool = True) -> e.ToolFinished:
    name = turn.ending.agent if turn.ending else call.name
    problem, answer = turn.problem, turn.step.value or turn.answer_text
    if problem is None and (answer.strip() or turn.run):
        note = _note_on_uncertain(turn) if for_model else ""
        is_json = turn.run.returned_json if turn.run else turn.step.value is not None
        return e.ToolFinished(ToolResult(call.id, answer + note, is_json=is_json and not note))
    problem = problem or Problem("invalid_response", "its answer was empty")
    if turn.made:  # asking it again could repeat what it has already done
        return unknown(call, f"{name} failed part of the way ({problem})")
    return e.ToolFinished(results.error(call, f"{name} failed ({problem})"))


def _result_of_script(call: ToolCall, turn: Turn, run: Run) -> ToolResult:
    """One that failed may be mended and run again, as its calls have left credits."""
    if turn.problem is not None:
        text = f"The script failed.\n{turn.problem.message}\n\n{account_of(run)}"
        return results.error(call, text + _note_on_uncertain(turn))
    return ToolResult(call.id, turn.answer_text + surprises_in(run) + _note_on_uncertain(turn))


def _note_on_uncertain(turn: Turn) -> str:
    lost = map(results.written, turn.uncertain)
    note = "\n\nNote: these calls have their outcome unknown, and may have taken effect: "
    return note + ", ".join(lost) if turn.uncertain else ""


# A summary or a distilling, as children that each read one chunk of the history.


def next_for(
    state: State, job: c.Summarize | c.Distill
) -> c.StartChild | c.Remember | c.Record | None:
    """None while the child is at work."""
    is_summary = isinstance(job, c.Summarize)
    name = e.SUMMARY if is_summary else e.DISTILLER
    child = state.child(name)
    chunk = child.chunk if child and child.chunk and child.chunk.upto == job.upto else None
    ended = child.state.last_turn if child and chunk else None
    if chunk is not None and ended is None:
        return None

    whole = _whole(state, job)
    work: Digest | str | Problem = whole if whole.text or is_summary else ""
    if chunk is not None and ended is not None:
        # A summary takes in the one before it. Facts add up.
        answer = (
            ended.answer_text if is_summary else f"{chunk.so_far or 'none'}\n{ended.answer_text}"
        )
        read = Digest(whole.text[chunk.start :], chunk.size, chunk.so_far, whole.safe_size)
        work = read.after(ended.problem or answer)
    if isinstance(work, Digest):
        prompt = prompts.summary_prompt(work.summary, work.chunk) if is_summary else work.chunk
        start = len(whole.text) - len(work.text)
        return c.StartChild(name, prompt, e.Chunk(job.upto, start, work.size, work.summary))

    usage = child.bill.usage if child else NO_USAGE
    if isinstance(work, Problem):
        failed = e.SummaryFailed(work, usage) if is_summary else e.Distilled(job.upto, usage, work)
        return c.Record((failed,))
    if is_summary:  # it is sent as a user's message, and a user has had a say in it
        return c.Record((e.Summarized(notices.defused(work), job.upto, usage),))
    return c.Remember(work, e.Distilled(job.upto, usage))


def _whole(state: State, job: c.Summarize | c.Distill) -> Digest:
    if isinstance(job, c.Summarize):
        return compaction.to_summarize(state, job.upto)
    return prompts.to_distill(state.history.between(job.start, job.upto))
