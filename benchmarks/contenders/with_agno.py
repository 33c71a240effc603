"""agno, through its blocking `run`. On SQLite, `checkpoint="tool-batch"` saves each step."""

from dataclasses import dataclass

from agno.agent import Agent
from agno.models.base import Model
from agno.models.response import ModelResponse
from work import PROMPT, chat_reply, plain_add


@dataclass
class Scripted(Model):
    steps: int = 0

    def invoke(self, messages, **options):
        return ModelResponse(**chat_reply(len(messages) // 2, self.steps))

    async def ainvoke(self, messages, **options):
        return self.invoke(messages)

    def _unused(self, *args, **options):
        raise NotImplementedError("no benchmark streams, and a scripted reply needs no parsing")

    invoke_stream = ainvoke_stream = _unused
    _parse_provider_response = _parse_provider_response_delta = _unused


def build(steps, url, store, tool):
    model, saving = Scripted(id="scripted", steps=steps), {}
    if url:
        from agno.models.openai import OpenAIChat

        model = OpenAIChat(id="bench", base_url=url, api_key="none")
    if store:
        from agno.db.sqlite import SqliteDb

        saving = {"db": SqliteDb(db_file=store), "checkpoint": "tool-batch"}
    return Agent(model=model, tools=[tool], telemetry=False, **saving)


def outcome(run):
    return run.content, [each.content for each in run.messages if each.role == "tool"]


def prepare(steps, url, store):
    agent = build(steps, url, store, plain_add)

    def turn():
        run = agent.run(PROMPT.format(steps=steps))
        if store:
            agent.db.close()
        return outcome(run)

    return turn


prepare_plain = prepare
