"""Summaries and distilled facts: questions put to a model outside the conversation."""

from turnfold.adapters.stores import StoreError
from turnfold.adapters.stores.memory import memory_of
from turnfold.core.context import compaction
from turnfold.core.context import prompts as briefs
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.exchange import NO_USAGE, Usage
from turnfold.core.values.messages import said
from turnfold.core.values.problem import Problem

from ..api.agent import Agent, ModelChoice
from .oneshot import run_turn
from .setting import Setting


async def perform(setting: Setting, command: c.Summarize | c.Distill, state: State) -> e.Event:
    policy, agent = setting.roster.compaction, setting.agent(state)
    models = policy.model if policy and policy.model else agent._models
    if isinstance(command, c.Distill):
        return await _distill(setting, models, state, command)
    summarizer = Agent(models, instructions=compaction.INSTRUCTIONS, max_retries=agent.max_retries)
    return await _summarize(summarizer, state, command.upto)


async def _ask(agent: Agent, prompt: str) -> tuple[str | Problem, Usage]:
    state, outcome = await run_turn(agent, [said("user", prompt)])
    return outcome if isinstance(outcome, Problem) else outcome.content, state.tally.usage


async def _summarize(summarizer: Agent, state: State, upto: int) -> e.Event:
    work: compaction.Digest | str | Problem = compaction.digest(state, upto)
    total = NO_USAGE
    while isinstance(work, compaction.Digest):
        answer, usage = await _ask(summarizer, compaction.summary_prompt(work.summary, work.chunk))
        work, total = work.after(answer), total + usage
    if isinstance(work, Problem):
        return e.SummaryFailed(work, total)
    return e.Summarized(work, upto, total)


async def _distill(setting: Setting, models: ModelChoice, state: State, span: c.Distill) -> e.Event:
    journal = setting.journal
    if (memory := memory_of(journal.store)) is None:
        return e.Distilled(span.upto, problem=Problem("store_error", "the store has no memory"))
    distiller = Agent(models, instructions=briefs.DISTILL_INSTRUCTIONS)
    total = NO_USAGE
    for chunk in briefs.to_distill(state, span.start, span.upto):
        answer, usage = await _ask(distiller, chunk)
        total += usage
        if isinstance(answer, Problem):
            return e.Distilled(span.upto, total, answer)
        try:
            facts = briefs.read_facts(answer)
            await memory.remember(facts, conversation_id=journal.id, user_id=state.user_id)
        except StoreError as error:
            return e.Distilled(span.upto, total, Problem(error.kind, str(error)))
    return e.Distilled(span.upto, total)
