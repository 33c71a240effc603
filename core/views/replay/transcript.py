"""A whole log as a transcript: in the order of arrival, with each subagent's steps together."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from typing import Literal, NamedTuple

from ...groups import events as g
from ...machine import tree
from ...machine.decider import agenda
from ...machine.state import Call, State
from ...values import events as e
from ...values.commands import CallModel
from ...values.config import Config
from ...values.messages import (
    Image,
    Message,
    Part,
    ToolCall,
    ToolResult,
    checked_json,
    is_from_model,
)
from ...values.results import duration
from ..calls import spending_at
from ..progress import added_messages
from ..said import said_in, sent_back, speaker_of
from .moments import Moment
from .narration import (
    Tone,
    brief,
    call_of,
    cut_off,
    dollars,
    gist,
    tone_of,
    verdict_of,
    words,
)


class Entry(NamedTuple):
    """One item of a readable transcript. A `note` is about the conversation, and not part of it."""

    seq: int
    tone: Tone
    style: Literal["prose", "data", "note"]
    label: str
    text: str = ""
    images: tuple[Image, ...] = ()
    about: str = ""  # which call it is, and who decided on it
    needs_about: bool = False  # without that, it could be taken for another call's
    cost: Decimal | None = None
    path: tree.Path = ()  # of the subagent whose step it is
    within: tuple[str, ...] = ()  # the name of each subagent on that path
    edit: tuple[str, str] | None = None  # a call's arguments, before and after they were changed
    arrived: int = 0  # the `seq` at which a message was queued, if a turn took it at once


_NOTED = (
    *(e.Nudged, e.Withdrawn, e.Transferred, e.Resumed, e.Forked, e.Reset, e.Ended),
    *(e.Unscheduled, e.ToolsFound, e.ResultsShortened, e.ReplyDiscarded, e.LeftOut, e.Redacted),
    *(e.Rewound, e.Unqueued, g.TopicSet, g.GroupSummarized, g.GroupReset),
)


def entries(moment: Moment) -> Iterator[Entry]:
    """What an event says by itself. Queued messages take two events, and are not here."""
    seq, event, before, state = moment.seq, moment.event, moment.before, moment.state
    if verdict := verdict_of(event):
        yield _guard(moment, verdict)
    match event:
        case e.Configured(config) if config.instructions != before.config.instructions:
            if moment.group is None:  # a group would repeat them before each speech
                yield Entry(seq, "plain", "prose", "instructions", config.instructions)
        case e.Prepared():
            if event.instructions is not None:
                yield Entry(seq, "plain", "prose", "prepared instructions", event.instructions)
            if event.disabled != before.setup.disabled_tools:
                yield Entry(seq, "plain", "note", "disabled", ", ".join(event.disabled) or "none")
        case e.Imported() if moment.group is None:
            if before.history.length:
                yield Entry(seq, "plain", "note", "imported", "what follows replaces the history")
            if event.system:
                yield Entry(seq, "plain", "prose", "instructions", event.system)
            yield from said(seq, event.messages, "assistant")
        case e.MessageAdded():
            added = f"added by {event.author}" if event.author else "added"
            for entry in said(seq, [event.message]):
                yield entry._replace(label=f"{entry.label}, {added}")
        case e.ModelReplied():
            yield from said(seq, [event.message], state.config.name)
        case e.Answered():
            yield Entry(seq, "model", "prose", "answer", event.text)
        case e.ToolFinished() if call := call_of(moment):
            entry = _result(seq, event.result, call.request.name)
            is_unknown = event.outcome == "unknown"
            yield (
                entry._replace(label=f"outcome unknown of {call.request.name}")
                if is_unknown
                else entry
            )
        case e.ToolStarted() if (call := call_of(moment)) and call.attempts:
            yield Entry(seq, "wait", "note", "run again", gist(moment))
        case e.DriverStarted() if cut_off(moment):
            yield Entry(seq, "bad", "note", "crash", gist(moment))
        case e.ChildStarted():
            yield Entry(seq, "plain", "prose", f"to {event.config.name}", event.prompt)
        case g.LineAdded():
            yield Entry(seq, "user", "prose", event.speaker, event.text)
        case g.EpisodeStarted():
            prompt = "[the transcript above]".join(event.prompt)
            yield Entry(seq, "user", "prose", f"to {event.speaker}", prompt)
        case e.Summarized():
            yield Entry(seq, "plain", "prose", "summary", event.text)
        case e.InputGuarded() | e.CallScreened(needs_approval=False):
            pass  # the verdict says it all
        case _ if isinstance(event, _NOTED) or tone_of(event) in ("wait", "bad"):
            label = event.type.removeprefix("group_").replace("_", " ")
            yield Entry(seq, tone_of(event), "note", label, gist(moment))


def _guard(moment: Moment, verdict: e.Guarded) -> Entry:
    match moment.event:
        case e.CallScreened():
            what = "the arguments"
        case e.ToolFinished(outcome="not_run"):
            what = "the call"
        case e.ToolFinished() | e.CallResolved() | e.Signalled():
            what = "the result"
        case e.ModelReplied():
            what = "the reply"
        case _:
            what = "a message"
    tone: Tone = "bad" if verdict.action == "blocked" else "wait"
    return Entry(moment.seq, tone, "note", f"a guard {verdict.action} {what}", verdict.reason)


def said(seq: int, messages: Iterable[Message], speaker: str = "assistant") -> Iterator[Entry]:
    for message in messages:
        if result := message.tool_result:
            yield _result(seq, result, result.call_id)
            continue
        parts = [part for part in message.parts if not isinstance(part, ToolCall)]
        text, images, calls = words(parts), _images(parts), message.tool_calls
        if is_from_model(message):
            if text or not calls:
                yield Entry(seq, "model", "prose", speaker, text, images)
        else:
            label = _label(message)
            yield Entry(seq, "user" if label == "user" else "plain", "prose", label, text, images)
        for call in calls:
            entry = Entry(seq, "model", "data", f"{speaker} calls {call.name}", call.arguments_json)
            yield entry._replace(about=call.id, needs_about=len(calls) > 1)


def _label(message: Message) -> str:
    """Of a message that no model wrote."""
    if message.source == "loop":
        return "nudge"
    return speaker_of(message) if message.role == "user" else message.role


def _result(seq: int, result: ToolResult, name: str) -> Entry:
    text, images = words([result, *result.attachments]), _images(result.attachments)
    if result.is_error:
        return Entry(seq, "bad", "data", f"error from {name}", text, images)
    return Entry(seq, "tool", "data", f"result of {name}", text, images)


def _images(parts: Iterable[Part]) -> tuple[Image, ...]:
    return tuple(part for part in parts if isinstance(part, Image))


# A whole log, with what each entry needs from the events around it.


_ARGUMENT_CHARS = 200
_SHORTEST_WAIT_MS = 1_000


def transcript(moments: Iterable[Moment]) -> list[Entry]:
    builder = _Builder()
    for moment in moments:
        builder.add_moment(moment)
    return list(_nested(builder.entries, 0, builder.starts, {}))


def named(call: ToolCall, *, is_whole: bool = False) -> str:
    """Its id, and the arguments that its function gets."""
    arguments = checked_json(call) or call.arguments_json
    return f"{call.id} {arguments if is_whole else brief(arguments, _ARGUMENT_CHARS)}"


def total_cost(moments: Iterable[Moment]) -> str | None:
    """Of every model call in these moments. None if no price is known."""
    rows = list(filter(None, map(spending_at, moments)))
    known = [row.cost for row in rows if row.cost is not None]
    is_whole = not any(row.cost is None and row.usage.total_tokens for row in rows)
    return ("" if is_whole else "at least ") + dollars(sum(known, Decimal())) if known else None


class _Builder:
    """Remembers what a later entry refers to, and the state no longer holds."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.starts: set[int] = set()  # the `seq` of each subagent's first entry
        self._queued: dict[int, int] = {}  # by a message's `seq`, its place in `entries`
        self._fresh = 0  # how many of the last entries are messages that found no turn running
        self._verdicts: dict[str, str] = {}  # by the call's key
        self._waiting_since: dict[str, int] = {}
        self._changed: set[str] = set()  # the calls whose arguments are no longer the model's
        self._briefed: dict[str, str] = {}  # the instructions last told, by the agent's name
        self._driven = State()  # after the latest event that a driver wrote

    def add_moment(self, moment: Moment) -> None:
        event = moment.event
        if moment.side_task:
            return  # a summary or the distiller at work; what it comes to is shown
        if isinstance(event, e.DriverStarted) and self._has_lost_a_reply(moment):
            text = "the process stopped before the model had replied"
            self._add(moment, [Entry(moment.seq, "bad", "note", "crash", text)])
        if isinstance(event, e.TurnStarted | e.Steered | e.MessageAdded):
            self._take(moment)
        if sent_back(moment.before, event):
            self._send_back(moment.path)
        self._add(moment, self._with_context(moment, list(entries(moment))))
        match event:
            case e.InputQueued() if moment.group is None:
                self._queue(moment, event)
            case e.InputGuarded() if event.queued in self._queued:
                self._reword(event)
            case e.ChildStarted(config=config):
                self.starts.add(moment.seq)
                self._brief(moment, config)
            case e.Configured(config) if moment.group is not None:
                self._brief(moment, config)
        if moment.logged.epoch:
            self._driven = moment.root

    def _add(self, moment: Moment, new: Iterable[Entry]) -> None:
        paths = (moment.path[: depth + 1] for depth in range(len(moment.path)))
        within = tuple((tree.at_path(moment.root, it) or State()).config.name for it in paths)
        for entry in new:
            self.entries.append(entry._replace(path=moment.path, within=within))
            self._fresh = 0

    def _brief(self, moment: Moment, config: Config) -> None:
        """A subagent or a group's speaker gets its instructions each time. They are told once."""
        if config.instructions != self._briefed.get(config.name, ""):
            self._briefed[config.name] = text = config.instructions
            label = f"instructions of {config.name}"
            self._add(moment, [Entry(moment.seq, "plain", "prose", label, text)])

    def _reword(self, event: e.InputGuarded) -> None:
        """A message that was stored before the guards saw it is told as they have left it."""
        entry = self.entries[place := self._queued[event.queued]]
        if event.message is not None:
            (new,) = said(entry.seq, [event.message])
            self.entries[place] = entry._replace(text=new.text, images=new.images)
        elif event.guarded.action == "blocked":
            self.entries[place] = entry._replace(label="kept out", text="", images=())

    def _send_back(self, path: tree.Path) -> None:
        latest_first = ((at, self.entries[at]) for at in reversed(range(len(self.entries))))
        place, entry = next(
            it for it in latest_first if it[1].tone == "model" and it[1].path == path
        )
        self.entries[place] = entry._replace(label=f"{entry.label}, sent back")

    def _has_lost_a_reply(self, moment: Moment) -> bool:
        return not cut_off(moment) and all(
            any(isinstance(task.command, CallModel) for task in agenda(state))
            for state in (self._driven, moment.before)
        )

    def _queue(self, moment: Moment, event: e.InputQueued) -> None:
        (entry,) = said(moment.seq, [event.message])
        label = "queued" if entry.label == "user" else entry.label
        about = f"from the timer of event {event.timer}" if event.timer else event.call_id or ""
        self._queued[moment.state.seq] = len(self.entries)
        self.entries.append(entry._replace(label=label, about=about, needs_about=bool(about)))
        self._fresh = self._fresh + 1 if moment.before.turn is None else 0

    def _take(self, moment: Moment) -> None:
        if moment.group is not None:  # whose speaker is prompted, and has no inbox to watch
            return self._add(moment, said(moment.seq, added_messages(moment.before, moment.state)))
        waited, news = [], said_in(moment.before, moment.event, moment.state)
        for seq in (each.seq for each in news if each.seq in self._queued):
            entry = self.entries[place := self._queued.pop(seq)]
            if place < len(self.entries) - self._fresh:
                waited.append(str(seq))
            else:
                label = "user" if entry.label == "queued" else entry.label
                self.entries[place] = entry._replace(seq=moment.seq, label=label, arrived=seq)
        if waited:
            text = f"the model now gets what was queued at event {', '.join(waited)}"
            self._add(moment, [Entry(moment.seq, "user", "note", "taken", text)])
        return None

    def _with_context(self, moment: Moment, new: list[Entry]) -> list[Entry]:
        if about := self._about(moment):
            new = [entry._replace(about=about[0], needs_about=about[1]) for entry in new]
        if new and (edit := _edit(moment)):
            new[-1] = new[-1]._replace(edit=edit)
        if new and (cost := _cost(moment)) is not None:
            new[-1] = new[-1]._replace(cost=cost)
        return new

    def _about(self, moment: Moment) -> tuple[str, bool] | None:
        event, turn = moment.event, moment.before.turn
        if calls := cut_off(moment):
            return "; ".join(map(self._named, calls)), True
        if isinstance(event, e.ChildStarted):
            return e.served_call(event.child) or "", True
        if not isinstance(event, e.CallEvent) or (call := call_of(moment)) is None:
            return None
        call = moment.state.call(call.request.id) or call  # with any edit
        if _edit(moment):
            self._changed.add(call.key)
        remarks = list(self._remarks(event, call))
        has_siblings = turn is not None and len(turn.calls) + len(turn.results) > 1
        needs_about = bool(remarks) or has_siblings or call.key in self._changed
        return ", ".join([self._named(call), *remarks]), needs_about

    def _named(self, call: Call) -> str:
        """The model's own arguments are whole in its reply. Others are whole here, or nowhere."""
        return named(call.request, is_whole=call.approval is not None or call.key in self._changed)

    def _remarks(self, event: e.CallEvent, call: Call) -> Iterator[str]:
        if isinstance(event, e.CallApproved | e.CallDenied):
            self._verdicts[call.key] = _verdict(event)
        elif isinstance(event, e.CallScreened) and event.needs_approval:
            self._verdicts.pop(call.key, None)
        if call.key in self._verdicts:
            yield self._verdicts[call.key]
        if call.status in ("awaiting", "deferred") and call.resolution is None:
            since = self._waiting_since.setdefault(call.key, event.at)
        else:
            since = self._waiting_since.pop(call.key, event.at)
        if event.at - since >= _SHORTEST_WAIT_MS:
            yield f"waited {duration(event.at - since)}"
        if isinstance(event, e.ToolFinished) and call.attempts > 1:
            yield f"attempt {call.attempts}"
        if isinstance(event, e.ToolFinished) and event.credit:
            yield f"not run again, on the credit of {event.credit}"
        if isinstance(event, e.ToolFinished) and call.background:
            yield "in the background"


def _edit(moment: Moment) -> tuple[str, str] | None:
    event, call = moment.event, call_of(moment)
    if call and isinstance(event, e.CallApproved | e.CallScreened) and event.arguments is not None:
        return checked_json(call.request) or call.request.arguments_json, event.arguments
    return None


def _verdict(event: e.CallApproved | e.CallDenied) -> str:
    if isinstance(event, e.CallApproved):
        verdict = "approved" if event.arguments is None else "edited and approved"
    else:
        verdict = "expired" if event.expired else "denied"
    return f"{verdict} by {event.by}" if event.by else verdict


def _cost(moment: Moment) -> Decimal | None:
    """A model call's. A summary's steps are not told, so it has the cost of them all."""
    event = moment.event
    if isinstance(event, e.Summarized | e.SummaryFailed):
        child = moment.before.children.get(e.SUMMARY)
        return child.bill.cost if child else None
    return event.cost if isinstance(event, e.ModelCalled | e.ReplyDiscarded) else None


def _nested(
    flat: Sequence[Entry], depth: int, starts: set[int], openings: dict[tree.Path, Entry]
) -> Iterator[Entry]:
    """Subagents that work side by side are untangled, but no step passes one of their parent's."""
    for is_own, run in groupby(flat, lambda entry: len(entry.path) == depth):
        if is_own:
            yield from run
            continue
        by_child: dict[tree.Path, list[Entry]] = {}
        for entry in run:
            by_child.setdefault(entry.path[: depth + 1], []).append(entry)
        for path, steps in by_child.items():
            if steps[0].seq in starts and steps[0].path == path:
                openings[path] = steps[0]
            else:
                opening = openings[path]
                label = f"{opening.label.removeprefix('to ')} goes on"
                yield opening._replace(seq=steps[0].seq, style="note", label=label, text="")
            yield from _nested(steps, depth + 1, starts, openings)
