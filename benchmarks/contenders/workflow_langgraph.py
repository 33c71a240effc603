"""A workflow of `steps` steps in LangGraph's functional API."""

import contextlib
import uuid

from langgraph.func import entrypoint, task

_open = contextlib.ExitStack()


def prepare(store, add):
    if "://" in store:
        from langgraph.checkpoint.postgres import PostgresSaver as Saver
    else:
        from langgraph.checkpoint.sqlite import SqliteSaver as Saver
    saver = _open.enter_context(Saver.from_conn_string(store))
    saver.setup()
    step = task(add)

    @entrypoint(checkpointer=saver)
    def count(steps):
        total = 0
        for _ in range(steps):
            total = step(total, 1).result()
        return total

    def run(steps):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        return count.invoke(steps, config, durability="sync")

    return run
