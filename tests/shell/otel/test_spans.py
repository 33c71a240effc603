import asyncio
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from support.agents import add, refund_tool, user
from support.fake_provider import DIALECTS, Call, FakeProvider, Raw, Say
from turnfold import Agent, AsyncConversation, Compaction, Conversation, Image, run_loop, tool
from turnfold.core.values.exchange import Response
from turnfold.core.values.messages import Opaque, Text, from_model
from turnfold.otel import instrument, uninstrument
from turnfold.testing import ScriptedModel, call


class Traces:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def named(self, prefix=""):
        spans = sorted(self.exporter.get_finished_spans(), key=lambda span: span.start_time)
        return [span for span in spans if span.name.startswith(prefix)]

    def tree(self, parent=None):
        """Each span as its name, or as {name: children}."""
        spans = [each for each in self.named() if (each.parent and each.parent.span_id) == parent]
        found = [(span.name, self.tree(span.context.span_id)) for span in spans]
        return [{name: children} if children else name for name, children in found]

    def text(self):
        return "".join(span.to_json() for span in self.named())


@pytest.fixture
def traces(monkeypatch):
    for name in ("OTEL_SDK_DISABLED", "OTEL_TRACES_SAMPLER"):
        monkeypatch.delenv(name, raising=False)
    traces = Traces()
    instrument(traces.provider)
    yield traces
    uninstrument()


def send_blocking(agent, text):
    return Conversation(agent).send_message(text)


def send_async(agent, text):
    return asyncio.run(AsyncConversation(agent).send_message(text))


def send_streaming(agent, text):
    return list(Conversation(agent).stream_message(text))[-1]


@pytest.mark.parametrize("send", [send_blocking, send_async, send_streaming])
def test_spans_nest_from_the_caller_down_to_a_subagents_tool(traces, send):
    def plain() -> str:
        with traces.span("in a thread"):
            return "ok"

    async def coroutine() -> str:
        with traces.span("in a task"):
            return "ok"

    clerk = Agent(ScriptedModel([call("coroutine"), "done"]), name="clerk", tools=[coroutine])
    script = [call("plain"), call("clerk", task="go"), "done"]
    with traces.span("request"):
        send(Agent(ScriptedModel(script), tools=[plain, clerk.as_tool()]), "go").unwrap()
    inner = {"invoke_agent clerk": ["chat", {"execute_tool coroutine": ["in a task"]}, "chat"]}
    tools = {"execute_tool plain": ["in a thread"]}, {"execute_tool clerk": [inner]}
    turn = {"invoke_agent assistant": ["chat", tools[0], "chat", tools[1], "chat"]}
    assert traces.tree() == [{"request": [turn]}]


def test_conversations_at_once_keep_their_traces_apart(traces):
    async def serve(name):
        agent = Agent(ScriptedModel([[call("add", a=1, b=2)] * 2, "3"]), name=name, tools=[add])
        with traces.span(name):
            await AsyncConversation(agent).send_message("go")

    async def main():
        await asyncio.gather(serve("a"), serve("b"))

    asyncio.run(main())
    steps = ["chat", "execute_tool add", "execute_tool add", "chat"]
    assert traces.tree() == [{name: [{f"invoke_agent {name}": steps}]} for name in "ab"]


def test_run_loop_is_traced(traces):
    reply = {"role": "assistant", "content": [{"type": "text", "text": "hi"}]}
    run_loop([user("hi")], [], lambda _: reply | {"stop_reason": "end_turn"}).unwrap()
    assert [span.name.split()[0] for span in traces.named()] == ["invoke_agent", "chat"]


def test_a_summary_in_mid_turn_is_part_of_that_turn(traces):
    compaction = Compaction(max_tokens=50, keep_recent=0, model=ScriptedModel(lambda _: "short"))
    chat = Conversation(Agent(ScriptedModel(lambda _: "ok"), name="desk"), compaction=compaction)
    chat.send_message("hi").unwrap()
    chat.send_message("long " * 100).unwrap()
    assert traces.tree()[1] == {"invoke_agent desk": [{"invoke_agent assistant": ["chat"]}, "chat"]}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_attributes_follow_the_conventions(traces, dialect):
    script = [Say(calls=[Call("add", {"a": 1, "b": 2}, "c1")], usage=(10, 2))]
    with FakeProvider([*script, Say("3", usage=(20, 1))]) as provider:
        model = provider.model(dialect, settings={"temperature": 0.5})
        Conversation(Agent(model, name="desk", tools=[add]), id="t-7").send_message("go").unwrap()
    turn, first, tool_span, second = traces.named()
    assert (first.name, first.kind, turn.kind) == ("chat fake", SpanKind.CLIENT, SpanKind.INTERNAL)
    assert first.attributes["gen_ai.provider.name"] == dialect.removesuffix("-responses")
    assert first.attributes["gen_ai.request.temperature"] == 0.5
    assert first.attributes["gen_ai.response.finish_reasons"] == ("tool_call",)
    assert tool_span.attributes["gen_ai.tool.call.id"] == "c1"
    used = [
        [span.attributes[f"gen_ai.usage.{way}_tokens"] for way in ("input", "output")]
        for span in (first, second, turn)
    ]
    assert used == [[10, 2], [20, 1], [30, 3]]
    for span in traces.named():
        assert span.attributes["gen_ai.conversation.id"] == "t-7"
        assert span.status.status_code == StatusCode.UNSET
    assert_conventional(traces)


def assert_conventional(traces):
    known = [value for value in vars(gen_ai_attributes).values() if isinstance(value, str)]
    known += ["error.type", "turnfold.turn.number", "turnfold.turn.status"]
    assert {name for span in traces.named() for name in span.attributes} <= set(known)


def test_a_turn_that_awaits_approval_has_a_span_on_each_side(traces):
    refund = refund_tool([], needs_approval=True)
    chat = Conversation(Agent(ScriptedModel([call("refund", order="7"), "ok"]), tools=[refund]))
    reply = chat.approve(chat.send_message("go").unwrap().pending[0].id).unwrap()
    turns = [span.attributes for span in traces.named("invoke_agent")]
    assert [turn["turnfold.turn.status"] for turn in turns] == ["awaiting_approval", "done"]
    assert [turn["turnfold.turn.number"] for turn in turns] == [1, 1]
    assert sum(turn["gen_ai.usage.input_tokens"] for turn in turns) == reply.usage.input_tokens


def secretive_turn():
    def echo(text: str) -> str:
        return f"SECRET-result {text}"

    def fail() -> str:
        raise ValueError("SECRET-exception")

    refusal = Raw(401, {"error": {"message": "SECRET-refusal"}})
    script = [Say("SECRET-reply", calls=[Call("echo", {"text": "SECRET-argument"})]), Call("fail")]
    with FakeProvider([*script, refusal]) as provider:
        agent = Agent(provider.model(), instructions="SECRET-system", tools=[echo, fail])
        picture = Image(b"\x89PNG\r\n\x1a\n")
        return Conversation(agent).send_message(["SECRET-question", picture]).failure()


def test_errors_are_marked_and_nothing_written_is_shown(traces):
    kind = secretive_turn().kind
    failed = [span for span in traces.named() if span.status.status_code == StatusCode.ERROR]
    assert [(span.name, span.attributes["error.type"]) for span in failed] == [
        ("invoke_agent assistant", kind),
        ("execute_tool fail", "ValueError"),
        ("chat fake", kind),
    ]
    assert "SECRET" not in traces.text()


def test_content_is_shown_on_request_but_never_the_key(traces):
    instrument(traces.provider, capture_content=True)
    secretive_turn()
    for secret in ("system", "question", "reply", "argument", "result", "exception", "refusal"):
        assert f"SECRET-{secret}" in traces.text()
    assert "fake-key" not in traces.text()
    messages = json.loads(traces.named("chat")[1].attributes["gen_ai.input.messages"])
    assert [(each["role"], [part["type"] for part in each["parts"]]) for each in messages] == [
        ("user", ["text", "image"]),
        ("assistant", ["text", "tool_call"]),
        ("tool", ["tool_call_response"]),
    ]
    assert_conventional(traces)


def test_content_leaves_out_thinking_and_instructions_that_are_empty(traces):
    instrument(traces.provider, capture_content=True)
    thinking = Opaque("anthropic", '{"type": "thinking", "signature": "sig"}')
    reply = Response(from_model((thinking, Text("Yes"))))
    send_blocking(Agent(ScriptedModel([reply])), "go").unwrap()
    (span,) = traces.named("chat")
    (message,) = json.loads(span.attributes["gen_ai.output.messages"])
    assert message["parts"] == [{"type": "text", "content": "Yes"}]
    assert "gen_ai.system_instructions" not in span.attributes


def test_a_timeout_and_a_cancel_end_their_spans(traces):
    @tool(timeout=0.01)
    async def slow() -> str:
        await asyncio.Event().wait()

    async def cancel_and_hang(request):
        await chat.cancel()
        await asyncio.Event().wait()

    chat = AsyncConversation(Agent(ScriptedModel([call("slow"), cancel_and_hang]), tools=[slow]))
    assert asyncio.run(chat.send_message("go")).failure().kind == "cancelled"
    errors = [span.attributes.get("error.type") for span in traces.named()]
    assert errors == ["cancelled", None, "cancelled", "cancelled"]


def test_uninstrument_silences_open_conversations_too(traces):
    chat = Conversation(Agent(ScriptedModel(lambda _: "ok")))
    instrument(traces.provider)  # twice is as once
    chat.send_message("one").unwrap()
    uninstrument()
    chat.send_message("two").unwrap()
    send_blocking(Agent(ScriptedModel(["ok"])), "three").unwrap()
    assert traces.tree() == [{"invoke_agent assistant": ["chat"]}]
