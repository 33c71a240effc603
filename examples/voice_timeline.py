"""A voice call whose accurate transcripts arrive late, and out of order.

The history is written once, in the order things were said, and never holds a guess that was
about to be corrected.

python examples/voice_timeline.py
"""

from turnfold import Timeline


def flush(timeline: Timeline, moment: str) -> Timeline:
    """The history writer: store what has settled, then move the checkpoint past it."""
    items = timeline.get_items_since_checkpoint("history")
    print(f"{moment} ({len(timeline.pending_user_message_ids())} pending)")
    for item in items:
        print(f"  stored {item.role}: {item.content}")
    return timeline.mark_checkpoint("history", count=len(items))


def main() -> None:
    timeline = Timeline(checkpoints=["history"]).add_assistant_message("How can I help?")

    # The live recogniser's guesses hold the caller's places, so the agent can answer at once.
    timeline, booking = timeline.reserve_user_message("a table for too")
    timeline = timeline.add_assistant_message("For what time?")
    timeline, time = timeline.reserve_user_message("ate o'clock")
    timeline = timeline.add_assistant_message("Booked.")
    timeline, thanks = timeline.reserve_user_message("thanks")
    timeline = flush(timeline, "The caller hangs up")

    timeline, _ = timeline.seal_user_message(time, "Eight o'clock.")
    timeline = flush(timeline, "The second transcript arrives first")

    timeline, _ = timeline.seal_user_message(booking, "A table for two.")
    timeline = flush(timeline, "The first transcript arrives")

    timeline, _ = timeline.seal_user_message(thanks)
    timeline = flush(timeline, "The third times out, so its guess stands")

    timeline = timeline.set_summary("Booked a table for two at eight.")
    print(f"A reconnecting model is given {timeline.to_replay_content()}")


if __name__ == "__main__":
    main()
