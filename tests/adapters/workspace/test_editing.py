"""Files as people really keep them: an edit changes what it names, and nothing else."""

import os

import pytest

from support.tool_calls import answer, answers
from turnfold import Agent, Conversation, ExecutionContext, load_skills, tool, workspace_tools
from turnfold.testing import ScriptedModel, call

FRENCH = "# Le menu du café\nplat = 'gâteau'\ndessert = 'tarte'\n"
RUSSIAN = "# Работа над таблицами\nимя = 'tarte'\n"
JAPANESE = "# 表計算のファイルを扱う\n名前 = 'tarte'\n"


@pytest.fixture
def tools(work):
    return workspace_tools(ExecutionContext(working_directory=work))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "codec", "word"),
    [
        (FRENCH, "cp1252", "crème"),
        (RUSSIAN, "cp1251", "пирог"),
        (JAPANESE, "shift_jis", "菓子"),
        *(("\ufeff" + FRENCH, it, "crème") for it in ("utf-8", "utf-16-le", "utf-16-be")),
    ],
    ids=lambda it: it if it.isascii() else "",
)
def test_a_file_keeps_its_encoding_mark_and_line_ends(tools, work, text, codec, word, line_end):
    def saved(text):
        return text.replace("\n", line_end).encode(codec)

    for name in "ab":
        (work / name).write_bytes(saved(text))
    edited = text.replace("'tarte'\n", f"'{word}'\nx = 1\n")
    calls = [
        call("view", path="a"),
        call("str_replace", path="a", old_str="'tarte'\n", new_str=f"'{word}'\nx = 1\n"),
        call("create_file", path="b", file_text=edited.lstrip("\ufeff")),
    ]
    assert answers(tools, calls)[0].content.startswith("1\t" + text.lstrip("\ufeff").split("\n")[0])
    assert (work / "a").read_bytes() == (work / "b").read_bytes() == saved(edited)


@pytest.mark.parametrize("text", ["a=1\n", "import os\n\nx = 1\n" * 3, "int a;\n\f\nint b;\n"])
@pytest.mark.parametrize("word", ["crème", "a — b", "→ 菓子 ✓"])
def test_a_file_of_plain_ascii_goes_on_as_utf_8(tools, work, text, word):
    for name in "ab":
        (work / name).write_bytes(f"{text}# X".encode())
    calls = [
        call("str_replace", path="a", old_str="X", new_str=word),
        call("create_file", path="b", file_text=f"{text}# {word}"),
    ]
    answers(tools, calls)
    assert (work / "a").read_bytes() == (work / "b").read_bytes() == f"{text}# {word}".encode()


@pytest.mark.parametrize(
    ("text", "codec"), [("Работа над таблицами", "cp1251"), ("表計算を扱う", "sjis")]
)
def test_a_skill_is_read_in_its_own_encoding(work, text, codec):
    (work / "SKILL.md").write_bytes(f"---\nname: a\ndescription: {text}\n---\n".encode(codec))
    assert load_skills(work).unwrap()[0].description == text


def test_a_character_that_the_encoding_lacks_is_refused(tools, work):
    (work / "a").write_bytes(FRENCH.encode("cp1252"))
    result = answer(tools, "str_replace", {"path": "a", "old_str": "tarte", "new_str": "菓子"})
    assert result.is_error and "菓" in result.content
    assert (work / "a").read_bytes() == FRENCH.encode("cp1252")


def test_mixed_line_ends_match_as_they_were_shown(tools, work):
    (work / "a").write_bytes(b"one\r\ntwo\nthree\r\nfour\r\nfive\r\n")
    answer(tools, "str_replace", {"path": "a", "old_str": "three\nfour", "new_str": "3\n4"})
    assert (work / "a").read_bytes() == b"one\r\ntwo\n3\r\n4\r\nfive\r\n"
    answer(tools, "str_replace", {"path": "a", "old_str": "one\ntwo\n", "new_str": ""})
    assert (work / "a").read_bytes() == b"3\r\n4\r\nfive\r\n"


def test_a_read_only_file_is_left_alone(tools, work):
    (work / "a").write_text("old")
    (work / "a").chmod(0o444)
    calls = [
        call("create_file", path="a", file_text="new"),
        call("str_replace", path="a", old_str="old", new_str="new"),
    ]
    assert [each.content for each in answers(tools, calls)] == ["a is read-only"] * 2
    assert (work / "a").read_text() == "old"


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")
def test_an_edit_keeps_the_owner(tools, work):
    (work / "a").write_text("old")
    os.chown(work / "a", 1234, 2345)
    answer(tools, "str_replace", {"path": "a", "old_str": "old", "new_str": "new"})
    status = (work / "a").stat()
    assert ((work / "a").read_text(), status.st_uid, status.st_gid) == ("new", 1234, 2345)


def test_a_name_is_found_as_it_looks(tools, work):
    (work / "Zoe\u0308").mkdir()
    (work / "Zoe\u0308" / "Shot at 9.41\u202fAM.txt").write_text("found")
    assert answer(tools, "view", {"path": "Zoë/Shot at 9.41 AM.txt"}).content == "1\tfound"


def test_what_the_user_saved_is_not_overwritten_unseen(tools, work):
    def save() -> None:
        (work / "a").write_text("one\nthe user's")

    (work / "a").write_text("one")
    look, write = call("view", path="a"), call("create_file", path="a", file_text="the model's")
    edit = call("str_replace", path="a", old_str="one", new_str="1")
    results = answers(
        [tools, tool(save)], [look, call("save"), write, edit, write, look, write, write]
    )
    assert [each.is_error for each in results] == [False, False, True, False, True] + [False] * 3
    assert "view it again" in results[2].content and "the user's" in results[5].content


def test_nor_after_a_wait_for_approval_in_another_process(work, tmp_path):
    def opened(*script):
        tools = workspace_tools(ExecutionContext(working_directory=work, needs_approval=True))
        agent = Agent(ScriptedModel(script), name="coder", tools=tools)
        return Conversation(agent, id="c", store=tmp_path / "chats.db")

    (work / "a").write_text("one")
    with opened(call("view", path="a"), call("create_file", path="a", file_text="new")) as chat:
        [pending] = chat.send_message("Rewrite it").unwrap().pending
    (work / "a").write_text("the user's")
    with opened("Done.") as chat:
        chat.approve(pending.id).unwrap()
    assert (work / "a").read_text() == "the user's"
