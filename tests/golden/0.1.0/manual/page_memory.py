from turnfold import Agent, Conversation, memory_tools
from turnfold.testing import ScriptedModel, call

model = ScriptedModel(["Noted.", call("search_messages", query="favorite color"), "Blue."])
agent = Agent(model, tools=memory_tools())

with Conversation(agent, user_id="ann", store="support.db") as chat:
    chat.send_message("Remember that my favorite color is blue").unwrap()
    chat.set_history_mode("none")
    chat.send_message("What's my favorite color?").unwrap()
    assert "my favorite color is blue" in chat.get_messages()[-2].content  # the tool's result

from turnfold import run_loop

tools = memory_tools(store="support.db", user_id="ann")
model = ScriptedModel([call("search_messages", query="color"), "Blue."])
messages = run_loop([{"role": "user", "content": "My color?"}], tools, model).unwrap()
assert "blue" in str(messages[-2])
