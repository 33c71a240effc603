"""Format 1, pinned. A released golden file is never edited: a new event gets a new file."""

import asyncio
import json
import re
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import attrs
import pytest

from support.recordings import GOLDEN
from turnfold import Agent, Conversation, read_log, write_log
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core import Event, replay, request_at
from turnfold.core.formats.plain import PART_TYPES
from turnfold.core.values.messages import Part
from turnfold.testing import ScriptedModel

LOGS = sorted(GOLDEN.glob("*.jsonl"))


def golden(name):
    return json.loads((GOLDEN / name).read_bytes())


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
    return {
        each.alias: getattr(value, each.name) for each in attrs.fields(type(value)) if each.init
    }


def test_no_field_or_default_has_changed():
    """A line leaves defaults out, so changing one would change what every old log says."""
    assert the_format() == golden("format-v1.json")


def test_the_reference_names_every_event_and_field():
    rows = (GOLDEN.parent.parent / "docs" / "log-format.md").read_text("utf-8").splitlines()
    named = [set(re.findall(r"`(\w+)", row)) for row in rows if row.startswith("| ")]
    call_fields = {"model", "basis", "streamed", "took_ms"}  # they have a table of their own
    for name, fields in the_format().items():
        wanted = {name.removesuffix(" part"), *fields} - call_fields
        assert name == "every event" or any(wanted <= row for row in named), wanted


@pytest.mark.parametrize("path", LOGS, ids=lambda path: path.name)
def test_a_golden_log_replays_and_is_written_back_byte_for_byte(path, tmp_path):
    events = read_log(path).unwrap()
    assert replay(events).unwrap().seq == len(events)
    write_log(events, tmp_path / "copy.jsonl")
    assert (tmp_path / "copy.jsonl").read_bytes().splitlines() == path.read_bytes().splitlines()


def test_every_type_of_event_and_of_part_has_a_golden_line():
    records = [json.loads(line) for path in LOGS for line in path.read_bytes().splitlines()]
    assert {record["type"] for record in records} == {each.type for each in event_classes()}
    messages = [each for record in records for each in record["data"].get("messages", ())]
    parts = {part["type"] for message in messages for part in message["parts"]}
    assert parts == {PART_TYPES[each] for each in get_args(Part)}


def test_the_golden_conversation_adds_up_to_the_golden_export():
    store, agent = MemoryStore(), Agent(ScriptedModel([]), name="billing", instructions="Bill.")
    asyncio.run(store.append("old", read_log(GOLDEN / "conversation-v1.jsonl").unwrap()))
    expected = golden("export-v1.json")
    with Conversation(agent, id="old", store=store) as chat:
        assert chat.export_conversation() | {"exported_at": expected["exported_at"]} == expected


def test_the_golden_export_is_imported_whole():
    expected = golden("export-v1.json")
    with Conversation(Agent(ScriptedModel([]))) as chat:
        chat.import_conversation((GOLDEN / "export-v1.json").read_bytes()).unwrap()
        exported = chat.export_conversation()
    expected["analytics"]["is_active"] = True  # an import reopens
    assert exported | {"exported_at": expected["exported_at"]} == expected


def test_the_golden_group():
    group = replay(read_log(GOLDEN / "group-v1.jsonl").unwrap()).unwrap()
    assert [str(entry) for entry in group.full_history] == [
        "Host: Welcome.",
        "Ada: It is three.\n  Plainly.",
        "Bob: Surely it is not.",
        "Host: Again.",
    ]
    assert [str(entry) for entry in group.history] == ["Host: Again."]


def test_a_golden_speakers_prompt_is_rebuilt_from_the_transcript():
    events = read_log(GOLDEN / "group-v1.jsonl").unwrap()
    bobs = [each for each in events if each.type == "group_episode_started"][1]
    assert request_at(events, bobs.seq + 4).unwrap().messages[0].text == (
        "You are Bob, one voice in a conversation. Topic: sums\n\nThe conversation so far:\n"
        "Host: Welcome.\nAda: It is three.\n  Plainly.\n\nWhat is 1 + 2?"
    )
