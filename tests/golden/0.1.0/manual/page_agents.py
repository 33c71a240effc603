from turnfold import Agent, Conversation
from turnfold.testing import ScriptedModel, call

billing = Agent(
    ScriptedModel(["Your invoice is paid."]),
    name="billing",
    description="Knows about invoices.",
    transfers=["triage"],
)
triage = Agent(ScriptedModel([call("transfer_to_billing")]), name="triage", transfers=[billing])

reply = Conversation(triage).send_message("Is my invoice paid?").unwrap()
assert reply.metadata["agent"] == "billing"

researcher = Agent(ScriptedModel(["It opened in 1889."]), name="researcher")
script = [call("researcher", task="When did the tower open?"), "In 1889."]
chat = Conversation(Agent(ScriptedModel(script), tools=[researcher.as_tool()]))
assert chat.send_message("How old is the tower?").unwrap().content == "In 1889."
