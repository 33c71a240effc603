"""Which texts a redaction reaches, and what a guard's verdict overwrites."""

import re
from pathlib import Path

import pytest
from attrs import evolve

from support.simulation.run import simulate
from turnfold import Document, Image, read_log
from turnfold.core import Message, Text, ToolCall, ToolResult, encode_event, replay
from turnfold.core.log.redaction import (
    KEPT_OUT,
    Redaction,
    Redactor,
    first_kept_out,
    may_expire,
    overwritten,
)
from turnfold.core.values import events as e
from turnfold.core.values.messages import Opaque, Transfer, said

GOLDEN = Path(__file__).parents[1] / "golden"


def hide(text):
    return re.sub(r"\b4111\b", "#", text)


def stamped(*events, start=1):
    return [evolve(it, seq=seq, id=f"e{seq}") for seq, it in enumerate(events, start)]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ('{"card": 4111,  "n": -1.5e3, "ok": true}', '{"card": "#",  "n": -1.5e3, "ok": true}'),
        (r'["a\n4111", "\u00344111", "\u0034111"]', r'["a\n#", "\u00344111", "#"]'),
        (r'{"body": "{\"x\": \"a\\n4111\"}"}', r'{"body": "{\"x\": \"a\\n#\"}"}'),
        ('{"4111": "visa", "a-4111": 1}', '{"#": "visa", "a-4111": 1}'),
        (r'{"cut": "a\n4111", "short 4111', r'{"cut": "a\n#", "short #'),
        (r'said "\q 4111" and 4111', r'said "\q #" and #'),
        ("4111", "#"),
    ],
)
def test_a_result_is_read_as_a_person_reads_it(given, wanted):
    assert Redactor(hide).value(ToolResult("4111", given)) == ToolResult("4111", wanted)


def test_a_result_that_is_json_stays_json():
    assert Redactor(hide).value(ToolResult("c", "4111", is_json=True)).content == '"#"'


def test_ids_keys_and_names_are_never_given():
    seen = []
    call = ToolCall("id", "name", {"parameter": ["argument", 7]})
    for event in [
        e.Opened("user", owner="owner"),
        e.InputQueued(Message("user", (Image(url="url"), Text(""))), key="key"),
        e.ModelReplied(Message("tool_call", (Text("text"), call, Transfer("from", "to")))),
        e.CallDenied("id", "reason", by="by"),
        e.ValueSet("state", "key", '"value"'),
    ]:
        assert Redactor(lambda text: seen.append(text) or text).value(event) is event
    assert seen == ["url", "text", "argument", "7", "reason", "value"]


def test_sealed_reasoning_goes_and_so_do_a_providers_own_parts_that_hold_the_text():
    text, clean = Text("Hi"), Opaque("p", '{"note": "fine"}')
    for part, kept in [
        (Opaque("p", '{"thinking": "fine"}', bound=True), ()),
        (Opaque("p", '{"note": "4111"}'), ()),
        (clean, (clean,)),
    ]:
        assert Redactor(hide).value(Message("assistant", (text, part))).parts == (text, *kept)


def test_a_text_file_is_changed_in_whatever_encoding_it_has():
    for encoding in ("utf-8", "utf-16"):
        file = Redactor(hide).value(Document("Zoë,4111".encode(encoding), "text/csv", name="4111"))
        assert file == Document("Zoë,#".encode(), "text/csv", name="#")
    pdf = Document(b"%PDF 4111")
    assert Redactor(hide).value(pdf) is pdf


def logs():
    paths = [*GOLDEN.glob("*.jsonl"), *GOLDEN.glob("*/logs/*.jsonl")]
    yield from (read_log(path).unwrap() for path in sorted(paths))
    yield from (simulate(seed).disk.events for seed in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("change", [lambda text: "", lambda text: '"\\\ud800', str.upper])
def test_any_log_still_replays_whatever_becomes_of_its_texts(change):
    for events in logs():
        before = replay(events).unwrap()
        redactor = Redactor(change)
        changed = [redactor.value(event) for event in events]
        after = replay(changed).unwrap()
        assert all(map(encode_event, changed)) and (redactor.count or len(events) < 9)
        assert (after.seq, may_expire(after)) == (before.seq, may_expire(before))


def test_a_call_whose_outcome_is_unknown_is_not_changed_while_it_is_refused():
    events = stamped(
        e.Opened(),
        e.InputQueued(said("user", "Pay")),
        e.TurnStarted(),
        e.ModelReplied(Message("tool_call", (ToolCall("c", "pay", {"card": 4111}),))),
        e.ToolStarted("c"),
        e.ToolFinished(ToolResult("c", "lost", True), "unknown"),
        e.ModelReplied(said("assistant", "Sorry.")),
        e.TurnEnded(1),
    )
    assert Redaction(hide).take(events).kind == "busy"
    assert Redaction(lambda text: text.replace("Sorry", "Oh")).take(events) is None


def test_it_goes_on_only_with_the_log_that_it_has_read():
    events = stamped(e.Opened(), e.MessageAdded(said("user", "4111")), e.Paused())
    redaction = Redaction(hide)
    assert redaction.goes_on_with(events) and redaction.take(events[:2]) is None
    assert redaction.goes_on_with(events[1:])
    for other in ([], [evolve(events[1], id="other")], [events[1], e.Redacted(seq=3)]):
        assert not redaction.goes_on_with(other)
    assert redaction.take(events[1:]) is redaction.take(events[2:]) is None
    assert redaction.beside(["4111"]) == redaction.beside(["4111"]) == ["#"]
    event, status = redaction.conclusion(9)
    assert (event.seq, event.texts, status.status) == (4, 2, "paused")
    assert Redaction(hide).take(stamped(e.Opened(), e.TurnEnded(7))).kind == "corrupt_log"
    with pytest.raises(TypeError, match="must give a str"):
        Redaction(len).take(events)


RAW, BLOCKED = said("user", "4111"), e.Guarded("blocked")


def overwrite(earlier, *verdicts):
    earlier, verdicts = stamped(*earlier), stamped(*verdicts, start=len(earlier) + 1)
    return first_kept_out(verdicts, earlier), overwritten(earlier, verdicts)


def test_a_verdict_overwrites_every_copy_of_its_text():
    first, changed = overwrite(
        [
            e.InputScheduled(RAW, 5),
            e.InputQueued(RAW, timer=1),
            e.InputQueued(RAW),
            e.InputGuarded(e.Guarded("replaced"), 2, RAW),
        ],
        e.InputGuarded(BLOCKED, 2, Message("user", ())),
        e.InputGuarded(e.Guarded(), 3),
        e.InputGuarded(BLOCKED),
    )
    assert (first, [(it.seq, it.message.text) for it in changed]) == (
        1,
        [(1, KEPT_OUT), (2, KEPT_OUT), (4, KEPT_OUT)],
    )


def test_an_import_keeps_its_other_messages():
    reworded = e.InputGuarded(e.Guarded("replaced"), 1, said("user", "#"), index=2)
    _, [imported] = overwrite([e.Imported((RAW,) * 4)], e.InputGuarded(BLOCKED, 1), reworded)
    assert [it.text for it in imported.messages] == [KEPT_OUT, "4111", "#", "4111"]


def test_a_result_from_outside_is_overwritten_at_any_depth():
    hidden = ToolResult("c", "#")
    resolved = e.ChildStep("call:a", e.CallResolved(ToolResult("c", "4111")))
    verdict = e.ChildStep("call:a", e.ToolFinished(hidden, guarded=BLOCKED, resolved=1))
    _, [changed] = overwrite([resolved], verdict)
    assert changed.event.result == hidden and changed.event.digest


def test_a_signal_is_overwritten_with_the_wait_that_took_it():
    earlier = [e.Signalled("paid", "4111", True), e.CallResolved(ToolResult("c", "4111"), signal=1)]
    verdict = e.ToolFinished(ToolResult("c", "#"), guarded=e.Guarded("replaced"), resolved=2)
    first, [signal, resolved] = overwrite(earlier, verdict)
    assert (first, signal.text, signal.is_json, resolved.result.content) == (1, "#", False, "#")
