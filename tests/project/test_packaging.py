import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def test_every_source_folder_is_installed_and_all_under_one_name():
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for package, folder in SETUPTOOLS["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert found == set(SETUPTOOLS["packages"])
    assert {package.split(".")[0] for package in found} == {"turnfold"}


def test_importing_turnfold_loads_nothing_heavy():
    heavy = (
        "click docstring_parser httpx hypothesis jsonschema mcp numpy opentelemetry "
        "prompt_toolkit psycopg pydantic rich sqlite3 temporalio yaml"
    )
    program = "import sys, turnfold, turnfold.testing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "turnfold.core" in loaded
    assert set(heavy.split()) & set(loaded) == set()
