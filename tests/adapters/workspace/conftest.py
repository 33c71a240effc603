import pytest

from turnfold import load_skills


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
