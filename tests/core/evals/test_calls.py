"""`calls`: a row for each call of a log."""

import pytest

from support import troubles
from support.recordings import GOLDEN
from turnfold import read_log
from turnfold.core import ToolStarted, calls


def test_a_row_has_what_ran_how_it_ended_and_who_decided():
    events = troubles.four_refunds()
    rows = calls(events)
    assert [(it.arguments.get("amount", 10), it.status, it.by) for it in rows] == [
        *((10, "denied", "omar"), (10, "done", "maria"), (10, "done", "maria"), (5, "done", "omar"))
    ]
    made = events[rows[0].seq - 1]
    assert (made.at, made.message.tool_calls[0].id) == (rows[0].at, rows[0].id)
    asked = next(it.seq for it in events if it.type == "call_approved") - 1
    assert {(it.status, it.result) for it in calls(events[:asked])} == {("awaiting_approval", None)}


def test_calls_at_any_depth_name_their_agent():
    rows = {(it.agent, it.name): it.result for it in calls(troubles.subagents())}
    assert rows["clerk", "look_up"] == "Order 7 was delivered." and ("tracker", "clerk") in rows


def test_an_import_has_rows_and_a_groups_speeches_do_too():
    events = read_log(GOLDEN / "conversation-v1.jsonl").unwrap()
    imported = [it for it in calls(events) if events[it.seq - 1].type == "imported"]
    assert [it.status for it in imported if it.name == "refund"] == ["done", "failed"]
    assert [it.name for it in calls(read_log(GOLDEN / "group-v1.jsonl").unwrap())] == ["add"]


def test_a_corrupt_log_raises():
    with pytest.raises(ValueError, match="rejected"):
        calls([ToolStarted("nobody")])
