import io
import runpy
from pathlib import Path

from turnfold.testing import ScriptedModel, call

EXAMPLE = Path(__file__).parents[2] / "examples/coding_agent.py"


def test_it_mends_a_failing_check_and_does_nothing_that_was_denied(tmp_path, monkeypatch):
    (tmp_path / "sums.py").write_text("def add(a, b):\n    return a - b\n")
    check = call("bash_tool", command="python3 -Bc 'from sums import add; assert add(2, 3) == 5'")
    model = ScriptedModel(
        [
            check,
            call("view", path="sums.py"),
            call("create_file", path="sums.py", file_text=""),
            call("str_replace", path="sums.py", old_str="a - b", new_str="a + b"),
            check,
            "It passes.",
        ]
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\nKeep the file.\ny\ny\n"))
    assert runpy.run_path(EXAMPLE)["work"](model, "Mend add.") == "It passes."
    results = [each.tool_result for each in model.requests[-1].messages if each.tool_result]
    assert [result.is_error for result in results] == [True, False, True, False, False]
    assert "AssertionError" in results[0].content and "Keep the file." in results[2].content
    assert (tmp_path / "sums.py").read_text() == "def add(a, b):\n    return a + b\n"
