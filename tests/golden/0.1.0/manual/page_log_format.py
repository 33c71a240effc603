from turnfold import Agent, Conversation, read_log, write_log
from turnfold.core import decode_event, encode_event
from turnfold.testing import ScriptedModel

with Conversation(Agent(ScriptedModel(["Hello."]))) as chat:
    chat.send_message("Hi").unwrap()
    write_log(chat.events(), "hello.jsonl")

events = read_log("hello.jsonl").unwrap()
assert decode_event(encode_event(events[0])).unwrap() == events[0]
