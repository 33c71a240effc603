"""The `turnfold` command, in this process or in its own, and a real terminal to run it in."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile

import pytest
from click.testing import CliRunner

from support.polling import wait_until
from turnfold.cli import main

TURNFOLD = [sys.executable, "-m", "turnfold"]

SHOP = '''
from os.path import join
from turnfold import tool

def add(a: int, b: int) -> int:
    """Add two numbers."""
    print("adding")
    return a + b

@tool(needs_approval=True)
def refund(order: int, note: str = "") -> str:
    """Refund an order."""
    with open("ledger", "a") as ledger:
        ledger.write(f"{order}\\n")
    return "refunded"

def _helper(): ...
'''

# Tools that take their time, and one that is an agent.
OFFICE = """
import os
import time
from turnfold import Agent, Deferred, ToolContext, tool

def credit(customer: str) -> Deferred:
    return Deferred()

@tool(background=True)
def export(context: ToolContext) -> str:
    context.progress("exporting")
    while not os.path.exists("go"):
        time.sleep(0.01)
    return "12 rows"

def divide(a: int, b: int) -> float:
    return a / b

@tool(needs_approval=True)
def stamp(form: str) -> str:
    return "stamped"

clerk = Agent("anthropic:fake", name="clerk", tools=[divide, stamp])
tools = [credit, export, divide, clerk.as_tool(name="ask_clerk", approvals="ask")]
"""


def environment(provider):
    """What points a command at the provider, and keeps its data out of the user's home."""
    home = {"XDG_DATA_HOME": os.path.abspath("data"), "HOME": f"{os.getcwd()}-home"}
    return provider.environment() | home | {"TURNFOLD_MODEL": "anthropic:fake"}


def turnfold(provider, *arguments, stdin=None):
    return CliRunner().invoke(
        main, arguments, input=stdin, env=environment(provider), catch_exceptions=False
    )


def start(provider, *arguments, program=TURNFOLD):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*program, *arguments], env=os.environ | environment(provider), **pipes)


class Tmux:
    """A command on a terminal of a tmux server of its own. The screen ends with its exit code."""

    def __init__(self, provider, *arguments):
        if not shutil.which("tmux"):
            pytest.skip("needs tmux")
        self._folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        self._env = os.environ | environment(provider) | {"SHELL": "/bin/sh", "LANG": "C.UTF-8"}
        script = f"trap : INT; {shlex.join([*TURNFOLD, *arguments])}; echo exit=$?; sleep 300"
        self._tmux("-f", os.devnull, "new-session", "-d", "-x", "80", "-y", "30", script)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tmux("kill-server")
        self._folder.cleanup()

    def screen(self):
        return self._tmux("capture-pane", "-p", "-S", "-").rstrip()

    def see(self, text):
        wait_until(
            lambda: text in self.screen(), explain=lambda: f"no {text!r} in:\n{self.screen()}"
        )

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def enter(self, line):
        self._tmux("send-keys", "-l", "--", line, ";", "send-keys", "Enter")

    def paste(self, text):
        self._tmux("set-buffer", text, ";", "paste-buffer", "-p")

    def _tmux(self, *arguments):
        command = ["tmux", "-S", os.path.join(self._folder.name, "socket"), *arguments]
        return subprocess.run(
            command, env=self._env, capture_output=True, check=True, encoding="utf-8"
        ).stdout
