"""What evals read from a log: its models' decisions, and whose fault it is if a turn failed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from attrs import evolve

from ..machine import reducer, tree
from ..machine.policy import answers
from ..machine.policy.repeats import is_same
from ..machine.state import State, Step
from ..values import events as e
from ..values.commands import CallModel
from ..values.config import Config, ToolSpec
from ..values.frozen import copy_with
from ..values.messages import Message, ToolCall, is_from_model
from ..values.problem import Problem
from ..views.replay.comparing import Lineage
from ..views.replay.moments import Moment
from ..views.replay.narration import call_of
from ..views.replay.rerun import lineage_of


class Decision(NamedTuple):
    """One reply of a model, as people have corrected it."""

    seq: int
    lineage: Lineage
    root: State
    state: State  # that the reply was asked for in
    recorded: Message  # with the arguments that a person edited
    denied: frozenset[str] = frozenset()  # the ids of its calls that were refused approval

    def under(self, config: Config) -> State:
        """The state in which an agent with this config is about to be asked, for the first time."""
        turn = self.state.turn and copy_with(self.state.turn, step=Step())
        setup = copy_with(self.state.setup, agent=config.name)
        return _after(copy_with(self.state, turn=turn, setup=setup), e.Configured(config))

    def on_history(self, messages: Sequence[Message]) -> "Decision":
        """With these in place of all that its request held."""
        setup = self.state.setup
        history = e.Imported(tuple(messages), setup.imported_system, setup.values.text)
        return self._replace(state=_turn_on(history))

    def agrees_with(self, now: Message, config: Config) -> bool:
        made, calls = now.tool_calls, self.recorded.tool_calls
        wanted = [call for call in calls if call.id not in self.denied]
        if calls and not wanted:
            return not any(_are_same(one, other, config) for one in made for other in calls)
        return are_same_calls(made, wanted, config)


def decisions(moments: Sequence[Moment]) -> Iterator[Decision]:
    """Those of subagents and of imported messages too, but not the loop's own summaries."""
    verdicts = _verdicts(moments)
    for moment in moments:
        if (lineage := lineage_of(moment)) is None:
            continue
        match event := moment.event:
            case e.ModelReplied(message) if moment.basis and not _is_blocked(event):
                root, state = moments[moment.basis.seq - 1].root, moment.basis.state
                decision = Decision(moment.seq, lineage, root, state, message)
                yield _corrected(decision, verdicts.get(moment.seq, {}))
            case e.Imported():
                for state, message in _imported_replies(event):
                    yield Decision(moment.seq, lineage, moment.root, state, message)


def after_failure(state: State, failed: e.ModelFailed) -> tuple[State, CallModel] | None:
    """The next attempt, by a conversation's rules. But a recorded history is never compacted."""
    state = _after(state, failed)
    if (without := answers.try_without(state, failed.fault)) is not None:
        return _after(state, *without.events), CallModel(failed.model)
    assert state.turn is not None
    attempt = answers.next_attempt(state.config, state.turn.step, failed.fault)
    return None if attempt is None else (state, attempt)


def outside_fault(events: Iterable[e.Event]) -> Problem | None:
    """The first that ended a turn, at any depth, and that the agent could not have helped."""
    faults: set[Problem] = set()
    for _, event in map(tree.unnest, events):
        if isinstance(event, e.ModelFailed) and event.fault.nature not in ("overflow", "mistake"):
            faults.add(event.fault.problem)
        elif isinstance(event, e.TurnEnded) and event.problem in faults:
            return event.problem
    return None


def are_same_calls(calls: Sequence[ToolCall], others: Sequence[ToolCall], config: Config) -> bool:
    """In any order. Two replies that are only text make the same calls: none."""
    left = list(others)
    for call in calls:
        if (match := next((it for it in left if _are_same(call, it, config)), None)) is None:
            return False
        left.remove(match)
    return not left


def _are_same(call: ToolCall, other: ToolCall, config: Config) -> bool:
    if call.name != other.name or bool(call.arguments_error) != bool(other.arguments_error):
        return False
    return is_same(call, other, config.tool(call.name) or ToolSpec(call.name))


_Verdicts = dict[str, str | None]  # by a call's id: its edited arguments, or None if it was denied


def _verdicts(moments: Sequence[Moment]) -> dict[int, _Verdicts]:
    """By the `seq` of the reply that made the calls."""
    made_at: dict[str, int] = {}
    found: dict[int, _Verdicts] = {}
    for moment in moments:
        match moment.event, call_of(moment):
            case e.ModelReplied(message), _:
                made_at |= {call.id: moment.seq for call in message.tool_calls}
            case (e.CallDenied() | e.CallApproved(arguments=str())) as verdict, call if call:
                edit = verdict.arguments if isinstance(verdict, e.CallApproved) else None
                found.setdefault(made_at[call.request.id], {})[call.request.id] = edit
    return found


def _corrected(decision: Decision, verdicts: _Verdicts) -> Decision:
    parts = tuple(
        ToolCall(part.id, part.name, edit)
        if isinstance(part, ToolCall) and (edit := verdicts.get(part.id))
        else part
        for part in decision.recorded.parts
    )
    denied = frozenset(id for id, edit in verdicts.items() if edit is None)
    return decision._replace(recorded=evolve(decision.recorded, parts=parts), denied=denied)


def _is_blocked(reply: e.ModelReplied) -> bool:
    """Then the log does not hold what the model said."""
    return reply.guarded is not None and reply.guarded.action == "blocked"


def _imported_replies(imported: e.Imported) -> Iterator[tuple[State, Message]]:
    """Each reply that answers something, with a turn on the history before it."""
    messages = imported.messages
    for at in range(1, len(messages)):
        if is_from_model(messages[at]) and not is_from_model(messages[at - 1]):
            withdrawn = tuple(it for it in imported.withdrawn if it < at)
            history = e.Imported(
                messages[:at], imported.system, imported.state, withdrawn=withdrawn
            )
            yield _turn_on(history), messages[at]


def _turn_on(history: e.Imported) -> State:
    return _after(State(), e.Opened(), e.Configured(Config()), history, e.TurnStarted())


def _after(state: State, *events: e.Event) -> State:
    return reducer.fold(reducer.step, state, events).unwrap()
