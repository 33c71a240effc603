"""Running a recorded log again, with today's agents in the place of those that made it.

Up to the first divergence, both runs have the same events, and their states differ only in the
config. So there is no second fold: at each moment, swap the config in and ask `decide` again.
What only the agent's own code can answer is handed to the caller, as a `Finding`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ...context.prompts import subagent_prompt, task_of
from ...context.request import window_start
from ...log.codec import to_data
from ...machine import tree
from ...machine.decider import decide, next_in_background, next_in_turn
from ...machine.outcomes import has_been_prepared
from ...machine.policy.repeats import uncertain_in
from ...machine.state import Call, State
from ...values import commands as c
from ...values import events as e
from ...values import results
from ...values.config import Config, GuardStage
from ...values.frozen import copy_with
from ...values.messages import Message, ToolCall, from_tool, said
from ..said import taken_inputs
from . import comparing
from .comparing import (
    Divergence,
    Ignored,
    Lineage,
    Prepare,
    Recheck,
    Reguard,
    Today,
    differing,
    masked,
)
from .moments import Moment
from .narration import call_of, meaning


class Restep(NamedTuple):
    """A program's step, which today's program is to take again."""

    seq: int
    lineage: Lineage
    root: State
    moment: Moment


_RunKey = tuple[tree.Path, int]  # whose it is, and the number of its turn
Finding = Divergence | Recheck | Prepare | Reguard | Restep


class Rerun:
    """`find` gives the agent of a lineage, or else the names of those that there are."""

    def __init__(
        self, find: Callable[[Lineage], Today | str], ignored: Ignored, *, run_tools: bool
    ) -> None:
        self._find, self._ignored, self._run_tools = find, ignored, run_tools
        self._started: dict[str, Recheck] = {}  # the calls to run again
        self._configs: dict[tuple[Lineage, int], Config] = {}  # by the recorded one's `id`
        self._compared: set[int] = set()
        self._has_stepped = False
        self._last_steps: dict[_RunKey | None, int] = {}  # the `seq` of each run's
        self._root = State()  # as the agent's functions last saw it

    @property
    def has_compared_a_request(self) -> bool:
        """Without one, or a program's step, a log says nothing of today's agent."""
        return bool(self._compared) or self._has_stepped

    def findings(self, moments: Sequence[Moment]) -> Iterator[Finding]:
        """In log order. What follows a divergence means nothing, so stop at the first."""
        self._last_steps = {_run_stepped(it): it.seq for it in moments}
        for moment in moments:
            if (lineage := lineage_of(moment)) is None:
                pass
            elif isinstance(agent := self._find(lineage), str):
                yield Divergence(moment.seq, "the agent", lineage[-1], agent)
            else:
                yield from filter(None, self._at(moment, lineage, agent, moments))
            yield from filter(None, [unexplained(moment)])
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
        for stage, value in unchanged(moment) if agent.config.guards else ():
            if stage in agent.config.guards:
                yield Reguard(seq, lineage, self._root, stage, value)
        yield from self._calls_and_answers(moment, lineage, agent)
        is_step = isinstance(event, e.ModelReplied | e.ProgramFailed) and event.seen is not None
        if is_step and (run := _run_stepped(moment)):
            self._has_stepped = True
            # A run that went on from a failure may have had its code mended.
            if not (isinstance(event, e.ProgramFailed) and seq < self._last_steps[run]):
                yield Restep(seq, lineage, self._root, moment)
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
            case _ if command := answered(event, before):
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
            yield Divergence(seq, "what happens next", *map(decision, (command, todays)))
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
        if parent.config.program or event.config.program:  # then it is told its task alone
            return None
        call = parent.call(id := e.served_call(event.child) or "")
        task = (call and task_of(call.request)) or ""
        prompt = partial(subagent_prompt, parent.history, task, shown=agent.history, call_id=id)
        head, _, tail = prompt(["\0"]).partition("\0")
        if event.prompt.startswith(head) and event.prompt.endswith(tail):
            return None
        prompts = event.prompt, prompt(())
        return differing(moment.seq, "the task", *(masked(it, self._ignored) for it in prompts))


def _run_stepped(moment: Moment) -> _RunKey | None:
    """The run whose program gave this event, if one did."""
    turn = moment.before.turn
    is_step = isinstance(moment.event, e.ModelReplied | e.ProgramRan | e.ProgramFailed)
    return (moment.path, turn.number) if is_step and turn and turn.run else None


def lineage_of(moment: Moment) -> Lineage | None:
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


# A recorded log beside the rules: which effects they call for, and which events answer them.


_PASSED = e.Guarded()
_STAGES: dict[str, GuardStage] = {"user": "input", "tool_result": "result"}


def unexplained(moment: Moment) -> Divergence | None:
    """An effect that the recorded agent does not allow, as in a log that was edited."""
    seq, event, before = moment.seq, moment.event, moment.before
    if isinstance(event, e.ToolStarted):
        # What is done about uncertain calls, and when one is screened again, is ours to say.
        command, is_in_doubt = _next_for(before, event.call_id), bool(uncertain_in(moment.root))
        asked = before.call(command.call.id) if isinstance(command, c.ScreenCall) else None
        is_ours = isinstance(command, c.Record | c.ScreenCall) if is_in_doubt else False
        # Several calls start at once, and the first start may bring a later call into view.
        if isinstance(command, c.Record | c.ScreenCall) and (own := before.call(event.call_id)):
            is_ours = is_ours or _starts(next_in_background(before, own), event.call_id)
        if not (
            _starts(command, event.call_id) or is_ours or (asked and asked.status == "cleared")
        ):
            return Divergence(seq, "what happens next", f"run {event.call_id}", decision(command))
    elif moment.basis is not None:
        state = moment.basis.state
        if not (isinstance(command := decide(state), c.CallModel) or _is_ours_to_decide(command)):
            return Divergence(seq, "what happens next", "call the model", decision(command))
        if isinstance(event, e.ModelReplied):
            windows = (f"sent from message {at + 1}" for at in (event.window, window_start(state)))
            return differing(seq, "the history", *windows)
    return None


def _is_ours_to_decide(command: c.Command) -> bool:
    """When to make room or to nudge the model is ours to say, and may change."""
    events = command.events if isinstance(command, c.Record) else ()
    is_ours = any(isinstance(it, e.Nudged | e.ResultsShortened | e.LeftOut) for it in events)
    return is_ours or isinstance(command, c.Summarize | c.GuardAdded)


def _next_for(state: State, call_id: str) -> c.Command:
    call = state.call(call_id)
    if call and (tool := state.tool_of(call)) and tool.subagent:
        # Others may have written to the log while its task was being prepared.
        return next_in_background(copy_with(state, paused=False), call)
    return next_in_background(state, call) if call and call.background else next_in_turn(state)


def _starts(command: c.Command, call_id: str) -> bool:
    match command:
        case c.RunTools(calls):
            return any(each.id == call_id for each in calls)
        case c.Delegate(due):
            return due.id == call_id
        case c.Record(events):  # a program's wait
            return events[0] == e.ToolStarted(call_id)
        case _:
            return False


def decision(command: c.Command) -> str:
    events = command.events if isinstance(command, c.Record) else ()
    return "\n".join([meaning(command), *(f"  {to_data(event)}" for event in events)])


def answered(event: e.Event, before: State) -> c.ScreenCall | c.CheckAnswer | None:
    """The question for the agent's own code that this event answers, if any."""
    match event:
        case e.AnswerChecked() | e.TurnEnded(problem=None) if turn := before.turn:
            is_unasked = isinstance(event, e.TurnEnded) and turn.step.checked
            return None if is_unasked else c.CheckAnswer(turn.answer_text)
        case e.CallScreened() if call := before.call(event.call_id):
            return c.ScreenCall(call.request)
        case e.ToolFinished(result, "not_run", credit=None) if call := before.call(result.call_id):
            # A pause that came meanwhile did not stop the screening.
            due = _next_for(copy_with(before, paused=False), result.call_id)
            is_due = due == (command := c.ScreenCall(call.request))
            is_blocked = result.content.startswith(results.blocked(call.request, "").content)
            # A cancel, a deadline or a rule of ours answered in the screening's place.
            is_closed = result.content.startswith("This call was not run") and not is_blocked
            return command if is_due and not is_closed else None
        case _:
            return None


def unchanged(moment: Moment) -> Iterator[tuple[GuardStage, Message | ToolCall]]:
    """What a guard passed, or would have been asked about. What one stopped is not in the log."""
    event, before = moment.event, moment.before
    messages: list[Message] = []
    match event:
        case e.InputQueued(timer=0) | e.InputScheduled() if event.guarded == _PASSED:
            messages = [event.message]
        case e.InputGuarded() if event.guarded == _PASSED:
            messages = [it.message for it in before.inbox if it.seq == event.queued]
        case e.TurnStarted() | e.Steered():
            taken = taken_inputs(before, moment.state)
            messages = [it.message for it in taken if it.guarded is None and it.call_id is None]
        case e.MessageAdded() | e.ModelReplied() if event.guarded in (None, _PASSED):
            messages = [event.message]
        case e.Imported() if event.guarded in (None, _PASSED) and moment.group is None:
            messages = [it for it in event.messages if it.role not in ("system", "transfer")]
        case e.ChildStarted() if event.guarded in (None, _PASSED):
            messages = [said("user", event.prompt)]
        case e.ToolFinished(result, "ran") if event.guarded in (None, _PASSED):
            is_whole = len(result.content) < before.config.max_result_chars
            messages = [from_tool(result)] if is_whole else []
        case e.ToolStarted() if (call := before.call(event.call_id)) and call.status == "new":
            yield "call", call.request
    yield from ((_STAGES.get(it.role, "output"), it) for it in messages)
