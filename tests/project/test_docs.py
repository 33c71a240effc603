"""The manual's examples run, its links lead somewhere, and it builds."""

import ast
import doctest
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page, header):
    return re.findall(rf"^```{header}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def examples(page):
    """A block marked `python title="sketch"` is an illustration, and does not match."""
    return blocks(page, "python")


def save_files(page, folder):
    """A block marked `python title="NAME.py"` is a file that the reader saves."""
    for name, code in blocks(page, r'python title="(\w+\.py)"'):
        (folder / name).write_text(code, encoding="utf-8")


def with_examples():
    for page in filter(examples, PAGES):
        is_slow = name_of(page) in ("mcp.md", "testing.md")  # they start servers, or search
        yield pytest.param(page, id=name_of(page), marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    save_files(page, tmp_path)
    program = tmp_path / "page.py"
    program.write_text("\n".join(examples(page)), encoding="utf-8")
    run = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_every_example_names_its_agents():
    programs = [(name_of(page), code) for page in PAGES for code in blocks(page, "python[^\n]*")]
    programs += [(path.name, path.read_text("utf-8")) for path in ROOT.glob("examples/*.py")]
    unnamed = [
        (source, ast.unparse(node))
        for source, code in programs
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "Agent"
        and "name" not in [keyword.arg for keyword in node.keywords]
    ]
    assert unnamed == []


@pytest.mark.slow
def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    page = DOCS / "tutorial.md"
    save_files(page, tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.M)
    assert len(steps) > 10
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for command, shown in steps:
        run = subprocess.run(
            ["bash", "-c", command], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        printed = "Killed" if run.returncode in (-9, 128 + 9) else run.stdout + run.stderr
        assert doctest.OutputChecker().check_output(shown, printed, flags), f"{command}\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, target


@pytest.mark.parametrize(("listing", "prefix"), [("README.md", "docs/"), ("docs/index.md", "")])
def test_the_contents_list_every_page_and_extra(listing, prefix):
    text = (ROOT / listing).read_text(encoding="utf-8")
    pages = [name_of(page) for page in DOCS.rglob("*.md") if page != ROOT / listing]
    assert [page for page in pages if f"({prefix}{page})" not in text] == []
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert [extra for extra in project["optional-dependencies"] if f"`{extra}`" not in text] == []


def test_the_manual_builds_in_strict_mode(tmp_path):
    pytest.importorskip("mkdocs")
    pytest.importorskip("pymdownx")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert [page.name for page in tmp_path.rglob("*.html") if b"```" in page.read_bytes()] == []
    guide = (tmp_path / "guides/own-shell.html").read_text(encoding="utf-8")
    assert "<code>examples/own_shell.py</code>" in guide
