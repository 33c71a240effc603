"""The words in which `turnfold show` and the inspector tell the golden logs."""

import pytest

from support.recordings import GOLDEN
from turnfold import read_log
from turnfold.core import decide
from turnfold.core.views.replay.moments import unfold
from turnfold.core.views.replay.narration import gist, meaning, tone_of
from turnfold.core.views.replay.transcript import transcript as tell

# At some events of each log: the tone, the gist, and what happens next.
TOLD = {
    "conversation": {
        2: ("plain", "desk", "wait for the user"),
        9: ("plain", 'user.name = "Zoë"', "wait for the user"),
        14: ("bad", "overloaded", "call the model"),
        15: ("model", "Let me look.\nscan()", "run scan"),
        16: ("tool", "scan", "wait for the running tools"),
        21: ("wait", "refund needs approval", "ask whether refund needs approval"),
        26: ("tool", "refund", "wait for approval of refund"),
        27: ("bad", "refund: not that one", "append tool_finished"),
        29: ("bad", "refund", "call the model"),
        41: ("plain", "", "summarise the first 8 messages"),
        43: ("bad", "model_error: no credit", "wait for the user"),
        48: ("plain", "last-n", "nothing: it is paused"),
        54: ("plain", "to billing", "append tool_finished"),
        55: ("tool", "transfer_to_billing", "hand over to billing"),
        57: ("model", "About ten.", "check the answer against the output type"),
        61: ("plain", "valid", "append turn_ended"),
        74: ("plain", "", "put facts in memory"),
        80: ("bad", "model_error: the message is too large", "wait for the user"),
        83: ("plain", "the history from message 22 on is no longer sent", "append turn_started"),
        88: ("plain", "from order-7", "wait for the user"),
        89: ("plain", "24 messages", "wait for the user"),
    },
    "group": {
        1: ("plain", "sums", "wait for the user"),
        2: ("user", "Welcome.", "wait for the user"),
        3: ("user", "Ada", "wait for the user"),
        30: ("plain", "the summary now stands for 3 lines", "wait for the user"),
    },
}


def moments(name):
    return unfold(read_log(GOLDEN / f"{name}-v1.jsonl").unwrap())


def transcript(name, first, last):
    return [(it.label, it.text) for it in tell(moments(name)) if first <= it.seq <= last]


@pytest.mark.parametrize("name", TOLD)
def test_an_event_has_a_tone_a_gist_and_a_next_step(name):
    told = {
        it.seq: (tone_of(it.event), gist(it), meaning(decide(it.state))) for it in moments(name)
    }
    assert {seq: told[seq] for seq in TOLD[name]} == TOLD[name]


def test_what_is_not_text_is_named():
    ((_, question), *rest) = transcript("conversation", 13, 18)
    assert "[image: image/png]" in question and "[document: " in question
    assert rest == [
        ("model failed", "overloaded"),
        ("desk", "[anthropic's own part, such as thinking]\nLet me look."),
        ("desk calls scan", '{"order":"7"}'),
        ("queued", "It was a gift."),
        ("result of scan", "Receipt 7\n[image: image/png]"),
    ]


def test_a_summary_and_its_failure_are_in_the_transcript():
    assert transcript("conversation", 41, 46) == [
        ("summary failed", "model_error: no credit"),
        ("summary", "Order 7 was refunded."),
    ]


def test_an_import_tells_its_results_and_transfers():
    told = dict(transcript("conversation", 89, 89))
    assert told["result of call_1"] == "refunded 7"
    assert told["error from call_2"].endswith("denied: not that one")
    assert told["transfer"] == "from desk to billing"


def test_a_speech_repeats_neither_instructions_nor_the_transcript():
    (label, prompt), (first_time, _), speech = transcript("group", 14, 21)
    assert [it for it, _ in transcript("group", 1, 999)].count(first_time) == 1
    assert first_time == "instructions of Bob"
    assert label == "to Bob" and "[the transcript above]" in prompt and "three" not in prompt
    assert speech == ("Bob", "Surely it is not.")
