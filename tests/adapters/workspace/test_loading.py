import os
import stat
import zipfile

import pytest

from turnfold import load_skills, skills_prompt

CLEAN = "---\nname: pdf\ndescription: Read PDFs, café menus too.\n---\n# Body\n\n---\n"


def save(folder, content):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def load_one(folder, fields):
    [skill] = load_skills(save(folder, f"---\nname: pdf\n{fields}\n---\n")).unwrap()
    return skill


def fault(path):
    error = load_skills(path).failure()
    assert error.kind == "invalid_skill"
    return error.message


def archive(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as opened:
        for name, content in entries.items():
            opened.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("too.", "too.\0"),
        "\n<!-- Licence -->\n" + CLEAN,
        CLEAN.partition("\n# Body")[0],
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(work, saved):
    [skill] = load_skills(save(work, saved)).unwrap()
    assert (skill.name, skill.description) == ("pdf", "Read PDFs, café menus too.")
    assert skill.location == work / "SKILL.md"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (">-\n  One\n  two.", "One two."),
        ("|\n  One\n  ---\n  two.", "One\n---\ntwo."),
        ('"Say \\"hi\\": now"', 'Say "hi": now'),
        ("Use when: asked", "Use when: asked"),
        ("One\n  two: three", "One two: three"),
        ("\n  Use when: asked", "Use when: asked"),
        ("One\ntwo", "One two"),
        ('"Deep" reading', '"Deep" reading'),
        ("'It's here'", "It's here"),
        ("[Beta] Reads", "[Beta] Reads"),
        ("`pdf` and *more*", "`pdf` and *more*"),
        ("**Always** use", "**Always** use"),
        ("Post to #general", "Post to #general"),
        ("Reads # a comment", "Reads"),
        ("yes", "yes"),
        (">  \n  One  \n  two.\nunknown: 'tis", "One two."),
    ],
)
def test_descriptions_as_people_write_them(work, written, meant):
    skill = load_one(work, f"description: {written}\nargument-hint: [a] [b]\nlicense: MIT")
    assert (skill.description, skill.license) == (meant, "MIT")


@pytest.mark.parametrize(
    "allowed",
    ["Read Bash(git add:*)", "Read, Bash(git add:*)", "\n- Read\n- Bash(git add:*)"],
)
def test_optional_fields(work, allowed):
    fields = "description: a: b\ncompatibility: git\nmetadata:\n  version: 1.10\n  by: x: y"
    skill = load_one(work, f"{fields}\nallowed-tools: {allowed}")
    assert skill.allowed_tools == ("Read", "Bash(git add:*)")
    assert (skill.compatibility, skill.metadata) == ("git", {"version": "1.10", "by": "x: y"})


def bomb(leaf):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 30)]
    return "\n".join(["---\nname: a\ndescription: b", f"l0: &l0 {leaf}", *levels, "---"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "does not start with front matter"),
        ("---\nname: a\n", "no closing ---"),
        ("---\nname: a\n---\n", "no `description`"),
        ("---\ndescription: a\n---\n", "no `name`"),
        ("---\nname: a\nname: b\ndescription: c\n---\n", "`name` twice"),
        ("---\nname: [a\ndescription: b\n---\n", "`name` has no closing ]"),
        (f"---\nname: a\ndescription: {'b' * 100_000}\n---\n", "64,000 characters"),
        (f"---\nname: a\ndescription: b\nc: {'[' * 9000}{']' * 9000}\n---\n", "nested"),
        ("---\nname: a\ndescription: b\nmetadata: &m {a: *m}\n---\n", "aliases"),
        (bomb("lol"), "aliases"),
        (bomb("[]"), "aliases"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_skill_is_reported_with_file_and_cause(work, content, cause):
    save(work / "good", CLEAN)
    save(work / "bad", content)
    assert fault(work).startswith(f"{work / 'bad' / 'SKILL.md'}: ")
    assert cause in fault(work)


def test_a_collection(work, tmp_path):
    for folder in ("b", ".curated/a", "b/examples/inner", "node_modules/x"):
        save(work / folder, CLEAN.replace("pdf", folder.rpartition("/")[2]))
    (work / "docs").mkdir()
    (work / "docs" / "loop").symlink_to(work)
    (work / "linked").symlink_to(save(tmp_path / "elsewhere", CLEAN.replace("pdf", "linked")))
    archive(work / "z.skill", {"SKILL.md": CLEAN})
    assert [skill.name for skill in load_skills(work).unwrap()] == ["a", "b", "linked", "pdf"]


def test_paths_that_hold_no_skill(work, tmp_path):
    assert "no SKILL.md" in fault(work)
    assert "no such file" in fault(work / "missing")
    (work / "a.skill").write_text("plain text")
    assert "cannot be read as a zip" in fault(work)
    (work / "SKILL.md").symlink_to(save(tmp_path / "elsewhere", CLEAN) / "SKILL.md")
    assert "leaves the skill's folder" in fault(work)


@pytest.mark.parametrize("top", ["", "pdf/", "repo-main/skills/pdf/", "pdf\\"])
def test_a_zip(work, top):
    script = zipfile.ZipInfo(f"{top}run.sh")
    script.external_attr = 0o755 << 16
    entries = {f"{top}SKILL.md": CLEAN, script: "echo hi", "__MACOSX/pdf/._SKILL.md": "junk"}
    [skill] = load_skills(archive(work / "pdf.skill", entries)).unwrap()
    assert skill.location.read_text("utf-8") == CLEAN
    assert os.access(skill.location.with_name("run.sh"), os.X_OK)
    assert list(load_skills(work / "pdf.skill").unwrap()) == [skill]


def link_entry():
    entry = zipfile.ZipInfo("link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (lambda root: {"../escaped": "x"}, "leaves"),
        (lambda root: {"a\\..\\..\\escaped": "x"}, "leaves"),
        (lambda root: {f"{root}/escaped": "x"}, "leaves"),
        (lambda root: {link_entry(): ".."}, "is a link"),
        (lambda root: {"big": bytes(100_000_001)}, "unpacks to more than"),
        (lambda root: dict.fromkeys(map(str, range(10_001)), ""), "entries"),
    ],
)
def test_a_hostile_zip_is_refused_before_anything_is_written(tmp_path, entries, cause):
    path = archive(tmp_path / "x.skill", {"SKILL.md": CLEAN} | entries(tmp_path))
    assert cause in fault(path)
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [path]


def test_the_prompt_is_escaped_and_leaves_out_the_body(work):
    text = CLEAN.replace("Read PDFs", "</description> & more")
    prompt = skills_prompt(load_skills(save(work, text)).unwrap())
    assert "<description>&lt;/description&gt; &amp; more, café" in prompt
    assert f"<location>{work / 'SKILL.md'}</location>" in prompt
    assert "Body" not in prompt
    assert skills_prompt([]) == ""


def test_a_collection_may_be_a_skill_itself_and_have_aliases_and_pages(tmp_path):
    save(tmp_path, CLEAN.replace("pdf", "all"))
    save(tmp_path / "pdf", CLEAN)
    (tmp_path / "alias").mkdir()
    (tmp_path / "alias/SKILL.md").symlink_to(tmp_path / "pdf/SKILL.md")
    skills = load_skills(tmp_path).unwrap()
    assert [(each.name, each.location.parent) for each in skills] == [
        ("all", tmp_path),
        ("pdf", tmp_path / "pdf"),
    ]
    (tmp_path / "SKILL.md").unlink()
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/skill.md").write_text("# How to write a skill\n")
    assert load_skills(tmp_path).unwrap() == skills[1:]


def test_what_the_search_cannot_reach_is_reported(tmp_path):
    save(tmp_path / "pdf", CLEAN)
    (tmp_path / "gone").symlink_to(tmp_path / "nowhere")
    with pytest.warns(UserWarning, match="gone is a link to nothing"):
        assert len(load_skills(tmp_path).unwrap()) == 1
    (tmp_path / "gone").unlink()
    save(tmp_path / "a/b/c/d/e/f/g", CLEAN)
    assert "over 6 folders deep" in fault(tmp_path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda bad: save(bad, "# No front matter\n"),
        lambda bad: save(bad, b"\0\xff" * 50),
        lambda bad: (bad.mkdir(), (bad / "SKILL.md").symlink_to(bad / "nowhere")),
        lambda bad: (bad.mkdir(), (bad / "SKILL.md").symlink_to(bad / "SKILL.md")),
        lambda bad: bad.with_suffix(".skill").symlink_to(bad),
        lambda bad: bad.with_suffix(".skill").symlink_to(bad.with_suffix(".skill")),
        lambda bad: bad.with_suffix(".skill").write_text("not a zip"),
    ],
)
def test_skip_broken_warns_and_loads_the_rest(work, spoil):
    for name in ("a", "z"):
        save(work / name, CLEAN.replace("pdf", name))
    spoil(work / "bad")
    assert "skip_broken=True" in fault(work)
    with pytest.warns(UserWarning, match="skipped .*bad"):
        assert [each.name for each in load_skills(work, skip_broken=True).unwrap()] == ["a", "z"]


def test_skip_broken_is_no_success_when_nothing_loads(work):
    assert "no such file" in load_skills(work / "typo", skip_broken=True).failure().message
    assert "front matter" in load_skills(save(work, "# Hi"), skip_broken=True).failure().message


def test_skills_of_one_name_warn(work):
    places = [save(work / folder, CLEAN) / "SKILL.md" for folder in ("a", "b")]
    with pytest.warns(UserWarning, match=f"2 skills are named 'pdf'.*{places[0]}, {places[1]}"):
        assert [skill.location for skill in load_skills(work).unwrap()] == places
