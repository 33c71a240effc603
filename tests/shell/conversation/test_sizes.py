"""What could not be read back is refused before it is stored."""

import os
import tracemalloc

import pytest

from turnfold import Agent, Conversation, Document, Group, Guard, logfiles, read_log, write_log
from turnfold.testing import ScriptedModel

LIMIT = 20_000


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(logfiles, "MAX_LINE_BYTES", LIMIT)


@pytest.mark.parametrize(
    "act",
    [
        lambda chat: chat.send_message("x" * (LIMIT + 1)),
        lambda chat: chat.send_message("\x01" * (LIMIT // 5)),  # six bytes each, as JSON
        lambda chat: chat.submit(["see", Document(b"%PDF" + b"x" * LIMIT)]),
        lambda chat: chat.add_message("assistant", "é" * (LIMIT // 2)),
        lambda chat: chat.update_state("big", ["x" * LIMIT]),
        lambda chat: chat.import_conversation([{"role": "user", "content": "x" * LIMIT}]),
    ],
)
def test_an_input_past_the_limit_is_refused_and_the_log_reads_back(act, small_limit, tmp_path):
    chat = Conversation(Agent(ScriptedModel(lambda _: "ok")))
    assert "too large to store" in act(chat).failure().message
    chat.send_message("x" * (LIMIT - 1000)).unwrap()
    write_log(chat.events(), tmp_path / "log.jsonl")
    assert read_log(tmp_path / "log.jsonl").unwrap() == chat.events()


def test_no_guard_has_to_read_it_and_a_group_refuses_it_too(small_limit):
    guard = Guard(input=lambda text, _: pytest.fail("it was asked"))
    chat = Conversation(Agent(ScriptedModel([]), guards=[guard]))
    assert chat.send_message("x" * (LIMIT + 1)).failure().kind == "invalid_input"
    assert Group("sizes").add_message("ann", "x" * (LIMIT + 1)).failure().kind == "invalid_input"


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("size", "cause"), [(3 << 30, "limit is 2 GB"), (1 << 30, "line 1")])
def test_a_huge_file_is_refused_without_being_read(size, cause, tmp_path):
    (path := tmp_path / "huge.jsonl").write_bytes(b"not\na log\n")
    os.truncate(path, size)
    result, peak = peak_of(lambda: read_log(path))
    assert cause in result.failure().message
    assert peak < 10_000_000


def test_a_line_end_that_falls_between_two_reads_counts_once(tmp_path):
    (path := tmp_path / "log.jsonl").write_bytes(b" " * ((1 << 20) - 1) + b"\r\nbad\r\nworse")
    assert "line 2: not JSON" in read_log(path).failure().message
