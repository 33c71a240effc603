import os
import subprocess
import sys
from pathlib import Path

from support.fake_provider import FakeProvider, Say, transcript

EXAMPLE = Path(__file__).parents[2] / "examples/debate.py"


def test_three_personas_speak_in_turn_and_are_summed_up():
    script = [Say(text, usage=(100, 10)) for text in ("Yes.", "No.", "A draw.", "They differed.")]
    with FakeProvider(script) as provider:
        env = {"PATH": os.environ["PATH"], "TURNFOLD_MODEL": "openai:fake"} | provider.environment()
        command = [sys.executable, EXAMPLE, "Tea beats coffee"]
        output = subprocess.check_output(command, env=env, text=True)
    assert output.splitlines() == [
        "Advocate: Yes.",
        "Sceptic: No.",
        "Judge: A draw.",
        "summary: They differed.",
        "Tokens: 400 sent, 40 received",
    ]
    judge = str(provider.requests[2])
    assert "weighs both sides" in judge and "Tea beats coffee" in judge
    assert "Advocate: Yes.\nSceptic: No.\nJudge: A draw." in transcript(provider.requests[3])[-1][1]
