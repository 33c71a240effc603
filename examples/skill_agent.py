"""An agent that answers from a skill: it reads SKILL.md, then runs the skill's script.

python examples/skill_agent.py                  # a scripted model, with no key
python examples/skill_agent.py anthropic:MODEL  # a real one
"""

import argparse
import shlex
import tempfile
from pathlib import Path

from turnfold import Agent, Conversation, ExecutionContext, ToolResult, load_skills
from turnfold.testing import ScriptedModel, call

SKILLS = Path(__file__).resolve().parent / "skills"


def scripted() -> ScriptedModel:
    script = shlex.quote(str(SKILLS / "csv-summary/scripts/summarise.py"))
    return ScriptedModel(
        [
            call("view", path=str(SKILLS / "csv-summary/SKILL.md")),
            call("bash_tool", command=f"python3 {script} sales.csv"),
            "The sales come to 10.50.",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Ask an agent with a skill about a CSV file.")
    parser.add_argument("model", nargs="?")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sales.csv").write_text("item,price\ntea,2.50\ncake,4.25\ncoffee,3.75\n")
        agent = Agent(
            options.model or scripted(),
            name="analyst",
            tools=load_skills(SKILLS).unwrap(),
            context=ExecutionContext(working_directory=folder),
        )
        with Conversation(agent, handlers={"manager": {"on_tool_execution": show}}) as chat:
            reply = chat.send_message("What do the prices in sales.csv come to?").unwrap()
            while reply.pending:  # only where commands cannot be confined
                asked = reply.pending[0]
                if input(f"Run {asked.name} {asked.checked_arguments!r}? [y/N] ").lower() == "y":
                    reply = chat.approve(asked.id).unwrap()
                else:
                    reply = chat.deny(asked.id, "The user said no.").unwrap()
            print(reply.content)


def show(name: str, arguments: dict, result: ToolResult) -> None:
    print(f"{name} {arguments!r}\n  -> {result.content[:200]!r}")


if __name__ == "__main__":
    main()
