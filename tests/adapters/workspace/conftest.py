import os

import pytest

from turnfold import ExecutionContext, load_skills
from turnfold.adapters.executors import sandbox


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keeps unpacked zips out of the real cache."""
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return folder


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return folder


@pytest.fixture
def skills(work):
    """One skill, inside the working directory, where it is hardest to keep read-only."""
    (folder := work / "skills" / "demo").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: demo\ndescription: A demo.\n---\nThe body.\n")
    return load_skills(folder).unwrap()


@pytest.fixture
def broken_bwrap(tmp_path, monkeypatch):
    (folder := tmp_path / "programs").mkdir()
    (folder / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.fixture(params=["bubblewrap", "Landlock"])
def mechanism(request, work):
    if request.param == "Landlock":
        request.getfixturevalue("broken_bwrap")
    context = ExecutionContext(working_directory=work)
    if (
        sandbox.obstacle_to_confining(context)
        or sandbox.mechanism_for(context).name != request.param
    ):
        pytest.skip(f"{request.param} does not work on this machine")
    return sandbox.mechanism_for(context)
