"""A workflow of `steps` steps in turnfold."""

from turnfold import Conversation, Flow, workflow


def prepare(store, add):
    @workflow(tools=[add])
    async def count(flow: Flow, steps: int) -> int:
        total = 0
        for _ in range(steps):
            total = await flow.call(add, a=total, b=1)
        return total

    def run(steps):
        with Conversation(count, store=store) as chat:
            return chat.send_message(steps).unwrap().output

    return run
