from turnfold import Agent, Compaction, Conversation
from turnfold.testing import ScriptedModel

model, summarizer = ScriptedModel(lambda request: "ok"), ScriptedModel(["Ann likes blue."])
policy = Compaction(max_tokens=50_000, keep_recent=2, model=summarizer)
chat = Conversation(Agent(model), compaction=policy)
chat.send_message("I am Ann, and I like blue.")
chat.send_message("Something else.")

assert chat.compact().unwrap() is True  # it also happens by itself
chat.send_message("What do I like?")
assert model.requests[-1].messages[0].text.endswith("Ann likes blue.")
