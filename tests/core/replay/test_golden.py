"""Format 1, pinned. A released golden file is never edited: a new event gets a new file."""

import asyncio
import json
import re
from typing import get_args

import pytest

from support.recordings import GOLDEN
from support.stored_format import event_classes, log_of_0_2_0, log_of_0_3_0, the_format
from turnfold import Agent, Conversation, read_log, write_log
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core import replay, request_at
from turnfold.core.log.codec import PART_TYPES
from turnfold.core.values.messages import Part
from turnfold.testing import ScriptedModel, assert_promises

LOGS = sorted(GOLDEN.glob("*.jsonl"))


def golden(name):
    return json.loads((GOLDEN / name).read_bytes())


def test_no_field_or_default_has_changed():
    """A line leaves defaults out, so changing one would change what every old log says."""
    assert the_format() == golden("format-0.3.0.json"), "see tests/support/stored_format.py"


def differences(released, today):
    """Choices may grow. A value may gain a field that has a default. Nothing else may change."""
    for name, fields in released.items():
        for field, was in fields.items():
            if not is_kept(was, today.get(name, {}).get(field, "")):
                yield f"{name}.{field}"
        added = today.get(name, {}).items()
        yield from (f"{name}.{it}" for it, now in added if it not in fields and " = " not in now)


def is_kept(was, now):
    (old_type, _, old_default), (new_type, _, new_default) = (
        each.partition(" = ") for each in (was, now)
    )
    old, new = set(old_type.split(" | ")), set(new_type.split(" | "))
    has_more_choices = old <= new and all(choice.startswith("'") for choice in new - old)
    if not (old_default and new_default):
        return has_more_choices and old_default == new_default
    return has_more_choices and is_within(json.loads(old_default), json.loads(new_default))


def is_within(old, new):
    """A default that is itself a value lists that value's new fields too."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(name in new and is_within(it, new[name]) for name, it in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return type(old) is type(new) and old == new


@pytest.mark.parametrize("name", ["format-v1.json", "format-0.2.0.json"])
def test_each_released_format_is_a_part_of_today_s(name):
    assert list(differences(golden(name), the_format())) == []


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ({"a": "int = 0"}, {"a": "int = 1"}),
        ({"a": "int = 0"}, {"a": "int"}),
        ({"a": "int"}, {"a": "int | null"}),
        ({"a": "'x' | 'y'"}, {"a": "'x'"}),
        ({"a": 'Usage = {"n": 0}'}, {"a": 'Usage = {"n": false}'}),
        ({"a": "int"}, {}),
        ({}, {"a": "int"}),
    ],
)
def test_each_kind_of_change_to_it_would_be_noticed(was, now):
    assert list(differences({"event": was}, {"event": now})) == ["event.a"]


def test_the_golden_log_of_0_2_0_reads_as_it_was_meant():
    events = read_log(GOLDEN / "conversation-0.2.0.jsonl").unwrap()
    assert events == log_of_0_2_0()
    assert_promises(events)
    state = replay(events).unwrap()
    assert [
        message.text for message in state.messages if message.role in ("user", "assistant")
    ] == [
        "Grace here.",
        "Refund order 7 to card ****.",
        "All done.",
        "The export has finished.",
        "Remind them of the survey.",
    ]
    assert state.analytics.usage.input_tokens == 5 * 40 + 50


def test_the_golden_log_of_0_3_0_reads_as_it_was_meant():
    events = read_log(GOLDEN / "conversation-0.3.0.jsonl").unwrap()
    assert events == log_of_0_3_0()
    assert_promises(events)
    assert replay(events).unwrap().owner == "returns"


def test_the_reference_names_every_event_and_field():
    rows = (GOLDEN.parent.parent / "docs/contributing/events.md").read_text("utf-8").splitlines()
    named = [set(re.findall(r"`(\w+)", row)) for row in rows if row.startswith("| ")]
    call_fields = {
        "model",
        "basis",
        "streamed",
        "took_ms",
        "cost",
    }  # they have a table of their own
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
    inner = {it["data"]["event"]["type"] for it in records if it["type"] == "child_step"}
    assert {it["type"] for it in records} | inner == {each.type for each in event_classes()}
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
