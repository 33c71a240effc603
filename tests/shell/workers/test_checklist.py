"""The deployment guide's checklist, command by command, beside a running app."""

import os
import re
import subprocess
import sys
from contextvars import copy_context
from pathlib import Path

import pytest

from support.agents import said
from support.web import authenticate, serving
from turnfold import Agent, Conversation, RemoteConversation
from turnfold.core import Fault, Problem
from turnfold.engine.clock import Clock, current_clock
from turnfold.testing import ScriptedModel
from turnfold.web import create_app

GUIDE = (Path(__file__).parents[3] / "docs/deployment.md").read_text(encoding="utf-8")
CHECKLIST = GUIDE.partition("## Checklist")[2].partition("\n## ")[0]
CARD = "4111111111111111"


class LastYear(Clock):
    def now_ms(self):
        return super().now_ms() - 365 * 86_400_000


def support(reply):
    return Agent(ScriptedModel(lambda _: reply), name="support", max_retries=0)


@pytest.mark.slow
def test_each_command_does_what_it_says(store_location, tmp_path):
    def talk(id, text, user_id="ann", reply="Noted.", clock=None):
        current_clock.set(clock or Clock())
        with Conversation(support(reply), id=id, store=store_location, user_id=user_id) as chat:
            chat.send_message(text)

    def run(command):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        given = {"PATH": path, "HOME": str(tmp_path), "TURNFOLD_STORE": store_location}
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=tmp_path,
            env=given | {"APP_URL": url},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout

    down = Fault(Problem("model_error", "503"), "transient")
    copy_context().run(talk, "ancient", "Hello.", clock=LastYear())
    copy_context().run(talk, "cut-off", "Anybody there?", reply=down)
    copy_context().run(talk, "customer-42", f"Here is my card: {CARD}")
    copy_context().run(talk, "customer-7", "Hello.")
    copy_context().run(talk, "bobs", "Hello.", user_id="bob")
    for name, code in re.findall(r'```python title="(.+?)"\n(.*?)```', CHECKLIST, re.S):
        (tmp_path / name).write_text(code, encoding="utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", CHECKLIST, re.S)).splitlines()

    app = create_app(support("Back again."), store=store_location, authenticate=authenticate)
    with serving(app) as url:
        printed = {command: run(command) for command in commands}

    assert "cut-off" in printed["turnfold list --status failed"]
    assert "Back again." in printed["python resume_failed.py"]
    assert "customer-42" in printed['turnfold list --text "my card"']
    rows = printed["turnfold list --store backup.db"].splitlines()[1:]
    assert sorted(row.split()[0] for row in rows) == ["customer-42", "cut-off"]
    with RemoteConversation(id="customer-42", store=tmp_path / "backup.db") as chat:
        (text,) = said(chat.get_messages())
    assert text.startswith("Here is my card") and CARD not in text
