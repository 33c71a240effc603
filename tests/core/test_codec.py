"""Events as lines of JSON, and what is said of a line that is not one."""

import json

import pytest
from returns.result import Success

from support.walks import seeded_log
from turnfold.core import (
    Fault,
    InputQueued,
    Message,
    ModelFailed,
    Paused,
    Problem,
    decode_event,
    encode_event,
)

USER = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
FAULT = {"problem": {"kind": "model_error", "message": "no"}}


def line(type="paused", data=None, **envelope):
    record = {"v": 1, "seq": 1, "id": "a", "at": 0, "type": type, "data": data or {}} | envelope
    return json.dumps({key: value for key, value in record.items() if value is not ...})


def queued(*parts):
    return line("input_queued", {"message": {"role": "user", "parts": list(parts)}})


def costing(cost):
    return line("model_failed", {"fault": FAULT, "cost": cost})


CORRUPT = {
    "a cost in words": (costing("much"), "not a number"),
    "a cost without end": (costing("Infinity"), "not a number"),
    "empty": ("", "not JSON"),
    "torn": (line()[:-5], "not JSON"),
    "not UTF-8": (b'{"v":"\xff"}', "not JSON"),
    "nested without end": ("[" * 100_000, "not JSON"),
    "a list": ("[]", "no format version"),
    "no version": (line(v=...), "no format version"),
    "a version as text": (line(v="1"), "no format version"),
    "a version as true": (line(v=True), "no format version"),
    "no type": (line(type=...), "'type' is missing"),
    "no seq": (line(seq=...), "'seq' is missing"),
    "seq as text": (line(seq="1"), "seq: expected int, found str"),
    "seq as true": (line(seq=True), "seq: expected int, found bool"),
    "a missing field": (line("tool_started"), "call_id"),
    "null for text": (line("tool_started", {"call_id": None}), "call_id: expected str"),
    "text for an object": (line("input_queued", {"message": "Hi"}), "message: expected dict"),
    "text for a list": (line("imported", {"messages": "Hi"}), "messages: expected list"),
    "text for a float": (line("model_failed", {"fault": FAULT, "jitter": "1"}), "expected float"),
    "a number for a choice": (
        line("model_replied", {"message": USER, "stop": 1}),
        "stop: expected",
    ),
    "a part without a type": (queued({"text": "Hi"}), "message: parts: expected str"),
    "an image of nothing": (queued({"type": "image"}), "the image is empty"),
    "data as a list": (line(data=[1]), ""),
    "a type as a list": (line(type=[]), ""),
}
UNSUPPORTED = {
    "a newer version": (line(v=2), "format 2"),
    "an unknown event": (line("teleported"), "'teleported' is unknown"),
    "an unknown part": (queued({"type": "hologram"}), "'hologram' is none of text, image"),
    "an unknown choice": (line("model_replied", {"message": USER, "stop": "bored"}), "'bored'"),
}


@pytest.mark.parametrize(("text", "cause"), CORRUPT.values(), ids=CORRUPT)
def test_a_damaged_line_is_a_corrupt_log(text, cause):
    problem = decode_event(text).failure()
    assert problem.kind == "corrupt_log"
    assert cause in problem.message


@pytest.mark.parametrize(("text", "cause"), UNSUPPORTED.values(), ids=UNSUPPORTED)
def test_a_line_from_a_newer_release_says_to_upgrade(text, cause):
    problem = decode_event(text).failure()
    assert problem.kind == "unsupported_log"
    assert cause in problem.message and "upgrade turnfold" in problem.message


def test_unknown_fields_are_ignored():
    assert decode_event(line(data={"why": 1}, trace="x")) == Success(Paused(seq=1, id="a"))


def test_a_line_holds_the_envelope_and_what_is_not_at_its_default():
    event = ModelFailed(Fault(Problem("model_error", "no")), seq=1, id="a", epoch=7)
    assert json.loads(encode_event(event)) == json.loads(
        line("model_failed", {"epoch": 7, "fault": FAULT})
    )


def test_numbers_and_nulls_read_as_another_json_writer_may_leave_them():
    data = {"fault": FAULT | {"retry_after_ms": None}, "jitter": 1}
    event = decode_event(line("model_failed", data)).unwrap()
    assert (repr(event.jitter), event.fault.retry_after_ms) == ("1.0", None)


def test_generated_events_survive_the_codec_and_another_json_writer():
    for event in (event for seed in range(15) for event in seeded_log(seed)):
        text = encode_event(event)
        assert decode_event(text.encode()) == Success(event)
        assert decode_event(json.dumps(json.loads(text), sort_keys=True)) == Success(event)


def test_a_part_of_no_known_type_is_not_written():
    with pytest.raises(TypeError, match="found str"):
        encode_event(InputQueued(Message("user", ("bare text",))))
