from turnfold import Agent, Group, Summarizer
from turnfold.testing import ScriptedModel

solver = Agent(ScriptedModel(["It is 391.", "Good."]), name="Solver")
critic = Agent(ScriptedModel(["391 is right."]), name="Critic", persona={"role": "auditor"})

group = Group("mental arithmetic")
group.add_agent(solver)
group.add_agent(critic)
group.add_message("Host", "Keep it short.")

reply = (group | "Solver")("What is {{sum}}?", {"sum": "17 x 23"}).unwrap()
group.run(["Critic", "Solver"], {"Critic": "Check: {{last_output}}", "Solver": "Reply."}).unwrap()
group.print_history()
assert [entry.speaker for entry in group.conversation_history] == [
    "Host",
    "Solver",
    "Critic",
    "Solver",
]

minutes = Group("lunch", summarizer=Summarizer(ScriptedModel(["Ann wants soup."]), threshold=5))
minutes.add_message("Ann", "I would very much like some soup.")
assert [str(entry) for entry in minutes.conversation_history] == ["summary: Ann wants soup."]
assert len(minutes.conversation_history_full) == 1

with Group("release", id="review-7", store="groups.db") as review:
    review.add_message("Host", "Ship it?")

with Group("release", id="review-7", store="groups.db") as review:
    review.add_agent(Agent(ScriptedModel(["Yes."]), name="Critic"))
    review.resume().unwrap()
    review.converse("Critic", "Answer the host.").unwrap()
    assert len(review.conversation_history) == 2
