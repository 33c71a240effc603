"""agno, through `arun`, which many turns at once need."""

from work import PROMPT, add

from .with_agno import build, outcome


def prepare(steps, url, store):
    agent = build(steps, url, store, add)

    async def turn():
        return outcome(await agent.arun(PROMPT.format(steps=steps)))

    return turn
