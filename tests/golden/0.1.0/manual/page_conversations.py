from turnfold import Agent, Conversation
from turnfold.testing import ScriptedModel

agent = Agent(ScriptedModel(lambda request: "Noted."), instructions="You are support.")

with Conversation(agent, id="customer-42", store="support.db", user_id="ann") as chat:
    assert chat.send_message("My parcel is late.").unwrap().content == "Noted."

chat = Conversation(agent, id="customer-42", store="support.db")
assert [message.role for message in chat.get_messages()] == ["system", "user", "assistant"]

from turnfold import Delta

*items, result = chat.stream_message("Any news?")
assert "".join(item.text for item in items if isinstance(item, Delta)) == result.unwrap().content

chat.update_state("user.name", "Alice").unwrap()
assert chat.get_state() == {"user": {"name": "Alice"}}

chat.set_history_mode("last-n", 3).unwrap()
chat.set_history_mode("full").unwrap()  # an omitted limit keeps its value
assert (chat.get_history_mode().mode, chat.get_history_mode().limit) == ("full", 3)

from dataclasses import dataclass


@dataclass
class Ticket:
    priority: int


triage = Conversation(Agent(ScriptedModel(['{"priority": 2}']), output_type=Ticket))
assert triage.send_message("The site is down.").unwrap().output == Ticket(2)

import json

copy = Conversation(agent)
copy.import_conversation(json.loads(json.dumps(chat.export_conversation()))).unwrap()
assert copy.get_analytics().turn_count == 2

first_turn = next(event.seq for event in chat.events() if event.type == "turn_ended")
assert chat.fork(first_turn).unwrap().get_analytics().turn_count == 1
