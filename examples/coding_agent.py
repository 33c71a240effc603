"""A coding agent for the current folder. It asks before each command and each edit.

python examples/coding_agent.py anthropic:MODEL "Make the tests pass"
"""

import sys

from turnfold import Agent, Compaction, Conversation, ExecutionContext, workspace_tools

INSTRUCTIONS = "You are a careful programmer. Read before you edit, and run the tests after."


def work(model, task: str) -> str:
    tools = workspace_tools(ExecutionContext(timeout=600, needs_approval=True))
    agent = Agent(model, name="coder", instructions=INSTRUCTIONS, tools=tools, max_iterations=500)
    with Conversation(agent, compaction=Compaction()) as chat:
        reply = chat.send_message(task).unwrap()
        while reply.pending:
            call = reply.pending[0]
            answer = input(f"{call.name} {call.checked_arguments!r}\nType y, or say why not: ")
            if answer.strip().lower() == "y":
                reply = chat.approve(call.id).unwrap()
            else:
                reply = chat.deny(call.id, answer).unwrap()
        return reply.content


if __name__ == "__main__":
    print(work(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
