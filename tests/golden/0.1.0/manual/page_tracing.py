from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from turnfold import Agent, Conversation
from turnfold.otel import instrument, uninstrument
from turnfold.testing import ScriptedModel, call

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
instrument(provider)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


agent = Agent(ScriptedModel([call("add", a=1, b=2), "It is 3."]), name="desk", tools=[add])
with Conversation(agent) as chat:
    chat.send_message("What is 1 + 2?").unwrap()
uninstrument()

names = [span.name for span in exporter.get_finished_spans()]
assert names == ["chat", "execute_tool add", "chat", "invoke_agent desk"]
