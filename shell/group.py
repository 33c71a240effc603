"""`AsyncGroup`: several agents who take turns to add to one transcript."""

import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from attrs import field, frozen
from returns.result import Result

from turnfold.adapters.guards import Guard, on_message
from turnfold.adapters.prices import Prices
from turnfold.adapters.tools import RunContext
from turnfold.core.context.compaction import ON_OVERFLOW
from turnfold.core.groups import GroupState, decider
from turnfold.core.groups.decider import (
    Plan,
    Replacements,
    Templates,
    begin,
    cancel,
    introduce,
    is_summary_due,
    plan,
    summary_instructions,
)
from turnfold.core.groups.events import LineAdded
from turnfold.core.groups.reducer import SUMMARY_SPEAKER, Entry, Episode
from turnfold.core.kinds import GROUP
from turnfold.core.machine.intents import refusal
from turnfold.core.values.commands import Record
from turnfold.core.values.config import Config
from turnfold.core.values.events import Event
from turnfold.core.values.jsontext import clean
from turnfold.core.values.messages import said
from turnfold.core.values.problem import Problem
from turnfold.core.views.replies import Reply, reply_of_turn

from .agent import Agent, ModelChoice, built, resolve_models
from .answerers import typed
from .bridge import Mutex, block, in_user_loop, invoke
from .checks import check_count
from .engine.log import Draft
from .engine.observer import Observer, awaited_by
from .engine.one_turn import ONE_TURN, Approve, finish_turn
from .engine.registry import BuiltAgent, Registry
from .engine.runtime import Runtime
from .errors import LoopError, attempt, loop_error
from .session import OnSession, Session, StoreChoice
from .terminal_text import safe

T = TypeVar("T")


class _Unguarded(NamedTuple):
    """A speaker's one message, with the transcript in it, is input like any other."""

    prompt: str
    guards: Sequence[Guard]


class _Passed(NamedTuple):
    asked: _Unguarded
    prompt: str  # as the guards left it


class Moderator:
    """Carries out what the core decides. Anyone may add a line; all else needs the log's lock."""

    def __init__(
        self,
        session: Session[GroupState],
        topic: str,
        prompts: Mapping[str, str],
        approve: Approve | None,
        deps: Any,
    ) -> None:
        self.session, self.log = session, session.log
        self.topic, self.prompts, self.approve, self.deps = topic, dict(prompts), approve, deps
        self.agents: dict[str, Agent] = {}
        self._queue = Mutex()  # so that this object's callers go in order

    async def append(self, intent: Callable[[GroupState], Sequence[Event]]) -> None:
        await self.session.append(lambda state: [*introduce(state, self.topic), *intent(state)])

    async def inherit(self, events: Sequence[Event]) -> None:
        """Begin with a copy of another group's log, less whatever that group may still act on."""
        if events:
            await self.log.store.append(self.log.id, events)
        await self.append(cancel)

    async def carry_out(
        self, plan: Plan, summarizer: BuiltAgent | None, show: Callable[[str], None] | None
    ) -> Plan:
        """The plan as it has ended. Raises `LoopError` if it fails."""
        if self.session.is_awaiting_caller:
            raise RuntimeError(
                "this call waits for the group, and the group is waiting for this tool or "
                "callback; use add_message() to add a line"
            )
        self.session.refuse_if_closed()
        async with self._queue, self.log.locked():
            with awaited_by(self.log.name):
                passed: _Passed | None = None
                while True:
                    command, plan = await self._decide(plan, summarizer, passed)
                    match command:
                        case _Unguarded():
                            passed = await self._guard(command)
                        case decider.Play(episode):
                            registry = self._registry(episode.speaker, episode.purpose, summarizer)
                            runtime = Runtime(
                                self.log, registry, Observer(), self.deps, episode.seq
                            )
                            await finish_turn(runtime, self.approve)
                        case decider.Show(Problem() as problem):
                            Observer().on_error(loop_error(problem), "the group's summary")
                        case decider.Show(Entry() as line) if show is not None:
                            await invoke(show, str(line))
                        case decider.Finish(None):
                            return plan
                        case decider.Finish(Problem() as problem):
                            raise loop_error(problem)

    async def _decide(
        self, plan: Plan, summarizer: BuiltAgent | None, passed: _Passed | None
    ) -> tuple[decider.Command | _Unguarded, Plan]:
        """The next command, with any events that it comes to already stored."""

        def write(draft: Draft[GroupState]) -> tuple[decider.Command | _Unguarded, Plan]:
            draft.add(introduce(draft.state, self.topic) if plan.writes else ())
            command, following = decider.decide(draft.state, plan)
            if isinstance(command, Record):
                draft.add(command.events)
            elif isinstance(command, decider.Begin):
                registry = self._registry(command.speaker, command.purpose, summarizer)
                agent, prompt = next(registry.agents()), command.prompt
                if "input" in agent.config.guards:
                    # A line that came meanwhile is in the prompt, which is then guarded again.
                    if passed is None or passed.asked != _Unguarded(prompt, agent.guards):
                        return _Unguarded(prompt, agent.guards), plan
                    prompt = passed.prompt
                draft.add(begin(draft.state, agent.config, prompt, command.purpose))
            return command, following

        return await self.log.commit(write, fresh=True)

    async def _guard(self, asked: _Unguarded) -> _Passed:
        context = RunContext(conversation_id=self.log.id, deps=self.deps)
        work = on_message(asked.guards, "input", said("user", asked.prompt), context)
        message, guarded = await in_user_loop(work)
        if problem := refusal(guarded):
            raise loop_error(problem)
        return _Passed(asked, message.text)

    def reply_of(self, speech: Episode) -> Reply:
        outcome = reply_of_turn(speech.state, 1)
        registry = self._registry(speech.speaker, "speech", None)
        reply = typed(registry, outcome) if isinstance(outcome, Reply) else outcome
        if not isinstance(reply, Reply):
            raise loop_error(reply or Problem("lock_lost", "the speech has not ended"))
        return reply

    def _registry(self, speaker: str, purpose: str, summarizer: BuiltAgent | None) -> Registry:
        if purpose == "summary" and summarizer is not None:
            return Registry(summarizer, ONE_TURN)
        return Registry(built(self.agents[speaker]), ONE_TURN._replace(compaction=ON_OVERFLOW))


class GroupFields:
    """What both group classes share. It shows the log as this object last saw it."""

    _moderator: Moderator

    @property
    def topic(self) -> str:
        return self._moderator.topic

    @property
    def prompts(self) -> Mapping[str, str]:
        return MappingProxyType(self._moderator.prompts)

    @property
    def agents(self) -> Mapping[str, Agent]:
        return MappingProxyType(self._moderator.agents)

    @property
    def conversation_history(self) -> list[Entry]:
        """The lines since the last reset, with a summary in place of those that it covers."""
        return list(self._state.history)

    @property
    def conversation_history_full(self) -> list[Entry]:
        """Every line ever said."""
        return list(self._state.full_history)

    @property
    def shared_memory(self) -> list[Entry]:
        """What every speaker is given. It is the history itself, so no line is seen twice."""
        return self.conversation_history

    @property
    def last_response(self) -> str | None:
        return self._state.last_response

    @property
    def total_tokens_sent(self) -> int:
        return self._state.usage.input_tokens

    @property
    def total_tokens_received(self) -> int:
        return self._state.usage.output_tokens

    def agent_memory(self, name: str) -> list[Entry]:
        """All that an agent keeps of its own between speeches: its latest line."""
        line = self._state.memories.get(name)
        return [] if line is None else [line]

    def events(self) -> list[Event]:
        return self._moderator.session.whole()[1]

    def add_agent(self, agent: Agent) -> None:
        """Agents are not stored, so add them again after a restart."""
        Registry(built(agent))  # raises now if it is no agent, or its transfers lead nowhere
        if self._moderator.agents.setdefault(agent.name, agent) is not agent:
            raise ValueError(f"the group has another agent named {agent.name!r}")

    def print_history(self) -> None:
        for entry in self._state.history:
            show(str(entry))

    @property
    def _state(self) -> GroupState:
        return self._moderator.session.state


def show(text: str) -> None:
    """Print text as text, whatever it holds and whatever the terminal can encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(safe(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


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


class AsyncGroup(GroupFields, OnSession[GroupState]):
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
        self._session, self._summarizer = Session(GROUP, id, store), summarizer
        self._moderator = Moderator(self._session, clean(topic), prompts or {}, approve, deps)

    async def add_message(
        self, speaker: str, text: str, *, verbose: bool = False
    ) -> Result[None, LoopError]:
        """Add anybody's line, without waiting for a speech that is under way."""
        if not (isinstance(speaker, str) and isinstance(text, str)):
            raise TypeError("speaker and text must both be text")
        if not speaker.strip():
            raise ValueError("a speaker's name must not be empty")

        async def work() -> None:
            await self._moderator.append(lambda _: [LineAdded(speaker, text)])
            threshold = self._summarizer.threshold if self._summarizer else None
            if is_summary_due(self._state, threshold) and not self._session.is_awaiting_caller:
                await self._carry_out(verbose, summarizes_if_due=True)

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
        templates = self._moderator.prompts if prompt_template is None else prompt_template
        speeches = plan(list(agent_sequence), templates, replacements, self.agents)

        async def work() -> list[Reply] | Problem:
            if isinstance(speeches, Problem):
                return speeches
            done = await self._carry_out(verbose, finishes="interrupted", speeches=tuple(speeches))
            return [
                self._moderator.reply_of(each)
                for each in done.spoken[len(done.spoken) - len(speeches) :]
            ]

        return await self._attempt(work())

    async def resume(self, *, verbose: bool = False) -> Result[Reply | None, LoopError]:
        """Go on with the latest speech after a crash or a failure. None if there is no need."""

        async def work() -> Reply | None:
            done = await self._carry_out(verbose, finishes="failed too")
            return self._moderator.reply_of(done.spoken[0]) if done.spoken else None

        return await self._attempt(work())

    async def maybe_summarize_conversation(
        self, *, verbose: bool = False
    ) -> Result[bool, LoopError]:
        """Summarise if there is a summarizer and the history is over its threshold."""
        done = await self._attempt(self._carry_out(verbose, summarizes="if due"))
        return done.map(lambda plan: plan.has_summarized)

    async def summarize_conversation(self, *, verbose: bool = False) -> Result[bool, LoopError]:
        """Summarise now. False if the history is empty."""
        work = self._carry_out(verbose, finishes="interrupted", summarizes="now")
        return (await self._attempt(work)).map(lambda plan: plan.has_summarized)

    async def reset_conversation(self) -> Result[None, LoopError]:
        """Clear the history and the agents' memories. The full history and the totals stay."""
        return (await self._attempt(self._carry_out(False, resets=True))).map(lambda _: None)

    def clone(self) -> "AsyncGroup":
        """An independent group in memory. It does not inherit a speech that is under way."""
        twin = AsyncGroup(
            self.topic,
            prompts=self._moderator.prompts,
            summarizer=self._summarizer,
            approve=self._moderator.approve,
            deps=self._moderator.deps,
        )
        twin._moderator.agents.update(self.agents)
        block(twin._moderator.inherit(self.events()), shared=False)
        return twin

    async def _attempt(self, work: Coroutine[Any, Any, T | Problem]) -> Result[T, LoopError]:
        session = self._session
        return await attempt(session.affinity.run(work), lambda: session.log.state.history)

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
        return await self._moderator.carry_out(plan, summarizer, show if verbose else None)
