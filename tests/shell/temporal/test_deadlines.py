"""The workflow keeps a log's deadlines, and still replays the runs that had none."""

import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path

from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer

from support.stores import until
from turnfold.temporal.workflow import ConversationWorkflow


def test_a_run_of_the_first_release_replays():
    """Its second activity ran on a newer worker, and gave a deadline that the workflow ignored."""
    recorded = Path(__file__).with_name("history-0.1.0.json").read_text()
    history = WorkflowHistory.from_json("history-0.1.0/desk", recorded)
    replayed = asyncio.run(Replayer(workflows=[ConversationWorkflow]).replay_workflow(history))
    assert replayed.replay_failure is None


def test_a_timer_keeps_the_workflow_asleep_until_it_is_dropped(fleet):
    fleet.start()

    async def main():
        chat, client = fleet.async_chat("desk"), await Client.connect(fleet.options["temporal"])
        (await chat.submit("hi", at=datetime.now(UTC) + timedelta(days=2), key="k")).unwrap()
        workflow = client.get_workflow_handle(f"{fleet.options['task_queue']}/desk")

        async def sleeps():
            events = (await workflow.fetch_history()).events
            return [
                it.timer_started_event_attributes.start_to_fire_timeout.seconds for it in events
            ]

        async def is_asleep():
            return any(await sleeps())

        await until(is_asleep, 90)
        assert 2 * 86_400 - 120 < max(await sleeps()) <= 2 * 86_400
        assert (await chat.unschedule("k")).unwrap()
        await asyncio.wait_for(workflow.result(), 90)

    asyncio.run(main())
