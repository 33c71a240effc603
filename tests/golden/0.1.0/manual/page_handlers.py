from turnfold import Agent, Conversation
from turnfold.testing import ScriptedModel, call


def get_weather(city: str) -> str:
    return "sunny"


def earlier_messages(context):
    return {"initial_messages": [{"role": "user", "content": f"I am {context.user_id}."}]}


progress = []
chat = Conversation(
    Agent(ScriptedModel([call("get_weather", city="Paris"), "Sunny."]), tools=[get_weather]),
    user_id="ann",
    on_progress=lambda update: progress.append(update.type),
    handlers={"loop": {"on_conversation_started": earlier_messages}},
)
chat.send_message("The weather in Paris?").unwrap()
assert progress == ["thinking", "tool_execution", "tool_result", "thinking", "complete"]
assert chat.get_messages()[0].content == "I am ann."
