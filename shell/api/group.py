"""`AsyncGroup`: several agents who take turns to add to one transcript."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any

from attrs import field, frozen
from returns.result import Result

from turnfold.adapters.prices import Prices
from turnfold.core.machine.groups.decider import Plan, is_summary_due
from turnfold.core.machine.groups.events import LineAdded
from turnfold.core.machine.groups.prompts import summary_instructions
from turnfold.core.machine.groups.speakers import Replacements, Templates, plan
from turnfold.core.machine.groups.state import SUMMARY_SPEAKER
from turnfold.core.values.config import Config
from turnfold.core.values.jsontext import clean
from turnfold.core.values.problem import Problem
from turnfold.core.views.replies import Reply

from ..bridge.calls import block
from ..engine.one_turn import Approve
from ..engine.registry import BuiltAgent
from ..errors import LoopError
from .agent import ModelChoice, built, resolve_models
from .checks import check_count
from .group_fields import GroupFields, show
from .group_handle import GroupHandle
from .handle import StoreChoice
from .opening import OpensLog


@frozen(kw_only=True, eq=False)
class Summarizer:
    """Condense a group's history once it has more than `threshold` words."""

    model: ModelChoice | None = field(default=None, kw_only=False)  # or else the first agent's
    prompt: str | None = None
    threshold: int = 3000
    summary_length: int = 400  # in words

    def __attrs_post_init__(self) -> None:
        check_count("threshold", self.threshold, minimum=0, optional=True)
        check_count("summary_length", self.summary_length, optional=True)
        if None in (self.threshold, self.summary_length) or not isinstance(self.prompt, str | None):
            raise TypeError("threshold and summary_length are numbers, and prompt is text")
        if self.model is not None:
            resolve_models(self.model)


class AsyncGroup(GroupFields, OpensLog):
    """Any number of objects, in any processes, may have the same `id` and `store` open at once."""

    _handle: GroupHandle

    def __init__(
        self,
        topic: str,
        *,
        prompts: Mapping[str, str] | None = None,
        summarizer: Summarizer | None = None,
        id: str | None = None,
        store: StoreChoice = None,
        approve: Approve | None = None,
        deps: Any = None,
    ) -> None:
        if not isinstance(topic, str):
            raise TypeError(f"topic must be text, not {type(topic).__name__}")
        if not isinstance(summarizer, Summarizer | None):
            raise TypeError(f"expected a Summarizer, not {type(summarizer).__name__}")
        self._prompts, self._summarizer = dict(prompts or {}), summarizer
        self._handle = GroupHandle(clean(topic), id, store, approve, deps)

    async def add_message(
        self, speaker: str, text: str, *, verbose: bool = False
    ) -> Result[None, LoopError]:
        """Add anybody's line, without waiting for a speech that is under way."""
        if not (isinstance(speaker, str) and isinstance(text, str)):
            raise TypeError("speaker and text must both be text")
        if not speaker.strip():
            raise ValueError("a speaker's name must not be empty")

        async def work() -> None:
            await self._handle.append(lambda _: [LineAdded(speaker, text)])
            threshold = self._summarizer.threshold if self._summarizer else None
            if is_summary_due(self._state, threshold) and not self._handle.is_holding_up:
                await self._carry_out(verbose, summarizes_if_due=True)

        return await self._handle.attempt(work())

    async def converse(
        self,
        agent_id: str,
        prompt_template: str | None = None,
        replacements: Replacements | None = None,
        *,
        verbose: bool = False,
    ) -> Result[Reply, LoopError]:
        """Have one agent speak. Without a template, it gets its entry in `prompts`."""
        replies = await self.run([agent_id], prompt_template, replacements, verbose=verbose)
        return replies.map(lambda each: each[0])

    def __or__(self, agent_id: str) -> Callable[..., Coroutine[Any, Any, Result[Reply, LoopError]]]:
        """`(group | "Solver")(template, replacements)` is `converse`."""
        return partial(self.converse, agent_id)

    async def run(
        self,
        agent_sequence: Sequence[str],
        prompt_template: Templates | None = None,
        replacements: Replacements | Sequence[Replacements] | None = None,
        *,
        verbose: bool = False,
    ) -> Result[list[Reply], LoopError]:
        """Have these agents speak in order. If one fails, the speeches before it are kept."""
        if isinstance(agent_sequence, str):
            raise TypeError("agent_sequence is a list of names, not one name")
        templates = self._prompts if prompt_template is None else prompt_template
        speeches = plan(list(agent_sequence), templates, replacements, self.agents)

        async def work() -> list[Reply] | Problem:
            if isinstance(speeches, Problem):
                return speeches
            done = await self._carry_out(verbose, finishes="interrupted", speeches=tuple(speeches))
            return [
                self._handle.reply_of(each)
                for each in done.spoken[len(done.spoken) - len(speeches) :]
            ]

        return await self._handle.attempt(work())

    async def resume(self, *, verbose: bool = False) -> Result[Reply | None, LoopError]:
        """Go on with the latest speech after a crash or a failure. None if there is no need."""

        async def work() -> Reply | None:
            done = await self._carry_out(verbose, finishes="failed too")
            return self._handle.reply_of(done.spoken[0]) if done.spoken else None

        return await self._handle.attempt(work())

    async def maybe_summarize_conversation(
        self, *, verbose: bool = False
    ) -> Result[bool, LoopError]:
        """Summarise if there is a summarizer and the history is over its threshold."""
        done = await self._handle.attempt(self._carry_out(verbose, summarizes="if due"))
        return done.map(lambda plan: plan.has_summarized)

    async def summarize_conversation(self, *, verbose: bool = False) -> Result[bool, LoopError]:
        """Summarise now. False if the history is empty."""
        work = self._carry_out(verbose, finishes="interrupted", summarizes="now")
        return (await self._handle.attempt(work)).map(lambda plan: plan.has_summarized)

    async def reset_conversation(self) -> Result[None, LoopError]:
        """Clear the history and the agents' memories. The full history and the totals stay."""
        return (await self._handle.attempt(self._carry_out(False, resets=True))).map(lambda _: None)

    def clone(self) -> "AsyncGroup":
        """An independent group in memory. It does not inherit a speech that is under way."""
        twin = AsyncGroup(
            self.topic,
            prompts=self._prompts,
            summarizer=self._summarizer,
            approve=self._handle.approve,
            deps=self._handle.deps,
        )
        twin._handle.agents.update(self.agents)
        block(twin._handle.inherit(self.events()), shared=False)
        return twin

    async def _carry_out(self, verbose: bool, **asked: Any) -> Plan:
        policy, first = self._summarizer or Summarizer(), next(iter(self.agents.values()), None)
        summarizer = None
        if (
            models := resolve_models(policy.model)
            if policy.model
            else first and built(first).models
        ):
            limits = Config(SUMMARY_SPEAKER, summary_instructions(policy.summary_length))
            prices = built(first).prices if first else Prices()
            summarizer = BuiltAgent(limits=limits, models=models, prices=prices)
        plan = Plan(
            speakers=frozenset(self.agents),
            threshold=policy.threshold if self._summarizer else None,
            template=policy.prompt,
            can_summarize=summarizer is not None,
            **asked,
        )
        return await self._handle.carry_out(plan, summarizer, show if verbose else None)
