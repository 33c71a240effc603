import json

import pytest

from turnfold import Image, Message, Timeline, ToolCall, ToolResult
from turnfold.core.values.messages import Text


def of(*texts, start=None):
    timeline = start or Timeline()
    for text in texts:
        timeline = timeline.add_user_message(text)
    return timeline


def contents(items):
    return [item.content for item in items]


def unread(timeline, *name):
    return contents(timeline.get_items_since_checkpoint(*name))


def rows(*texts):
    return [{"role": "user", "content": text} for text in texts]


EVERY_KIND = (
    of("Weather?")
    .add_tool_call(ToolCall("c1", "weather", {"city": "Oslo"}))
    .add_tool_result(ToolResult("c1", "offline", is_error=True))
    .add_assistant_message("No idea.")
    .add_agent_transfer("front", "expert")
)


def test_a_new_timeline_is_empty_and_never_changes():
    empty = Timeline()
    empty.add_user_message("hi")
    assert (list(empty.items), empty.summary, empty.token_estimate) == ([], None, 0)
    assert not empty.has_pending_user_messages and empty.to_replay_content() == []


def test_items_have_a_role_and_content():
    roles = ["user", "tool_call", "tool_result", "assistant", "transfer"]
    assert [item.role for item in EVERY_KIND.items] == roles
    assert json.loads(EVERY_KIND.items[1].content)["arguments"] == {"city": "Oslo"}


def test_the_estimate_is_a_quarter_of_content_and_summary_rounded_up():
    timeline = of("a" * 100).add_assistant_message("b" * 200)
    assert timeline.token_estimate == 75
    assert timeline.set_summary("s").token_estimate == 76
    assert timeline.mark_checkpoint().set_summary("s" * 40).token_estimate == 10


def test_a_checkpoint_gives_only_what_is_new():
    timeline = of("new", start=of("old").mark_checkpoint())
    assert unread(timeline) == ["new"]
    assert unread(timeline.mark_checkpoint()) == []


def test_named_consumers_advance_alone_and_only_past_what_they_handled():
    timeline = of("a", "b", "c").mark_checkpoint("writer").mark_checkpoint("distiller", count=1)
    assert (unread(timeline, "writer"), unread(timeline, "distiller")) == ([], ["b", "c"])
    assert contents(timeline.set_summary("s").items) == ["b", "c"]


def test_a_summary_waits_for_a_declared_consumer_that_has_not_read_yet():
    timeline = of("a", start=Timeline(checkpoints=["writer", "slow"])).mark_checkpoint("writer")
    assert unread(timeline.set_summary("s"), "slow") == ["a"]


def test_a_summary_evicts_what_is_before_the_checkpoint():
    timeline = of("new1", start=of("old1", "old2").mark_checkpoint()).set_summary("s")
    assert (contents(timeline.items), timeline.summary, unread(timeline)) == (
        ["new1"],
        "s",
        ["new1"],
    )


def test_items_loaded_page_by_page_reach_no_consumer():
    timeline = of("before").load_items(rows("one")).load_items(rows("two", "three"))
    assert unread(of("after", start=timeline)) == ["before", "after"]


def test_a_reservation_is_a_barrier_until_sealed_in_any_order():
    timeline, first = of("before").reserve_user_message("one?")
    timeline, second = timeline.add_assistant_message("between").reserve_user_message("two?")
    assert timeline.has_pending_user_messages
    assert timeline.pending_user_message_ids() == [first, second]
    assert timeline.to_replay_content()[1] == {"type": "text", "role": "user", "text": "one?"}
    assert unread(timeline) == ["before"]

    timeline, sealed = timeline.mark_checkpoint().seal_user_message(second, "two")
    assert sealed and unread(timeline) == []
    timeline, _ = timeline.mark_checkpoint().set_summary("s").seal_user_message(first, "one")
    assert unread(timeline) == ["one", "between", "two"]
    assert not timeline.has_pending_user_messages


@pytest.mark.parametrize("blank", [(), (None,), ("",), (" \n",)])
def test_a_blank_transcript_keeps_the_provisional_text(blank):
    timeline, id = Timeline().reserve_user_message("guess")
    timeline, sealed = timeline.seal_user_message(id, *blank)
    assert sealed and unread(timeline) == ["guess"]
    assert timeline.seal_user_message(id, "late") == (timeline, False)
    assert timeline.seal_user_message("unknown", "late") == (timeline, False)


def test_loaded_items_do_not_have_their_ids_used_again():
    earlier, old_id = Timeline().reserve_user_message("before the restart")
    timeline, _ = Timeline().load_items(earlier.items).reserve_user_message("after it")
    assert timeline.seal_user_message(old_id, "late") == (timeline, False)


def test_clear_counts_the_items_and_keeps_the_summary():
    timeline, id = of("a").set_summary("s").mark_checkpoint().reserve_user_message("b?")
    cleared, count = timeline.clear()
    assert (count, list(cleared.items), cleared.summary) == (2, [], "s")
    assert cleared.seal_user_message(id, "b") == (cleared, False)
    assert unread(of("first", start=cleared)) == ["first"]


def test_persisted_items_are_skipped_but_earlier_unflushed_ones_are_not():
    timeline = of("after", start=of("unflushed").load_items(rows("stored")))
    assert contents(timeline.items) == ["unflushed", "stored", "after"]
    assert unread(timeline) == ["unflushed", "after"]
    assert unread(Timeline().load_items(rows("copy"), already_persisted=False)) == ["copy"]


def test_persisted_items_are_still_skipped_once_a_summary_has_evicted_others():
    earlier = of("flushed", start=Timeline().load_items(rows("old"))).mark_checkpoint()
    timeline = of("after", start=of("unflushed", start=earlier).load_items(rows("stored")))
    summarised = timeline.set_summary("s")
    assert contents(summarised.items) == ["unflushed", "stored", "after"]
    assert unread(summarised) == ["unflushed", "after"]


def test_the_subagent_context():
    timeline = of(*map(str, range(12))).set_summary("s")
    context = timeline.get_subagent_context("task", "Be brief.", ["likes tea"], 2, "manual")
    assert (context.task, context.instructions, context.summary) == ("task", "Be brief.", "s")
    assert (context.memory_facts, context.knowledge_base_context) == (("likes tea",), "manual")
    assert contents(context.recent_items) == ["10", "11"]
    assert len(timeline.get_subagent_context("t", "i", []).recent_items) == 10
    assert len(timeline.get_subagent_context("t", "i", [], 13).recent_items) == 12
    assert timeline.get_subagent_context("t", "i", [], 0).recent_items == ()


def test_replay_content_has_the_summary_first():
    assert EVERY_KIND.set_summary("s").to_replay_content() == [
        {"type": "summary", "text": "s"},
        {"type": "text", "role": "user", "text": "Weather?"},
        {"type": "tool_call", "id": "c1", "name": "weather", "arguments": {"city": "Oslo"}},
        {"type": "tool_result", "id": "c1", "name": "weather"}
        | {"result": "offline", "error": "offline"},
        {"type": "text", "role": "assistant", "text": "No idea."},
        {"type": "transfer", "from_agent": "front", "to_agent": "expert"},
    ]


def test_items_come_back_from_plain_rows():
    saved = [{"role": item.role, "content": item.content} for item in EVERY_KIND.items]
    assert Timeline().load_items(saved).items == EVERY_KIND.items


@pytest.mark.parametrize(
    ("fields", "result", "error"),
    [
        ({"result": {"c": 3}}, '{"c":3}', None),
        ({"result": None, "error": "offline"}, "offline", "offline"),
        ({"result": "offline", "error": True}, "offline", "offline"),
    ],
)
def test_rows_may_be_in_camel_case(fields, result, error):
    named = {"toolCallId": "c1", "toolName": "weather"}
    timeline = Timeline().load_items(
        [
            {"role": "tool_call", "content": json.dumps(named | {"args": {"city": "Oslo"}})},
            {"role": "tool_result", "content": json.dumps(named | fields)},
            {"role": "transfer", "content": "Transfer: front → expert"},
        ]
    )
    call, answer, transfer = timeline.to_replay_content()
    assert (call["arguments"], transfer["to_agent"]) == ({"city": "Oslo"}, "expert")
    assert (answer["name"], answer["result"], answer["error"]) == ("weather", result, error)


@pytest.mark.parametrize("role", ["tool_call", "tool_result"])
@pytest.mark.parametrize(
    "content",
    ["secret", '"secret"', '{"toolName": "secret"}', '{"toolCallId": "secret"}', "[" * 9999, "[]"],
    ids=lambda content: content[:20],
)
def test_a_malformed_tool_row_is_dropped_and_logged_without_its_content(role, content):
    logged = []
    timeline = Timeline().load_items([*rows("kept"), {"role": role, "content": content}])
    assert [item["text"] for item in timeline.to_replay_content(log=logged.append)] == ["kept"]
    assert logged == [f"dropped a malformed {role} row at position 1"]
    assert [item["text"] for item in timeline.to_replay_content()] == ["kept"]


def test_replay_content_leaves_out_attachments():
    message = Message("user", (Image(url="https://example.com/a.png"), Text("Look")))
    assert Timeline().append(message).to_replay_content() == [
        {"type": "text", "role": "user", "text": "Look"}
    ]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda it: it.add_user_message(b"hi"), "expected str, not bytes"),
        (lambda it: it.add_tool_call({"id": "c1"}), "expected ToolCall, not dict"),
        (lambda it: it.load_items(["hi"]), "a row is a mapping"),
        (lambda it: it.load_items([{"role": "robot", "content": "hi"}]), "not 'robot'"),
        (lambda it: it.load_items([{"role": "user"}]), "must be text"),
        (lambda it: it.set_summary(" "), "empty summary"),
        (lambda it: it.mark_checkpoint(count=-1), "must not be negative"),
        (lambda it: it.get_subagent_context("t", "i", [], -1), "must not be negative"),
    ],
)
def test_a_mistake_raises_and_names_its_cause(mistake, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        mistake(of("a"))
