"""Running a recorded log again, with today's agents in the place of those that made it.

Up to the first divergence, both runs have the same events, and their states differ only in the
config. So there is no second fold: at each moment, swap the config in and ask `decide` again.
What only the agent's own code can answer is handed to the caller as a `Recheck`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, assert_never

from attrs import evolve

from turnfold.core.context.request import system_prompt, window_start
from turnfold.core.formats.plain import to_data
from turnfold.core.machine import intents
from turnfold.core.machine.decider import decide, next_in_background, next_in_turn
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.config import Config
from turnfold.core.values.copying import copy_with

from .diffs import diff, laid_out
from .moments import Moment
from .narration import meaning


class Divergence(NamedTuple):
    seq: int
    subject: str
    recorded: str
    today: str

    def __str__(self) -> str:
        heading = f"the replay diverges at event {self.seq}, in {self.subject}"
        return f"{heading}\n{diff(self.recorded, self.today)}"


class Recheck(NamedTuple):
    """Perform `command` in `state`, and give the event that comes of it to `compare`."""

    seq: int
    state: State
    command: c.ScreenCall | c.CheckAnswer | c.RunTools
    recorded: e.Event

    def compare(self, today: e.Event) -> Divergence | None:
        match self.command:
            case c.ScreenCall(call):
                subject = f"the screening of {call.name}({call.arguments_json})"
            case c.RunTools(calls):
                subject = f"the result of {calls[0].name}({calls[0].arguments_json})"
            case c.CheckAnswer():
                subject = "the check against the output type"
            case _:
                assert_never(self.command)
        subject = results.shorten(subject, 200)
        return _differing(self.seq, subject, _outcome(self.recorded), _outcome(today))


def rerun(
    moments: Sequence[Moment], configs: Mapping[str, Config], *, run_tools: bool = False
) -> Iterator[Divergence | Recheck]:
    """In log order. What follows a divergence means nothing, so stop at the first."""
    started: dict[str, State] = {}  # the calls to run again, and the state that each began in

    def today(moment: Moment, state: State) -> State:
        config = configs.get(state.config.name) if _is_given(moment) else None
        if config is None:
            return state
        return copy_with(state, setup=copy_with(state.setup, config=_as_run(config, state.config)))

    for moment in moments:
        seq, event, before = moment.seq, moment.event, today(moment, moment.before)
        if moment.path:
            pass
        elif isinstance(event, e.Configured) and _is_given(moment):
            if event.config.name not in configs:
                yield Divergence(seq, "the agent", event.config.name, ", ".join(configs))
        elif isinstance(event, e.ToolStarted):
            # An approval is spent once, and a test is no exception.
            if run_tools and (call := before.call(event.call_id)) and call.approval is None:
                started[event.call_id] = today(moment, moment.state)
        elif isinstance(event, e.ToolFinished) and event.outcome == "ran":
            began = started.pop(event.result.call_id, None)
            yield from _result(moment, event, before, began)
        elif (command := _answered(event, before)) is not None:
            yield Recheck(seq, before, command, event)
        if found := _unexplained(moment) or _next_step(moment, today(moment, moment.state)):
            yield found


def _is_given(moment: Moment) -> bool:
    """Whether the agent at work is the user's own, unlike the one that summarises for a group."""
    episode = moment.group and moment.group.episode
    return not moment.path and (not episode or episode.purpose == "speech")


def _as_run(today: Config, recorded: Config) -> Config:
    """The replies are recorded, so the model is beside the point; and so are a caller's options."""
    return evolve(
        today,
        name=recorded.name,
        models=recorded.models,
        max_turns=recorded.max_turns,
        compaction=recorded.compaction,
        distill_every=recorded.distill_every,
        foreground_only=recorded.foreground_only,
    )


def _next_step(moment: Moment, today: State) -> Divergence | None:
    """Whether today's agent would go on from here as the recorded one did."""
    seq, recorded = moment.seq, moment.state
    command, todays = decide(recorded), decide(today)
    if command != todays:
        return Divergence(seq, "what happens next", _decision(command), _decision(todays))
    if not isinstance(command, c.CallModel):
        return None
    old, new = recorded.config, today.config
    if old.output_schema != new.output_schema:
        schemas = (laid_out(config.output_schema or "text") for config in (old, new))
        return Divergence(seq, "the output type", *schemas)
    if changed := _differing(seq, "the instructions", *map(_instructions, (recorded, today))):
        return changed
    if old.tools != new.tools:
        return Divergence(seq, "the tools", _tools(old), _tools(new))
    return None


def _instructions(state: State) -> str:
    """Without the folders of skills, which differ from one checkout to the next."""
    return re.sub(r"<location>[^<]*</location>", "<location/>", system_prompt(state))


def _unexplained(moment: Moment) -> Divergence | None:
    """An effect that today's rules do not call for: the log was edited, or a rule has changed."""
    seq, event = moment.seq, moment.event
    if isinstance(event, e.ToolStarted):
        command = decide(moment.before)
        if not _may_start(moment.before, event.call_id):
            return Divergence(seq, "what happens next", f"run {event.call_id}", _decision(command))
    elif moment.basis is not None:
        state = moment.basis.state
        if not isinstance(command := decide(state), c.CallModel):
            return Divergence(seq, "what happens next", "call the model", _decision(command))
        if isinstance(event, e.ModelReplied):
            windows = (f"sent from message {at + 1}" for at in (event.window, window_start(state)))
            return _differing(seq, "the history", *windows)
    return None


def _may_start(state: State, call_id: str) -> bool:
    call = state.call(call_id)
    match next_in_background(state, call) if call and call.background else next_in_turn(state):
        case c.RunTools(calls):
            return any(each.id == call_id for each in calls)
        case c.Delegate(due):
            return due.id == call_id
        case _:
            return False


def _answered(event: e.Event, before: State) -> c.ScreenCall | c.CheckAnswer | None:
    """The question for the agent's own code that this event answers, if any."""
    turn = before.turn
    if turn is not None and turn.step.answer is not None and isinstance(event, e.AnswerChecked):
        return c.CheckAnswer(turn.answer_text)
    if isinstance(event, e.CallScreened | e.ToolFinished):
        # A pause that came meanwhile did not stop the screening.
        command = decide(copy_with(before, paused=False))
        if not isinstance(command, c.ScreenCall):
            return None
        if isinstance(event, e.CallScreened):
            return command if event.call_id == command.call.id else None
        is_cancel = e.ToolFinished(event.result, event.outcome) in intents.cancel(before)
        is_refusal = event.epoch and event.result.call_id == command.call.id and not is_cancel
        return command if is_refusal else None
    return None


def _result(
    moment: Moment, event: e.ToolFinished, today: State, began: State | None
) -> Iterator[Divergence | Recheck]:
    text, call = event.result.content, today.call(event.result.call_id)
    old, new = moment.before.config.max_result_chars, today.config.max_result_chars
    if old != new and (len(text) > new or len(text) == old):
        cuts = (f"a result is cut to {limit:,} characters" for limit in (old, new))
        yield Divergence(moment.seq, "the history", *cuts)
    elif began and call and not text.startswith(results.OUTCOME_UNKNOWN):
        yield Recheck(moment.seq, began, c.RunTools((call.request,)), event)


def _differing(seq: int, subject: str, recorded: str, today: str) -> Divergence | None:
    return None if recorded == today else Divergence(seq, subject, recorded, today)


def _outcome(event: e.Event) -> str:
    match event:
        case e.CallScreened():
            return "needs approval" if event.needs_approval else "needs no approval"
        case e.AnswerChecked():
            return "accepted" if event.error is None else f"refused: {event.error}"
        case e.ToolFinished(result):
            attachments = (f"\n{to_data(each)}" for each in result.attachments)
            return "".join(["error: " * result.is_error, result.content, *attachments])
        case _:  # pragma: no cover (only the events above answer a `Recheck`)
            return event.type


def _decision(command: c.Command) -> str:
    events = command.events if isinstance(command, c.Record) else ()
    return "\n".join([meaning(command), *(f"  {to_data(event)}" for event in events)])


def _tools(config: Config) -> str:
    return "\n".join(
        f"{tool.name} | {line}"  # so that every line of a diff says whose it is
        for tool in config.tools
        for line in (
            *tool.description.split("\n"),
            f"repeatable: {tool.repeatable}",
            f"may need approval: {tool.guarded}",
            *([f"transfers to: {tool.transfer_to}"] if tool.transfer_to else []),
            *laid_out(tool.schema).split("\n"),
        )
    )
