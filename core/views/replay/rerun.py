"""Running a recorded log again, with today's agents in the place of those that made it.

Up to the first divergence, both runs have the same events, and their states differ only in the
config. So there is no second fold: at each moment, swap the config in and ask `decide` again.
What only the agent's own code can answer is handed to the caller, as one of the `rechecks`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from turnfold.core.context.prompts import subagent_prompt, task_of
from turnfold.core.machine import tree
from turnfold.core.machine.decider import decide
from turnfold.core.machine.outcomes import has_been_prepared
from turnfold.core.machine.state import Call, State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.config import Config
from turnfold.core.values.copying import copy_with

from . import comparing, rules
from .comparing import Divergence, Ignored, Today, differing, masked
from .gists import call_of
from .moments import Moment
from .rechecks import Lineage, Prepare, Recheck, Reguard

Finding = Divergence | Recheck | Prepare | Reguard


class Rerun:
    """`find` gives the agent of a lineage, or else the names of those that there are."""

    def __init__(
        self, find: Callable[[Lineage], Today | str], ignored: Ignored, *, run_tools: bool
    ) -> None:
        self._find, self._ignored, self._run_tools = find, ignored, run_tools
        self._started: dict[str, Recheck] = {}  # the calls to run again
        self._configs: dict[tuple[Lineage, int], Config] = {}  # by the recorded one's `id`
        self._compared: set[int] = set()
        self._root = State()  # as the agent's functions last saw it

    def findings(self, moments: Sequence[Moment]) -> Iterator[Finding]:
        """In log order. What follows a divergence means nothing, so stop at the first."""
        for moment in moments:
            if (lineage := _lineage(moment)) is None:
                pass
            elif isinstance(agent := self._find(lineage), str):
                yield Divergence(moment.seq, "the agent", lineage[-1], agent)
            else:
                yield from filter(None, self._at(moment, lineage, agent, moments))
            yield from filter(None, [rules.unexplained(moment)])
            # A tool's values are stored with its result, which the guards have seen by then.
            if not (isinstance(moment.event, e.ValueSet) and moment.event.epoch):
                self._root = moment.root

    def _at(
        self, moment: Moment, lineage: Lineage, agent: Today, moments: Sequence[Moment]
    ) -> Iterator[Finding | None]:
        seq, event, recorded = moment.seq, moment.event, moment.state
        if isinstance(event, e.Configured | e.ChildStarted):
            yield _removed(seq, event.config, agent.config)
        if isinstance(event, e.ChildStarted) and event.guarded in (None, e.Guarded()):
            yield self._task(moment, event, agent)
        for stage, value in rules.unchanged(moment) if agent.config.guards else ():
            if stage in agent.config.guards:
                yield Reguard(seq, lineage, self._root, stage, value)
        yield from self._calls_and_answers(moment, lineage, agent)
        if (basis := moment.basis) and (agent.is_dynamic or has_been_prepared(basis.state)):
            today = _unprepared(self._as_today(basis.state, lineage, agent))
            yield Prepare(basis.seq, lineage, moments[basis.seq - 1].root, today, basis.state)
        if recorded.setup.agent is not None and recorded.config.name == lineage[-1]:
            yield from self._next_step(seq, recorded, lineage, agent)

    def _as_today(self, state: State, lineage: Lineage, agent: Today) -> State:
        if (key := (lineage, id(state.config))) not in self._configs:
            self._configs[key] = comparing.as_run(agent, state.config)
        return comparing.with_config(state, self._configs[key])

    def _calls_and_answers(
        self, moment: Moment, lineage: Lineage, agent: Today
    ) -> Iterator[Finding | None]:
        seq, event, before = moment.seq, moment.event, moment.before
        match event, call_of(moment):
            case e.ToolStarted(), Call(approval=None) as call if (
                self._run_tools and not moment.path
            ):
                # An approval is spent once, and a test is no exception.
                state = self._as_today(moment.state, lineage, agent)
                run = c.RunTools((call.request,))
                self._started[event.call_id] = Recheck(seq, lineage, moment.root, state, run, event)
            case e.ToolFinished(result, "ran"), Call() as call:
                yield _cut(seq, result.content, before.config, agent.config)
                again = self._started.pop(result.call_id, None)
                is_known = not result.content.startswith(results.OUTCOME_UNKNOWN)
                if again and is_known and call.resolution is None:
                    yield again._replace(seq=seq, recorded=event)
            case e.TurnEnded(), _ if not agent.config.validates_output:
                pass
            case _ if command := rules.answered(event, before):
                state = self._as_today(before, lineage, agent)
                recorded = e.AnswerChecked() if isinstance(event, e.TurnEnded) else event
                yield Recheck(seq, lineage, self._root, state, command, recorded)

    def _next_step(
        self, seq: int, recorded: State, lineage: Lineage, agent: Today
    ) -> Iterator[Divergence | None]:
        """Whether today's agent would go on from here as the recorded one did."""
        today, ignored = self._as_today(recorded, lineage, agent), self._ignored
        command, todays = decide(recorded), decide(today)
        if command != todays:
            yield Divergence(seq, "what happens next", *map(rules.decision, (command, todays)))
        if not isinstance(command, c.CallModel):
            return
        configs = recorded.config, today.config
        is_new = id(today.config) not in self._compared
        self._compared.add(id(today.config))
        if is_new:
            types = (masked(comparing.output_type(it), ignored) for it in configs)
            yield differing(seq, "the output type", *types)
        if not (agent.is_dynamic or has_been_prepared(recorded)):
            prompts = (comparing.instructions(it, ignored) for it in (recorded, today))
            yield differing(seq, "the instructions", *prompts)
        if is_new:
            yield differing(seq, "the tools", *(comparing.tools(it, ignored) for it in configs))

    def _task(self, moment: Moment, event: e.ChildStarted, agent: Today) -> Divergence | None:
        """What a subagent is told. The facts that were recalled for it are taken as recorded."""
        parent = tree.at_path(moment.root, moment.path[:-1]) or State()
        call = parent.call(id := e.served_call(event.child) or "")
        task = (call and task_of(call.request)) or ""
        prompt = partial(subagent_prompt, parent.history, task, shown=agent.history, call_id=id)
        head, _, tail = prompt(["\0"]).partition("\0")
        if event.prompt.startswith(head) and event.prompt.endswith(tail):
            return None
        prompts = event.prompt, prompt(())
        return differing(moment.seq, "the task", *(masked(it, self._ignored) for it in prompts))


def _lineage(moment: Moment) -> Lineage | None:
    """None for an agent of ours, such as one that summarises. An empty name means the first."""
    episode = moment.group and moment.group.episode
    if moment.group and not (episode and episode.purpose == "speech"):
        return None
    state, lineage = moment.root, []
    for child in moment.path:
        if (call := state.call(e.served_call(child) or "")) is None:
            return None
        lineage += [_maker(state, call), call.request.name]
        state = state.children[child].state
    match moment.event:
        case e.InputQueued() | e.InputScheduled() | e.MessageAdded() if moment.event.guarded:
            return (state.acting_agent or "",)
        case _:
            return (*lineage, _maker(state, call_of(moment)))


def _maker(state: State, call: Call | None) -> str:
    if call is not None and call.background is not None:
        return call.background.agent
    return state.config.name if state.setup.agent else ""


def _unprepared(state: State) -> State:
    turn = state.turn and copy_with(state.turn, step=copy_with(state.turn.step, is_prepared=False))
    return copy_with(state, turn=turn)


def _removed(seq: int, recorded: Config, today: Config) -> Divergence | None:
    old, new = (
        [f"{stage} guard" for stage in it.guards] + ["validate_output"] * it.validates_output
        for it in (recorded, today)
    )
    kept = [check for check in old if check in new]
    return differing(seq, "the guards", "\n".join(old), "\n".join(kept))


def _cut(seq: int, text: str, recorded: Config, today: Config) -> Divergence | None:
    old, new = recorded.max_result_chars, today.max_result_chars
    cuts = (f"a result is cut to {limit:,} characters" for limit in (old, new))
    return differing(seq, "the history", *cuts) if len(text) > new or len(text) == old else None
