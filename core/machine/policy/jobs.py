"""A summary or a distilling, as children that each read one chunk of the history."""

from turnfold.core.context import compaction, notices, prompts
from turnfold.core.context.digest import Digest
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.exchange import NO_USAGE
from turnfold.core.values.problem import Problem

from ..state import State


def next_for(
    state: State, job: c.Summarize | c.Distill
) -> c.StartChild | c.Remember | c.Record | None:
    """None while the child is at work."""
    is_summary = isinstance(job, c.Summarize)
    name = e.SUMMARY if is_summary else e.DISTILLER
    child = state.children.get(name)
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
        read = Digest(whole.text[chunk.start :], chunk.size, chunk.so_far)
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
