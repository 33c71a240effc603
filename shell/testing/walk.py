"""A random walk through the core, which leaves a valid log behind.

It plays both the driver, who does what `agenda` says, and the users, who act through the intents.
An effect takes two moves, one to begin and one to land, so that input can come between them.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import assert_never, cast

from attrs import evolve
from returns.result import Failure

from turnfold.core.context.compaction import ON_OVERFLOW
from turnfold.core.context.prompts import SUMMARY_INSTRUCTIONS, transfer_tool
from turnfold.core.context.request import build_request, system_prompt
from turnfold.core.log import exports
from turnfold.core.log.exports import read_export
from turnfold.core.machine import intents, outcomes, rewinds, tree, waits
from turnfold.core.machine.decider import Action, agenda, decide, has_work
from turnfold.core.machine.policy.repeats import completed, lost_track
from turnfold.core.machine.reducer import reduce
from turnfold.core.machine.state import Call, State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.config import (
    CompactionSpec,
    Config,
    GuardStage,
    HistoryMode,
    ProgramKind,
    SubagentSpec,
    ToolSpec,
)
from turnfold.core.values.exchange import Fault, Response
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Message, ToolCall, reworded, said, with_checked
from turnfold.core.values.problem import Problem
from turnfold.core.values.programs import SLEEP, WAIT_FOR, Reading

from . import samples
from .samples import MODELS, ORDER, TOOLS, Dice, one_in, rarely

# The agents of a walk. Each has a few of the features, so that those few meet often.


AGENTS = ("support", "billing")

_DEEPEST = 2
_STAGES: tuple[GuardStage, ...] = ("input", "call", "result", "output")
_ROOTS: tuple[ProgramKind | None, ...] = (*[None] * 7, "workflow")
_SUBAGENTS: tuple[ProgramKind | None, ...] = (None, None, None, "workflow", "script")
_OTHER_ORDER = ORDER.replace('"default":1', '"default":2')
_COMPACTIONS = (
    None,
    ON_OVERFLOW,
    CompactionSpec(30, 2, within_turn=True),
    CompactionSpec(60, 1, within_turn=True),
    CompactionSpec(300, 2, keep_tool_results=0, within_turn=True),
)


def any_config(dice: Dice, name: str, depth: int = 0) -> Config:
    """At a `depth`, it is a subagent's."""
    first = dice.pick([0, 0, 1, 2])
    program = dice.pick(_SUBAGENTS if depth else _ROOTS)
    return Config(
        name=name,
        instructions=dice.text(),
        models=(MODELS * 2)[first : first + dice.pick([1, 2])],
        tools=(
            *_tools(dice, depth),
            *([] if program else [transfer_tool(AGENTS[name == AGENTS[0]], "")]),
        ),
        output_schema=rarely(dice, ORDER),
        share_state=not one_in(dice, 5),
        max_iterations=3 if depth else dice.pick([25, 25, 3]),
        max_retries=dice.pick([2, 0]),
        max_parallel_tools=dice.pick([8, 1]),
        max_tool_calls=rarely(dice, 2),
        max_total_tokens=rarely(dice, 100),
        max_turns=None if depth else rarely(dice, 3),
        compaction=dice.pick(_COMPACTIONS),
        distill_every=None if depth else rarely(dice, 2),
        guards=tuple(it for it in _STAGES if not one_in(dice, 2)) if one_in(dice, 3) else (),
        validates_output=one_in(dice, 10),
        max_repeats=rarely(dice, 1),
        max_cost=rarely(dice, Decimal("0.05")),
        foreground_only=depth > 0 or program is not None,
        program=program,
    )


def for_job(parent: Config) -> Config:
    return Config(instructions=SUMMARY_INSTRUCTIONS, models=parent.models, max_retries=0)


def _tools(dice: Dice, depth: int) -> list[ToolSpec]:
    charge, refund, lookup = TOOLS
    schema, timeout = dice.pick([ORDER, _OTHER_ORDER]), dice.pick([None, None, 12.0])
    tools = [charge, evolve(refund, schema=schema, approval_timeout=timeout), lookup]
    if one_in(dice, 3):
        tools.append(evolve(refund, name="export", guarded=one_in(dice, 2), background=True))
    if one_in(dice, 6):
        tools.append(evolve(charge, name="migrate", exclusive=True))
    if one_in(dice, 5):
        tools.append(evolve(lookup, name="weather", searchable=True))
    if one_in(dice, 5):
        tools.append(evolve(charge, name="finish", final=True))
    if depth < _DEEPEST and one_in(dice, 2):
        spec = SubagentSpec(not one_in(dice, 3), dice.pick([None, None, 15_000]))
        helper = ToolSpec("helper", "Give it a task.", ORDER, subagent=spec)
        tools.append(evolve(helper, guarded=one_in(dice, 5), background=one_in(dice, 4)))
        tools.append(evolve(helper, name="other_helper"))
    return tools


# What may come of each effect, in a walk.


_VERDICTS = (*[e.Guarded()] * 4, e.Guarded("replaced"), e.Guarded("blocked", "not allowed"))


_WAITS = (
    ToolCall("", WAIT_FOR, {"name": "go"}),
    ToolCall("", WAIT_FOR, {"name": "go", "timeout": 0}),
    ToolCall("", WAIT_FOR, {"name": "stop", "timeout": 10}),
    ToolCall("", SLEEP, {"seconds": 10}),
)


def guards_say(dice: Dice, state: State, stage: GuardStage) -> e.Guarded | None:
    return dice.pick(_VERDICTS) if stage in state.config.guards else None


def outcome(dice: Dice, action: Action, root: State) -> list[e.Event]:
    state = action.state
    match command := cast(c.Question | c.RunTools | c.Remember, action.command):
        case c.CallModel(model):
            return _prepared(dice, state) or [_answer(dice, action, model)]
        case c.StepProgram():
            return _stepped(dice, state)
        case c.RunTools():
            return _ran(dice, state, cast(Call, action.call))
        case c.ScreenCall():
            return [_screened(dice, action, root)]
        case c.Delegate(call):
            config = any_config(dice, AGENTS[0], len(action.path) + 1)
            started = e.ChildStarted(e.child_of(call.id), config, samples.words(dice))
            return [e.ToolStarted(call.id), started]
        case c.CheckAnswer():
            return [e.AnswerChecked(dice.pick([None, "It holds no JSON."]))]
        case c.GuardInput(queued):
            guarded = dice.pick(_VERDICTS)
            other = reworded(queued.message, "[hidden]") if guarded.action == "replaced" else None
            return [e.InputGuarded(guarded, queued.seq, other)]
        case c.GuardAdded(seq, messages):
            return outcomes.of_guarding(seq, [_guarded(dice, each) for each in messages])
        case c.GuardResult(_, finished, sets):
            return [*sets, evolve(finished, guarded=dice.pick(_VERDICTS))]
        case c.Remember(_, done):
            return [evolve(done, problem=dice.pick([None, Problem("store_error", "it is full")]))]
        case _:
            assert_never(command)


def _prepared(dice: Dice, state: State) -> list[e.Event]:
    if (state.turn and state.turn.step.is_prepared) or not one_in(dice, 12):
        return []
    return outcomes.of_preparing(state, dice.text(), dice.pick([(), ("charge",)]))


def _answer(dice: Dice, action: Action, model: int) -> e.Event:
    state, guarded = action.state, None
    answer: Response | Fault
    if one_in(dice, 6):
        answer = samples.fault(dice)
    elif action.path and e.served_call(action.path[-1]) is None and not one_in(dice, 4):
        answer = Response(said("assistant", samples.words(dice)))  # a summary, or facts
    else:
        answer = samples.response(dice, build_request(state, model))
        guarded = guards_say(dice, state, "output") if answer.stop != "paused" else None
        if guarded is not None and guarded.action == "blocked":
            answer = Response(said("assistant", ""), usage=answer.usage)
        elif guarded is not None and guarded.action == "replaced":
            answer = evolve(answer, message=reworded(answer.message, "[hidden]"))
    cost = Decimal("0.01") if state.config.max_cost else None
    jitter = dice.pick([0.0, 0.5, 1.0]) if isinstance(answer, Fault) else 0.0
    patience = dice.pick([0, 30_000]) if outcomes.may_be_waited_out(answer, action.path) else 0
    return outcomes.of_model(
        state, answer, model, jitter=jitter, retry_for_ms=patience, cost=cost, guarded=guarded
    )


def _stepped(dice: Dice, state: State) -> list[e.Event]:
    """No program is as fickle as this, but a new deploy at each step could be."""
    assert state.turn is not None and state.turn.run is not None
    run, open_calls = state.turn.run, list(state.turn.calls)
    seen = len(run.outcomes)
    unasked = tuple(open_calls[1:2]) if not run.is_replayed and one_in(dice, 3) else ()
    ran = e.ProgramRan(seen, unasked, (Reading(seen, "{}"),) if one_in(dice, 8) else ())
    match dice.pick(["calls", "calls", "calls", "waits", "waits", "fails", "answers"]):
        case "waits" if open_calls:
            return [ran]
        case "fails":
            cause = dice.pick([None, *(it.result.call_id for it in run.outcomes[-2:])])
            problem = Problem(dice.pick(["program_error", "diverged"]), "it went wrong")
            return [e.ProgramFailed(problem, cause, seen)]
        case "answers":
            guarded = guards_say(dice, state, "output")
            return [e.ModelReplied(said("assistant", dice.text()), seen=seen, guarded=guarded)]
    choices = [ToolCall("", it.name, {"order": 1, "task": "Do it."}) for it in state.config.tools]
    if state.config.program == "workflow":
        choices += _WAITS
    calls = tuple(dice.pick(choices) for _ in range(dice.pick([1, 1, 2, 3])))
    return [ran, e.ModelReplied(Message("tool_call", calls), seen=seen)]


def _guarded(dice: Dice, message: Message) -> tuple[Message, e.Guarded]:
    guarded = dice.pick(_VERDICTS) if message.role in ("user", "assistant") else e.Guarded()
    if guarded.action == "blocked":
        return Message(message.role, ()), guarded
    return reworded(message, "[hidden]") if guarded.action == "replaced" else message, guarded


def _screened(dice: Dice, action: Action, root: State) -> e.Event:
    state, call = action.state, cast(Call, action.call)
    proposed, tool = call.proposed or call.request, state.tool_of(call) or ToolSpec("")
    request, guarded = proposed, guards_say(dice, state, "call")
    if guarded is not None and guarded.action == "blocked":
        return e.ToolFinished(results.blocked(request, guarded.reason), "not_run", guarded=guarded)
    if guarded is not None and guarded.action == "replaced":
        request = evolve(request, arguments={"order": 3})
    request, proposed = (
        with_checked(it, dump(completed(it.arguments, tool))) for it in (request, proposed)
    )
    found = outcomes.Screening(request, tool.guarded and not one_in(dice, 4), guarded, proposed)
    return outcomes.of_screening(action, root, found)


def _ran(dice: Dice, state: State, call: Call) -> list[e.Event]:
    request = call.request
    match dice.pick(["returns", "returns", "returns", "sets a value", "defers", "is lost"]):
        case "defers":
            return [e.CallDeferred(request.id, dice.pick([None, 10_000]))]
        case "is lost":
            tool = state.tool_of(call) or ToolSpec(request.name)
            return [lost_track(request, tool, "it timed out")]
        case how:
            result, guarded = (
                samples.tool_result(dice, request.id),
                guards_say(dice, state, "result"),
            )
            values = [e.ValueSet("state", "count", "2")] if how == "sets a value" else []
            return [*values, e.ToolFinished(result, guarded=guarded)]


# What users may do, in a walk.


_ACTS = (
    *["send"] * 8,
    *["crash", "resume", "window", "compact", "rewind"] * 3,
    *["cancel", "transfer", "set", "schedule", "add", "judge", "resolve", "signal"] * 2,
    *["pause", "import", "fork", "reset", "end", "unschedule", "wait", "declare", "redact"],
    "unqueue",
)
_WHENS: Sequence[intents.When] = ("after_turn", "next_step", "next_step", "now", "burst")


def choose(dice: Dice, state: State) -> str:
    """When no work is left, it is often what the conversation waits for."""
    if has_work(state) or one_in(dice, 3):
        return dice.pick(_ACTS)
    if state.ended or state.paused:
        return "reset" if state.ended else "resume"
    awaited = [
        *["judge"] * 3 * bool(state.pending_approvals),
        *["resolve"] * 3 * bool(state.deferred_calls),
        *["unschedule", "wait"] * bool(state.timers),
        *["wait"] * 3 * state.waits.is_postponed,
        *["signal", "wait"] * any(call.name in (WAIT_FOR, SLEEP) for call in state.deferred_calls),
        *["resume", "resume", "cancel"] * bool(state.turn and state.turn.halted),
    ]
    return dice.pick([*awaited, "send"])


def intent(dice: Dice, kind: str, state: State, events: Sequence[e.Event]) -> intents.Intent:
    match kind:
        case "send" | "schedule":
            return _send(dice, state, state.at + 9_000 if kind == "schedule" else None)
        case "unschedule":
            return intents.unschedule(state, (state.timers and state.timers[0].key) or "")
        case "unqueue":
            latest = [it.seq for it in state.inbox if it.message.source is None][-1:]
            return [e.Unqueued(tuple(latest))] if latest else []
        case "add":
            is_answer = one_in(dice, 2)
            text = said("assistant" if is_answer else "user", samples.words(dice))
            guarded = guards_say(dice, state, "output" if is_answer else "input")
            return intents.add_message(state, e.MessageAdded(text, "Grace", guarded=guarded))
        case "judge":
            return _judge(dice, state)
        case "resolve":
            calls = [call for _, it in tree.walk(state) for call in it.own_calls()]
            ids = [call.request.id for call in calls if call.can_resolve]
            result = samples.tool_result(dice, dice.pick(ids or ["call_1"]))
            return intents.resolve(state, e.CallResolved(result))
        case "set":
            value = dice.pick([1, None, {"nested": [dice.text()]}])
            key = dice.pick(["count", "user.name"])
            return intents.set_value("metadata" if one_in(dice, 3) else "state", key, value)
        case "window":
            modes = [HistoryMode("last-n", dice.pick(range(1, 7))), HistoryMode("none")]
            return [e.HistoryModeSet(dice.pick([HistoryMode(), *modes]))]
        case "transfer":
            return intents.transfer(state, dice.pick(AGENTS))
        case "import":
            exported = exports.export(state, system_prompt(state), state.at)
            imported = read_export(exported)
            return imported if isinstance(imported, Problem) else intents.restore(state, imported)
        case "declare":
            return [e.ClientToolsSet((ToolSpec("pick_a_date", client=True),))]
        case "signal":
            once = dice.pick([None, f"key-{state.seq // 8}"])
            return intents.signal(
                state, e.Signalled(dice.pick(["go", "stop"]), dice.text(), key=once)
            )
        case "rewind":
            sent = [it.seq for it in events if isinstance(it, e.InputQueued | e.MessageAdded)]
            return rewinds.rewind(state, events, dice.pick([None, *sent[-3:]]))
        case "redact":
            return [e.Redacted()]
        case "fork":
            return intents.fork(state, "parent")
        case "crash" | "wait":
            return []
        case _:
            plain: intents.Intent = getattr(intents, kind)(state)
            return plain


def _send(dice: Dice, state: State, due_at: int | None) -> intents.Intent:
    message = evolve(samples.user_message(dice), source=samples.rarely(dice, "app"))
    key = f"key-{state.seq // 8}" if due_at or one_in(dice, 3) else None
    is_remote = one_in(dice, 2)  # and so leaves the guards to the driver
    guarded = None if is_remote else guards_say(dice, state, "input")
    return intents.send(state, message, dice.pick(_WHENS), key, due_at=due_at, guarded=guarded)


def _judge(dice: Dice, state: State) -> intents.Intent:
    id = dice.pick([call.id for call in state.pending_approvals] or ["call_1"])
    if one_in(dice, 4):
        return intents.judge(state, e.CallDenied(id, dice.text(), by="Grace"))
    edit = dice.pick([None, None, '{"order":5}', "{}"])
    return intents.judge(state, e.CallApproved(id, by=dice.pick([None, "Grace"]), arguments=edit))


class Walk:
    def __init__(self) -> None:
        self.state = State()
        self.events: list[e.Event] = []
        self._now = 1000
        self._in_flight: tuple[Action, ...] = ()
        self._is_driving = False

    def move(self, dice: Dice) -> None:
        """Mostly the driver's, if it has work."""
        if not self.events:
            config = any_config(dice, AGENTS[0])
            self._intend(
                intents.introduce(self.state, dice.pick([None, "ada"]), config, HistoryMode())
            )
        elif has_work(self.state) and not one_in(dice, 7):
            self.drive(dice)
        else:
            self.act(dice)

    def act(self, dice: Dice) -> None:
        """What a user does, or time."""
        kind = choose(dice, self.state)
        if kind in ("crash", "fork"):
            self._in_flight, self._is_driving = (), False
        elif kind == "wait":
            self._now = max(self._now, waits.next_deadline(self.state) or 0)
        self._tick(driving=False)
        self._intend(intents.unless_ended(self.state, intent(dice, kind, self.state, self.events)))

    def drive(self, dice: Dice) -> None:
        """What the driver does next. There must be work."""
        if not self._is_driving:
            self._take_over(dice)
        elif self._tick(driving=True):
            pass
        elif (action := self._next_action()) is not None:
            self._begin(dice, action)
        elif self._in_flight:
            self._land(dice, dice.pick(self._in_flight))
        else:
            raise AssertionError(f"nothing is under way, yet the core says {decide(self.state)}")
        self._is_driving = bool(self._in_flight) or has_work(self.state)

    def _tick(self, *, driving: bool) -> bool:
        """A second passes. Whoever writes next settles what is overdue; says if anything was."""
        self._now, seq = self._now + 1000, self.state.seq
        while events := waits.overdue(self.state, self._now, driving=driving):
            self._append(events, self.state.epoch if driving else 0)
        return self.state.seq > seq

    def _take_over(self, dice: Dice) -> None:
        self._append([e.DriverStarted()], epoch=0)
        is_new_release = one_in(dice, 2 if self.state.pending_approvals else 8)
        for path, state in list(tree.walk(self.state)):
            is_job = bool(path) and e.served_call(path[-1]) is None
            is_behind = state.acting_agent != state.config.name
            if (is_behind or is_new_release) and not (path and (is_job or state.turn is None)):
                config = any_config(dice, state.acting_agent or AGENTS[0], len(path))
                self._record(tree.nest(path, [e.Configured(config)]))

    def _next_action(self) -> Action | None:
        busy = outcomes.busy_lines(self._in_flight, self.state)
        for action in agenda(self.state):
            if not isinstance(action.command, c.AwaitTools) and action.line not in busy:
                return action
        return None

    def _begin(self, dice: Dice, action: Action) -> None:
        now: Sequence[e.Event] = ()
        match action.command:
            case c.Record(events) | c.StartTurn(events):
                now = events
            case c.Configure(agent):
                now = [e.Configured(any_config(dice, agent, len(action.path)))]
            case c.StartChild(child, prompt, chunk):
                now = [e.ChildStarted(child, for_job(action.state.config), prompt, chunk)]
            case c.RunTools(calls):
                now = [e.ToolStarted(call.id) for call in calls]
                self._in_flight += tuple(action.by_call())
            case _:
                self._in_flight += (action,)
        self._record(tree.nest(action.path, now))

    def _land(self, dice: Dice, action: Action) -> None:
        self._in_flight = tuple(each for each in self._in_flight if each is not action)
        self._record(outcomes.to_record(action, outcome(dice, action, self.state), self.state))

    def _intend(self, intent: intents.Intent) -> None:
        if not isinstance(intent, Problem):
            self._append(intent, epoch=0)

    def _record(self, events: Sequence[e.Event]) -> None:
        self._append(events, self.state.epoch)

    def _append(self, events: Sequence[e.Event], epoch: int) -> None:
        for event in events:
            seq = len(self.events) + 1
            stamped = copy_with(event, seq=seq, id=f"{seq:016x}", at=self._now, epoch=epoch)
            if isinstance(after := reduce(self.state, stamped), Failure):
                raise AssertionError(f"the core proposed what it rejects: {after.failure()}")
            self.events.append(stamped)
            self.state = after.unwrap()
