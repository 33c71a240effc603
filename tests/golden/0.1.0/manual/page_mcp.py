import sys
from pathlib import Path

from turnfold import Agent, Conversation
from turnfold.adapters import MCPTools
from turnfold.testing import ScriptedModel, call

Path("server.py").write_text("""
from mcp.server.mcpserver import MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

server.run()
""")

config = {"mcpServers": {"sums": {"command": sys.executable, "args": ["server.py"]}}}
with MCPTools(config, needs_approval=["add"]) as mcp:
    model = ScriptedModel([call("add", a=2, b=3), "It is 5."])
    with Conversation(Agent(model, tools=[mcp])) as chat:
        reply = chat.send_message("What is 2 + 3?").unwrap()
        assert chat.approve(reply.pending[0].id).unwrap().content == "It is 5."
