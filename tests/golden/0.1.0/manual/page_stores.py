from turnfold import Agent, Conversation
from turnfold.testing import ScriptedModel

agent = Agent(ScriptedModel(["Hello, Ann."]))
with Conversation(agent, id="ticket-7", user_id="ann", store="support.db") as chat:
    chat.send_message("Hello").unwrap()

with Conversation(agent, id="ticket-7", store="support.db") as chat:
    assert chat.get_messages()[-1].content == "Hello, Ann."

import asyncio

from turnfold.adapters import open_store

store = open_store("support.db")
[log] = asyncio.run(store.list_logs(user_id="ann"))
assert (log.id, log.kind) == ("ticket-7", "conversation")
assert asyncio.run(store.delete_user("ann")) == 1
store.close()
