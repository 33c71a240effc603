from pathlib import Path

import pytest

from turnfold import ToolCall
from turnfold.cli.approval import DECLINED, Verdict, read_verdict, request
from turnfold.core import State

pytestmark = pytest.mark.usefixtures("shop")


def shown(name, **arguments):
    return request(ToolCall("1", name, arguments), State(), Path.cwd()).split("\n")[1:]


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        (" Y\n", Verdict(True)),
        ("always", Verdict(True, is_standing=True)),
        ("No.", Verdict(False)),
        ("n, Use make\n", Verdict(False, reason=f"{DECLINED} They said: Use make")),
        ("yes, but only one", None),
        ("a smaller one", None),
        ("now do the other", None),
        ("", None),
    ],
)
def test_only_a_bare_word_approves(line, verdict):
    assert read_verdict(line) == verdict


def test_a_file_that_is_replaced_shows_what_it_would_lose():
    Path("a").write_text("keep\nlose\n")
    assert shown("create_file", path="a", file_text="keep\nnew\r\n\x1b[2J") == [
        '  path: "a"',
        "  @@ -1,2 +1,3 @@",
        "   keep",
        "  -lose",
        "  +new\\r",
        "  +\\x1b[2J",
        "  \\ No newline at the end",
    ]


def test_a_new_file_is_all_additions():
    assert shown("create_file", path="b/c", file_text="x")[1:] == ["  @@ -0,0 +1 @@", "  +x"]


def test_an_edit_that_cannot_be_placed_shows_both_texts():
    assert shown("str_replace", path="none", old_str="a\nb", new_str="a\nc")[2:] == [
        "   a",
        "  -b",
        "  +c",
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "a", "file_text": "END", "mode": "777"},
        {"path": "../outside", "file_text": "END"},
        {"path": "a", "file_text": "x\n" * 5000 + "END"},
        {"path": "a", "file_text": ["END"]},
    ],
    ids=["another argument", "outside", "long", "no text"],
)
def test_what_a_diff_cannot_show_is_shown_whole(arguments):
    text = "\n".join(shown("create_file", **arguments))
    assert "END" in text and all(f"  {key}:" in text for key in arguments)
