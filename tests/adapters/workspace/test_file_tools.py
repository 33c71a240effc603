import os

import pytest

from support.tool_calls import answer, answers, names
from turnfold import ExecutionContext, ToolCall, execute_tool_calls
from turnfold.testing import call


@pytest.fixture
def use(skills, work):
    context = ExecutionContext(working_directory=work)
    return lambda name, **arguments: answer(skills, name, arguments, context=context)


def test_skills_bring_four_tools(skills):
    assert names(skills) == ["view", "bash_tool", "create_file", "str_replace"]


def test_view_a_file(use, work):
    (work / "a.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    assert use("view", path="a.txt").content == "1\tone\n2\ttwo\n3\tthree"
    assert use("view", path="a.txt", view_range=[2, 2]).content == "2\ttwo"
    assert use("view", path="a.txt", view_range=[2, -1]).content == "2\ttwo\n3\tthree"
    for wrong in ([0, 1], [4, -1], [3, 2]):
        assert "lines are 1 to 3" in use("view", path="a.txt", view_range=wrong).content


def test_view_other_things(use, work):
    assert use("view", path=".").content == f"{work}/\nskills/\nskills/demo/"
    (work / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(8))
    assert use("view", path="a.png").attachments[0].media_type == "image/png"
    (work / "binary").write_bytes(bytes(8))
    (work / "big").write_bytes(b"x" * 10_000_001)
    os.mkfifo(work / "pipe")
    causes = {"binary": "binary", "big": "larger", "pipe": "not a regular", "gone": "No such"}
    for path, cause in causes.items():
        result = use("view", path=path)
        assert result.is_error and cause in result.content


def test_create_and_edit(use, work):
    assert not use("create_file", path="a/b/c.sh", file_text="aaa é\n").is_error
    file = work / "a/b/c.sh"
    file.chmod(0o750)
    for old, cause in {"aa": "2 times", "z": "not in the file", "": "empty"}.items():
        result = use("str_replace", path="a/b/c.sh", old_str=old, new_str="x")
        assert result.is_error and cause in result.content
    assert not use("str_replace", path=str(file), old_str="é", new_str="b").is_error
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("aaa b\n", 0o750)
    assert "a folder" in use("create_file", path="a/b", file_text="").content
    assert os.listdir(work / "a") == ["b"]


def test_an_edit_keeps_the_rest_of_a_file_as_it_was_saved(use, work):
    (work / "a").write_bytes(b"caf\xe9\r\none\r\ntwo\r\n")
    use("str_replace", path="a", old_str="one\ntwo", new_str="1\n2")
    assert (work / "a").read_bytes() == b"caf\xe9\r\n1\r\n2\r\n"


def test_parallel_edits_are_all_kept(skills, work):
    (work / "a").write_text("".join(f"<{n}>" for n in range(40)))
    calls = [
        ToolCall(f"c{n}", "str_replace", {"path": "a", "old_str": f"<{n}>", "new_str": "."})
        for n in range(40)
    ]
    execute_tool_calls(calls, skills, context=ExecutionContext(working_directory=work))
    assert (work / "a").read_text() == "." * 40


@pytest.mark.parametrize(
    "path", ["../work2/a", "{outside}/a", "folder/a", "file", "dangling", "~/a"]
)
def test_no_path_leaves_the_allowed_folders(use, work, path):
    (outside := work.with_name("work2")).mkdir()
    (outside / "a").write_text("private")
    (work / "folder").symlink_to(outside)
    (work / "file").symlink_to(outside / "a")
    (work / "dangling").symlink_to(outside / "new")
    path = path.format(outside=outside)
    for result in (
        use("view", path=path),
        use("create_file", path=path, file_text="x"),
        use("str_replace", path=path, old_str="private", new_str="x"),
    ):
        assert result.is_error and "outside the allowed folders" in result.content
    assert [file.read_text() for file in outside.iterdir()] == ["private"]


def test_skills_are_read_only(use, skills):
    location = str(skills[0].location)
    assert "The body." in use("view", path=location).content
    assert "read-only" in use("create_file", path="skills/demo/new", file_text="x").content
    assert "read-only" in use("str_replace", path=location, old_str="body", new_str="x").content


def test_allowed_paths_and_skills_root(skills, work, tmp_path):
    more, root = tmp_path / "more", work / "skills"
    context = ExecutionContext(working_directory=work, allowed_paths=[more], skills_root=root)
    calls = [call("create_file", path=str(folder / "a"), file_text="x") for folder in (more, root)]
    assert [each.is_error for each in answers(skills, calls, context=context)] == [False, True]
    with pytest.raises(TypeError, match="list of paths"):
        ExecutionContext(allowed_paths=str(more))


def test_needs_approval_guards_all_but_view(skills, work):
    calls = [
        call("view", path="."),
        call("create_file", path="a", file_text="x"),
        call("str_replace", path="a", old_str="x", new_str="y"),
        call("bash_tool", command="touch b"),
    ]
    asked = []
    context = ExecutionContext(working_directory=work, needs_approval=True)
    answers(skills, calls, context=context, approve=lambda call: asked.append(call.name))
    assert asked == ["create_file", "str_replace", "bash_tool"]
    assert os.listdir(work) == ["skills"]
