"""`AsyncGroup`: several agents who take turns to add to one transcript."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from attrs import field, frozen
from returns.result import Result

from turnfold.core.machine.groups import intents
from turnfold.core.machine.groups.events import LineAdded
from turnfold.core.machine.groups.plans import Replacements, Templates, plan
from turnfold.core.machine.groups.prompts import summary_instructions
from turnfold.core.machine.groups.state import SUMMARY_SPEAKER, Entry
from turnfold.core.values.jsontext import clean
from turnfold.core.values.problem import Problem
from turnfold.core.views.replies import Reply

from ..conversations.handle import StoreChoice
from ..engine.audience import Audience
from ..engine.oneshot import Approve
from ..engine.world import current_world
from ..errors import LoopError, attempt, loop_error
from ..groups.floor import Floor
from ..groups.getters import GroupFields, show
from ..opening import OpensLog
from ..sync.calls import block, invoke
from .agent import Agent, ModelChoice, check_count, resolve_models
from .checks import check_names

T = TypeVar("T")


@frozen(kw_only=True, eq=False)
class Summarizer:
    """Condense a group's history once it has more than `threshold` words."""

    model: ModelChoice | None = field(default=None, kw_only=False)  # or else the first agent's
    prompt: str | None = None
    threshold: int = 3000
    summary_length: int = 400  # in words

    def __attrs_post_init__(self) -> None:
        check_count("threshold", self.threshold, minimum=0)
        check_count("summary_length", self.summary_length)
        if None in (self.threshold, self.summary_length) or not isinstance(self.prompt, str | None):
            raise TypeError("threshold and summary_length are numbers, and prompt is text")
        if self.model is not None:
            resolve_models(self.model)


class AsyncGroup(GroupFields, OpensLog):
    """Any number of objects, in any processes, may have the same `id` and `store` open at once."""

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
        check_names(id=id)
        self._prompts, self._summarizer = dict(prompts or {}), summarizer
        self._floor = Floor(clean(topic), id or current_world.get().token(), store, approve, deps)

    async def _read_log(self) -> Result[object, LoopError]:
        return await self.refresh()

    async def close(self) -> None:
        """Let go of the store. The group itself stays as it is."""
        self._floor.release()

    async def refresh(self) -> Result[None, LoopError]:
        """Catch up with other writers."""
        return await self._attempt(self._floor.refresh())

    async def add_message(
        self, speaker: str, text: str, *, verbose: bool = False
    ) -> Result[None, LoopError]:
        """Add anybody's line, without waiting for a speech that is under way."""
        if not (isinstance(speaker, str) and isinstance(text, str)):
            raise TypeError("speaker and text must both be text")
        if not speaker.strip():
            raise ValueError("a speaker's name must not be empty")

        async def work() -> None:
            await self._floor.append(lambda _: [LineAdded(speaker, text)])
            if self._is_summary_due and not self._floor.is_waiting_for_caller:
                async with self._floor.taken():
                    await self._tidy(verbose)

        return await self._attempt(work())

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
        cues = plan(list(agent_sequence), templates, replacements, self.agents)

        async def work() -> list[Reply] | Problem:
            if isinstance(cues, Problem):
                return cues
            async with self._floor.taken():
                await self._finish_interrupted(verbose)
                return [await self._hear(self._floor.speak(cue), verbose) for cue in cues]

        return await self._attempt(work())

    async def resume(self, *, verbose: bool = False) -> Result[Reply | None, LoopError]:
        """Go on with the latest speech after a crash or a failure. None if there is no need."""

        async def work() -> Reply | None:
            async with self._floor.taken():
                speech = intents.to_resume(self._state)
                return await self._hear(self._floor.resume(speech), verbose) if speech else None

        return await self._attempt(work())

    async def maybe_summarize_conversation(
        self, *, verbose: bool = False
    ) -> Result[bool, LoopError]:
        """Summarise if there is a summarizer and the history is over its threshold."""

        async def work() -> bool | Problem:
            async with self._floor.taken():
                return self._is_summary_due and await self._summarize(verbose)

        return await self._attempt(work())

    async def summarize_conversation(self, *, verbose: bool = False) -> Result[bool, LoopError]:
        """Summarise now. False if the history is empty."""

        async def work() -> bool | Problem:
            async with self._floor.taken():
                await self._finish_interrupted(verbose)
                return bool(self._state.history) and await self._summarize(verbose)

        return await self._attempt(work())

    async def reset_conversation(self) -> Result[None, LoopError]:
        """Clear the history and the agents' memories. The full history and the totals stay."""

        async def work() -> None:
            async with self._floor.taken():
                await self._floor.append(intents.reset)

        return await self._attempt(work())

    def clone(self) -> "AsyncGroup":
        """An independent group in memory. It does not inherit a speech that is under way."""
        twin = AsyncGroup(
            self.topic,
            prompts=self._prompts,
            summarizer=self._summarizer,
            approve=self._floor.approve,
            deps=self._floor.deps,
        )
        twin._floor.agents.update(self.agents)
        block(twin._floor.inherit(self.events()), shared=False)
        return twin

    async def _attempt(self, work: Awaitable[T | Problem]) -> Result[T, LoopError]:
        return await attempt(self._floor.home.run(work), lambda: self._floor.journal.state.history)

    async def _finish_interrupted(self, verbose: bool) -> None:
        if (speech := self._state.open_speech) is not None:
            await self._hear(self._floor.resume(speech), verbose)

    async def _hear(self, speech: Awaitable[Reply | Problem], verbose: bool) -> Reply:
        reply = await speech
        if isinstance(reply, Problem):
            raise loop_error(reply)
        if verbose and (episode := self._state.episode):
            await invoke(show, str(Entry(episode.speaker, reply.content)))
        await self._tidy(verbose)
        return reply

    @property
    def _is_summary_due(self) -> bool:
        policy = self._summarizer
        return policy is not None and intents.is_summary_due(self._state, policy.threshold)

    async def _tidy(self, verbose: bool) -> None:
        """The automatic summary. The line before it is stored, so a failure is only reported."""
        if self._is_summary_due and isinstance(outcome := await self._summarize(verbose), Problem):
            Audience().on_error(loop_error(outcome), "the group's summary")

    async def _summarize(self, verbose: bool) -> bool | Problem:
        policy, first = self._summarizer or Summarizer(), next(iter(self.agents.values()), None)
        model = policy.model or (first._models if first else None)
        if model is None:
            return Problem("invalid_input", "a summary needs a Summarizer's model, or an agent")
        instructions = summary_instructions(policy.summary_length)
        agent = Agent(model, name=SUMMARY_SPEAKER, instructions=instructions)
        if problem := await self._floor.summarize(agent, policy.prompt):
            return problem
        if verbose:
            await invoke(show, str(self._state.history[0]))
        return True
