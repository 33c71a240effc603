from pathlib import Path

from turnfold import Agent, Conversation, ExecutionContext, load_skills
from turnfold.testing import ScriptedModel, call

Path("skills/greet").mkdir(parents=True)
Path("skills/greet/SKILL.md").write_text(
    "---\nname: greet\ndescription: Leave a greeting.\n---\nRun `echo hello > note.txt`.\n"
)

skills = load_skills("skills").unwrap()
model = ScriptedModel(
    [
        call("view", path=str(skills[0].location)),
        call("bash_tool", command="echo hello > note.txt"),
        "I left a greeting.",
    ]
)
agent = Agent(model, tools=skills, context=ExecutionContext(working_directory="work"))
with Conversation(agent) as chat:
    chat.send_message("Greet me").unwrap()
assert Path("work/note.txt").read_text() == "hello\n"
