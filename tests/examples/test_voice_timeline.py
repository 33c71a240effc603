import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/voice_timeline.py"


def test_the_history_is_in_spoken_order_with_no_corrected_guess(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert [line.removeprefix("  stored ") for line in lines if "stored" in line] == [
        "assistant: How can I help?",
        "user: A table for two.",
        "assistant: For what time?",
        "user: Eight o'clock.",
        "assistant: Booked.",
        "user: thanks",
    ]
