"""What an effect has brought back, as the events that record it.

Others write to the log while an effect is under way, so its outcome may have lost its point.
"""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple, get_args

from ..context.pairing import unique_call_ids
from ..context.request import window_start
from ..values import commands as c
from ..values import events as e
from ..values import results
from ..values.config import ToolSpec
from ..values.exchange import Fault, Nature, Response, StopReason, Usage
from ..values.frozen import copy_with
from ..values.jsontext import clean
from ..values.messages import (
    Message,
    Part,
    Text,
    ToolCall,
    checked_json,
    is_from_model,
    with_checked,
)
from ..values.problem import Problem
from . import tree
from .decider import Action
from .ledger import CALLS
from .policy.repeats import earlier_attempts, not_run, objection, of_path, rivals
from .state import State

_STOPS = get_args(StopReason)
_NATURES = get_args(Nature)


def recognised(answer: object) -> Response | Fault:
    """A model of the user's own may give anything. What the log could not hold is a failure."""
    if isinstance(answer, Response):
        if (flaw := _flaw_in(answer)) is None:
            return answer
    elif isinstance(answer, Fault):
        is_sound = isinstance(answer.problem, Problem) and isinstance(answer.usage, Usage)
        if is_sound and answer.nature in _NATURES:
            return answer
        flaw = "a Fault of no known kind"
    else:
        flaw = f"{type(answer).__name__}, and not a Response or a Fault"
    return Fault(Problem("invalid_response", f"the model gave {flaw}"))


def _flaw_in(response: Response) -> str | None:
    message = response.message
    if response.stop not in _STOPS:
        return f"the unknown stop reason {response.stop!r}"
    if not isinstance(response.usage, Usage):
        return "a usage that is no Usage"
    if not isinstance(message, Message) or not is_from_model(message):
        return "a reply that is no assistant's Message"
    for part in message.parts:
        if not isinstance(part, Part):
            return f"a reply with {type(part).__name__} as a part"
    return None


def of_model(
    state: State,
    answer: Response | Fault,
    model: int,
    *,
    streamed: bool = False,
    took_ms: int = 0,
    jitter: float = 0.0,
    retry_for_ms: int = 0,
    cost: Decimal | None = None,
    guarded: e.Guarded | None = None,
) -> e.ModelReplied | e.ModelFailed:
    """The answer to the request that was built from `state`. Its call ids are still raw."""
    basis = state.seq
    if isinstance(answer, Response):
        return e.ModelReplied(
            to_store(answer),
            answer.stop,
            answer.usage,
            answer.context_tokens,
            window_start(state),
            model=model,
            basis=basis,
            streamed=streamed,
            took_ms=took_ms,
            cost=cost,
            guarded=guarded,
        )
    return e.ModelFailed(
        answer,
        jitter,
        retry_for_ms=retry_for_ms,
        model=model,
        basis=basis,
        streamed=streamed,
        took_ms=took_ms,
        cost=cost,
    )


def may_be_waited_out(answer: Response | Fault, path: tree.Path) -> bool:
    """Nobody's message waits for the distiller's provider. It tries again after a later turn."""
    return isinstance(answer, Fault) and answer.nature == "transient" and e.DISTILLER not in path


def to_store(response: Response) -> Message:
    message = response.message
    if response.stop in ("truncated", "refused"):
        # A call that was cut short is never run, repaired or stored. Nor is half a thought.
        texts = (Text(part.text) for part in message.parts if isinstance(part, Text))
        return Message("assistant", tuple(texts))
    for part in message.parts:
        if isinstance(part, ToolCall) and checked_json(part) is not None:  # that is ours to say
            parts = (
                with_checked(it, None) if isinstance(it, ToolCall) else it for it in message.parts
            )
            return Message(message.role, tuple(parts))
    return message


class _CallIds:
    def __init__(self, root: State) -> None:
        self._root = root

    def __contains__(self, id: object) -> bool:
        return CALLS.peek(self._root, str(id)) is not None

    def __len__(self) -> int:
        return self._root.seq  # no count, but it grows with them


def with_unique_ids(root: State, event: e.ModelReplied) -> e.ModelReplied:
    """Call ids are unique across the whole log, children included."""
    message = unique_call_ids(event.message, _CallIds(root))
    if root.snapshot_seq:
        CALLS.require(root, (call.id for call in message.tool_calls))
    return event if message is event.message else copy_with(event, message=message)


def has_been_prepared(state: State) -> bool:
    """Whether an agent's functions have left anything in its requests."""
    return bool(state.setup.instructions or state.setup.disabled_tools)


def of_preparing(state: State, instructions: str, disabled: tuple[str, ...]) -> list[e.Event]:
    """Only changes are logged."""
    changed = None if clean(instructions) == state.setup.instructions else clean(instructions)
    is_same = changed is None and disabled == state.setup.disabled_tools
    return [] if is_same else [e.Prepared(changed, disabled)]


class Screening(NamedTuple):
    """What the agent's own code says of a call. `of_screening` judges it."""

    request: ToolCall  # as it would now run: checked, and as the guards have left it
    needs_approval: bool = False  # by its tool's rule, which is asked unless it has an approval
    guarded: e.Guarded | None = None
    proposed: ToolCall | None = None  # checked, and before the guards
    same_as: Sequence[str] = ()  # the ids of those `rivals` that its tool takes it to repeat
    is_enabled: bool = True


def rivals_of(action: Action, root: State) -> list[ToolCall]:
    """The uncertain calls that the tool of a call is to compare it with, as it is screened."""
    call = action.call
    tool = action.state.tool_of(call) if call else None
    return rivals(call.request, tool, of_path(root, action.path)) if call and tool else []


def of_screening(action: Action, root: State, found: Screening) -> e.CallScreened | e.ToolFinished:
    """An approval covers what its approver saw, and stands as long as the call would get that."""
    state, call, request = action.state, action.call, found.request
    assert call is not None
    if not found.is_enabled:
        return not_run(results.not_run(request, "its tool is no longer enabled"))
    is_rewritten = request.arguments_json != call.request.arguments_json
    needs_approval, new_id = found.needs_approval, None
    if call.approval is not None:
        # What an approver wrote has no defaults yet, and filling those in is no change.
        can_differ = is_rewritten or checked_json(call.request) is not None
        has_changed = can_differ and request.checked_arguments != call.request.checked_arguments
        needs_approval = has_changed or call.status == "awaiting"
        new_id = f"{request.id}-{state.seq}" if has_changed else None
    tool = state.tool_of(call) or ToolSpec(request.name)
    is_fixed = needs_approval or call.approval or found.guarded or tool.background
    has_proposal = found.proposed is not None and (is_rewritten or call.proposed)
    return e.CallScreened(
        request.id,
        needs_approval,
        arguments=request.arguments_json if is_rewritten else None,
        checked=checked_json(request) if is_fixed else None,
        new_id=new_id,
        guarded=found.guarded,
        proposed=checked_json(found.proposed or request) if has_proposal else None,
        repeats=earlier_attempts(request, tool, of_path(root, action.path), found.same_as),
    )


def of_guarding(seq: int, verdicts: Sequence[tuple[Message, e.Guarded | None]]) -> list[e.Event]:
    """From what the guards left of each message of a `GuardAdded`. The last always has an event."""
    events: list[e.Event] = []
    for index, (message, guarded) in enumerate(verdicts):
        guarded = guarded or e.Guarded()
        if guarded.action != "passed" or index == len(verdicts) - 1:
            other = None if guarded.action == "passed" or not message.parts else message
            events.append(e.InputGuarded(guarded, seq, other, index=index))
    return events


def is_overtaken(action: Action, root: State) -> bool:
    """Whether an effect has lost its point since it was decided, as after a cancel."""
    began, now = action.state, tree.at_path(root, action.path)
    if now and isinstance(action.command, c.Delegate) and _would_repeat(action, root):
        return True
    credit = action.command.finished.credit if isinstance(action.command, c.GuardResult) else None
    if credit and not root.credits.bundle(credit):
        return True  # a call elsewhere has spent it
    if now is began:
        return False
    if now is None or now.ended or now.setup.restarted_seq != began.setup.restarted_seq:
        return True
    match action.command:
        case c.RunTools() as command:
            running = now.call(command.calls[0].id)
            return running is None or running.status != "running"
        case c.ScreenCall(call) | c.Delegate(call) | c.GuardResult(call):
            return now.call(call.id) != began.call(call.id)
        case c.GuardInput(queued):
            return queued not in now.inbox or now.setup.agent != began.setup.agent
        case c.StepProgram():
            run, earlier = now.turn and now.turn.run, began.turn and began.turn.run
            is_over = now.turn is None or now.turn.is_winding_down
            # It was taken on a draft, which may have lost to an older driver's last calls.
            is_redrafted = now.epoch != began.epoch
            if is_over or is_redrafted or not (run and earlier and run.extends(earlier)):
                return True
            return run.may_overlap and len(run.inner) > len(earlier.inner)  # it has not seen those
        case c.GuardAdded(seq):
            is_added = any(added.seq == seq for added in now.history.unguarded)
            return not is_added and all(signal.seq != seq for signal in now.signals)
        case c.Remember(_, done):  # a rewind may have cut the history that it has read
            last = (done.upto - 1, done.upto)
            return now.history.between(*last) != began.history.between(*last)
        case _:
            return (began.turn and began.turn.number) != (now.turn and now.turn.number)


def _would_repeat(action: Action, root: State) -> bool:
    """A subagent starts only once its prompt is made, and its call may be uncertain by then."""
    call = action.call
    tool = action.state.tool_of(call) if call else None
    return bool(call and tool and objection(call, tool, of_path(root, action.path)))


def busy_lines(in_flight: Iterable[Action], root: State) -> set[tuple[tree.Path, bool]]:
    """Tools run side by side. Any other effect is awaited before its `line` of work goes on."""
    questions = (action for action in in_flight if not isinstance(action.command, c.RunTools))
    return {action.line for action in questions if not is_overtaken(action, root)}


def to_record(action: Action, events: Sequence[e.Event], root: State) -> list[e.Event]:
    """An effect's events, as the root's log is to hold them now."""
    if is_overtaken(action, root):
        return [] if root.ended else bills(action, events)
    recorded: list[e.Event] = []
    for event in events:
        if isinstance(event, e.ModelReplied):
            event = with_unique_ids(root, event)
        elif isinstance(event, e.ToolFinished) and isinstance(action.command, c.RunTools):
            maker, id = tree.at_path(root, action.path), event.result.call_id
            if maker and (call := maker.call(id)) and call.resolution:  # which came first, and wins
                event = e.CallDeferred(id)
        is_roots = not action.path or isinstance(event, e.ReplyDiscarded)
        recorded += [event] if is_roots else tree.nest(action.path, [event])
    return recorded


def if_cut_off(action: Action, events: Sequence[e.Event]) -> Sequence[e.Event]:
    """Its driver was cancelled before it could store them. A call keeps its result."""
    return events if isinstance(action.command, c.RunTools) else bills(action, events)


def with_outputs(events: Iterable[e.Event], outputs: Mapping[str, str]) -> list[e.Event]:
    """A result that says "outcome unknown" ends with what its tool had put out, by call id."""
    kept = []
    for path, event in map(tree.unnest, events):
        if isinstance(event, e.ToolFinished) and (output := outputs.get(event.result.call_id)):
            event = copy_with(event, result=results.with_output(event.result, output))
        kept += tree.nest(path, [event])
    return kept


def bills(action: Action, events: Iterable[e.Event]) -> list[e.Event]:
    """All that is kept of an outcome that is thrown away: what the model was paid for it."""
    config = action.state.config
    kept: list[e.Event] = []
    for event in events:
        if isinstance(event, e.ModelReplied | e.ModelFailed) and event.billed.total_tokens:
            model = str(config.models[event.model])
            event = e.ReplyDiscarded(config.name, model, event.billed, event.cost)
        if isinstance(event, e.ReplyDiscarded):
            kept.append(event)
    return kept
