from turnfold import Timeline, ToolCall, ToolResult

timeline = (
    Timeline()
    .add_user_message("Weather in Oslo?")
    .add_tool_call(ToolCall("c1", "weather", {"city": "Oslo"}))
    .add_tool_result(ToolResult("c1", "Snow"))
    .add_assistant_message("It is snowing.")
    .add_agent_transfer("front desk", "travel")
)
assert (timeline.items[0].role, timeline.items[0].content) == ("user", "Weather in Oslo?")

timeline = Timeline(checkpoints=["writer", "distiller"])
timeline = timeline.add_user_message("old").add_user_message("new")
timeline = timeline.mark_checkpoint("writer").mark_checkpoint("distiller", count=1)
assert [item.content for item in timeline.set_summary("Earlier talk.").items] == ["new"]

timeline, id = Timeline().reserve_user_message("a table for too")
timeline = timeline.add_assistant_message("For what time?")
assert timeline.get_items_since_checkpoint() == []

timeline, sealed = timeline.seal_user_message(id, "A table for two.")
assert timeline.get_items_since_checkpoint()[0].content == "A table for two."
