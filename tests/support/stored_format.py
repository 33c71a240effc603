"""The stored format as data, and logs that show all that each release added to it.

Until 0.3.0 is out, `python tests/support/stored_format.py` writes its two golden files again.
"""

import json
from decimal import Decimal
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import attrs

from turnfold import Image, ToolCall, ToolResult, write_log
from turnfold.core import Config, Event, Fault, Problem, ToolSpec, Usage, replay
from turnfold.core.log.codec import PART_TYPES
from turnfold.core.machine.rewinds import rewind
from turnfold.core.machine.tree import nest
from turnfold.core.values import events as e
from turnfold.core.values.config import CompactionSpec, SubagentSpec
from turnfold.core.values.messages import Blob, from_model, said, user_message
from turnfold.core.values.programs import SLEEP, WAIT_FOR, Reading


def event_classes(base=Event):
    for each in base.__subclasses__():
        if "type" in vars(each) and each.__module__.startswith("turnfold."):
            yield each
        yield from event_classes(each)


def the_format():
    """Every event and every value inside one: each field's name, type and default."""
    shapes = {}

    def kind(annotation):
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Literal:
            return " | ".join(map(repr, arguments))
        if origin in (Union, UnionType):
            return " | ".join(map(kind, arguments))
        if origin is tuple:
            return f"list of {kind(arguments[0])}"
        if annotation is Blob:
            return "str"
        if annotation is Event:
            return "event"
        if attrs.has(annotation):
            name = f"{PART_TYPES[annotation]} part" if annotation in PART_TYPES else None
            return shape(name or annotation.__name__, annotation)
        return "null" if annotation is NoneType else annotation.__name__

    def default(field):
        value = field.default
        if isinstance(value, attrs.Factory):
            if value.takes_self:
                return ", derived if absent"
            value = value.factory()
        return "" if value is attrs.NOTHING else f" = {json.dumps(value, default=stored_fields)}"

    def shape(name, cls):
        inherited = () if cls is Event or not issubclass(cls, Event) else attrs.fields_dict(Event)
        own = [each for each in attrs.fields(cls) if each.init and each.name not in inherited]
        shapes[name] = {each.alias: kind(each.type) + default(each) for each in own}
        return name

    shape("every event", Event)
    for each in event_classes():
        shape(each.type, each)
    return shapes


def stored_fields(value):
    if isinstance(value, Blob):
        return value.base64
    return {
        each.alias: getattr(value, each.name) for each in attrs.fields(type(value)) if each.init
    }


def log_of_0_2_0():
    def asks(id, name, **arguments):
        message = from_model((ToolCall(id, name, arguments),))
        return e.ModelReplied(message, usage=Usage(40, 9), cost=Decimal("0.0012"))

    def answers(text):
        return [e.ModelReplied(said("assistant", text)), e.TurnEnded(1)]

    passed, replaced = e.Guarded(), e.Guarded("replaced")
    refund = ToolSpec("refund", guarded=True, approval_timeout=60.0, exclusive=True)
    tools = (
        ToolSpec("clerk", subagent=SubagentSpec(asks=True, timeout_ms=600_000)),
        ToolSpec("export", background=True),
        ToolSpec("finish", final=True, searchable=True),
    )
    config = Config(
        tools=tools,
        compaction=CompactionSpec(1000, 2, keep_tool_results=0, within_turn=True),
        guards=("input",),
        max_repeats=3,
        max_cost=Decimal("0.5"),
    )
    clerk = Config("clerk", tools=(refund,), foreground_only=True)
    reminder = user_message("Remind them of the survey.", "app")
    events = [
        e.Opened("ada"),
        e.Configured(config),
        e.ClientToolsSet((ToolSpec("pick_a_date", client=True),)),
        e.MessageAdded(said("assistant", "Grace here."), "Grace"),
        e.InputScheduled(reminder, 1_767_225_600_030, key="survey", guarded=passed),
        e.InputScheduled(reminder, 1_767_312_000_000, key="again", guarded=passed),
        e.Unscheduled("again"),
        e.InputQueued(said("user", "Refund order 7 to card 4242.")),
        e.DriverStarted(),
        e.InputGuarded(replaced, 8, said("user", "Refund order 7 to card ****.")),
        e.TurnStarted(),
        e.Prepared("It is Monday.", disabled=("export",)),
        asks("a", "clerk", task="Refund order 7."),
        e.ToolStarted("a"),
        e.ChildStarted("call:a", clerk, "Refund order 7."),
        *nest(
            ("call:a",),
            [
                asks("b", "refund", order=7),
                e.CallScreened("b", True, checked='{"order":7,"amount":90}'),
                e.CallApproved("b", by="Grace", arguments='{"order":7,"amount":80}'),
                e.CallScreened("b", False, checked='{"order":7,"amount":80}'),
                e.ToolStarted("b"),
                e.CallDeferred("b", timeout_ms=86_400_000),
                e.CallResolved(ToolResult("b", "paid")),
                e.ToolFinished(ToolResult("b", "paid")),
                *answers("It is refunded."),
            ],
        ),
        e.ToolFinished(ToolResult("a", "It is refunded. " * 9), usage=Usage(40, 9)),
        e.Prepared(),
        asks("c", "export"),
        e.CallScreened("c", False),
        e.CallBackgrounded(ToolResult("c", "It is under way.")),
        e.ToolStarted("c"),
        e.ResultsShortened(0, 4),
        e.ChildStarted("summary", Config(), "Sum this up.", e.Chunk(4, 0, 4000)),
        *nest(("summary",), answers("Order 7 is refunded.")),
        e.Summarized("Order 7 is refunded.", 4),
        e.ModelFailed(Fault(Problem("model_error", "it is busy"), "transient")),
        asks("d", "search_tools", query="finish"),
        e.ToolsFound(("finish",)),
        e.ToolFinished(ToolResult("d", "finish can now be called."), "not_run"),
        asks("f", "finish"),
        e.ToolStarted("f"),
        e.ToolFinished(ToolResult("f", "All done.")),
        e.Answered("All done."),
        e.TurnEnded(1),
        e.ToolFinished(ToolResult("c", "exported")),
        e.InputQueued(user_message("The export has finished.", "app"), call_id="c"),
        e.InputQueued(reminder, guarded=passed, timer=5),
        e.TurnStarted(),
        e.TurnEnded(2, Problem("cancelled", "the turn was cancelled")),
        e.ReplyDiscarded("assistant", "scripted", Usage(50, 4), Decimal("0.001")),
    ]
    return _stamped(events)


def log_of_0_3_0():
    config = Config("returns", tools=(ToolSpec("refund", guarded=True),), guards=("input", "call"))
    ours = e.Guarded(by=e.signature("5d41", "returns"))
    down = Problem("model_error", "it is busy")
    refused = Fault(Problem("model_error", "no such image"), about="request")
    photo = user_message(["Refund this.", Image(url="https://example.com/kettle.png")])

    def asks(id):
        return e.ModelReplied(from_model((ToolCall(id, "refund", {"sum": 900}),)))

    capped = {"arguments": '{"sum":100}', "checked": '{"sum":100}', "proposed": '{"sum":900}'}
    events = [
        e.Opened("ada", owner="shop"),
        e.Configured(Config("shop")),
        e.Transferred("returns", owner="returns"),
        e.Configured(config),
        e.Paused(),
        e.InputQueued(said("user", "Anyone there?"), guarded=ours),
        e.MessageAdded(said("assistant", "Grace here."), "Grace", key="hello", answers=True),
        e.Resumed(),
        e.MessageAdded(said("user", "My card is 4242.")),
        e.InputQueued(photo, guarded=ours),
        e.DriverStarted(token="5d41"),
        e.InputGuarded(e.Guarded("replaced"), 9, said("user", "My card is ****.")),
        e.TurnStarted(),
        e.ModelFailed(Fault(down, "transient"), retry_for_ms=3_600_000),
        e.TurnPostponed(1_767_225_600_016, down),
        e.RetryDue(),
        e.ModelFailed(refused),
        e.LeftOut("attachments"),
        asks("a"),
        e.CallScreened("a", False, guarded=e.Guarded("replaced"), **capped),
        e.ToolStarted("a"),
        e.ToolFinished(ToolResult("a", "It may have taken effect."), "unknown"),
        asks("b"),
        e.CallScreened("b", True, guarded=e.Guarded("replaced"), repeats=("a",), **capped),
        e.CallApproved("b", by="Grace"),
        e.CallScreened("b", False, checked='{"sum":100}', repeats=("a",)),
        e.ToolStarted("b"),
        e.ToolFinished(ToolResult("b", "paid")),
        e.TurnEnded(1, Problem("cancelled", "the turn was cancelled"), unfinished="It is ref"),
        e.Redacted(1, inputs=(3,)),
    ]
    events = _with_a_workflow(_with_a_rewind(events))
    taken_back = e.InputQueued(said("user", "Never mind."), key="m"), e.Unqueued((len(events) + 1,))
    return _stamped([*events, *taken_back])


def _with_a_rewind(events):
    """A line joins a turn, whose call spends the credit of one that was rewound."""
    stamped = _stamped(events)
    (rewound,) = rewind(replay(stamped).unwrap(), stamped, 10)
    (credit,), paid = rewound.credits, ToolResult("c", "paid")
    return [
        *events,
        rewound,
        e.InputQueued(said("user", "Refund it")),
        e.TurnStarted(),
        e.InputQueued(said("user", "please."), joins=True),
        e.Steered(joined=1),
        e.ModelReplied(from_model((ToolCall("c", "refund", {"sum": 900}),))),
        e.ToolFinished(paid, "not_run", credit="b", ran_at=credit.at),
        e.ModelReplied(said("assistant", "It was refunded.")),
        e.TurnEnded(2),
    ]


def _with_a_workflow(events):
    def asks(seen, *calls):
        return e.ModelReplied(from_model(calls), seen=seen)

    wait, nap = ToolCall("w", WAIT_FOR, {"name": "parcel"}), ToolCall("s", SLEEP, {"seconds": 0})
    parcel, woken = ToolResult("w", '{"ok":true}', is_json=True), ToolResult("s", "(no output)")
    return [
        *events,
        e.Signalled("parcel", parcel.content, is_json=True, key="scan-1"),
        e.Configured(Config("returns", tools=(ToolSpec("weigh"),), program="workflow")),
        e.InputQueued(said("user", "7")),
        e.TurnStarted(takes_one=True),
        e.ProgramRan(0, readings=(Reading(0, "{}"),)),
        asks(0, wait, nap, ToolCall("d", "weigh")),
        e.ToolStarted("w"),
        e.CallDeferred("w"),
        e.CallResolved(parcel, signal=len(events) + 1),
        e.ToolFinished(parcel),
        e.ToolStarted("d"),
        e.ToolFinished(ToolResult("d", "The scales are off.", is_error=True)),
        e.ProgramFailed(Problem("program_error", "returns raised CallFailed"), "d", seen=2),
        e.Resumed(),
        e.ProgramRan(2, unasked=("s",)),
        asks(2, ToolCall("f", "weigh")),
        e.ToolStarted("f"),
        e.ToolFinished(ToolResult("f", "Its result was lost.", is_error=True, is_lost=True)),
        e.ProgramRan(3),
        e.ToolStarted("s"),
        e.CallDeferred("s", 0),
        e.CallResolved(woken, expired=True),
        e.ToolFinished(woken),
        e.ProgramRan(4, returned_json=True),
        e.ModelReplied(said("assistant", "7"), seen=4),
        e.TurnEnded(3),
    ]


def _stamped(events):
    stamped = [
        attrs.evolve(event, seq=seq, id=f"{seq:016x}", at=1_767_225_600_000 + seq)
        for seq, event in enumerate(events, 1)
    ]
    replay(stamped).unwrap()
    return stamped


if __name__ == "__main__":
    golden = Path(__file__).parents[1] / "golden"
    text = json.dumps(dict(sorted(the_format().items())), indent=2)
    (golden / "format-0.3.0.json").write_text(f"{text}\n", "utf-8")
    write_log(log_of_0_3_0(), golden / "conversation-0.3.0.jsonl")
