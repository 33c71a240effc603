import subprocess
import sys
import tomllib
from pathlib import Path

from support.fake_provider import Call, FakeProvider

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


FIRST_TURN = """
import sys
from turnfold import Agent, Conversation, model

def add(a: int, b: int) -> int:
    return a + b

agent = Agent(model("openai:m", base_url=sys.argv[1], api_key="fake"), tools=[add])
assert Conversation(agent).send_message("Add 1 and 2").unwrap().content == "3"
print(*sys.modules)
"""


def test_a_first_turn_loads_one_wire_format_and_nothing_that_it_does_not_use():
    ours = (
        "cli inspector otel temporal testing web core.views.chat core.views.replay.rerun "
        "adapters.executors.processes adapters.models.local adapters.tools.mcp "
        "adapters.stores.sqlite adapters.stores.postgres adapters.tools.skills.loader"
    )
    formats = ("anthropic", "bedrock", "google", "responses")
    unused = {
        *(f"turnfold.{name}" for name in ours.split()),
        *(f"turnfold.core.providers.writing.{name}" for name in formats),
        *("botocore", "jsonschema", "prompt_toolkit", "regex", "sqlite3", "truststore", "yaml"),
    }
    with FakeProvider([Call("add", {"a": 1, "b": 2}), "3"]) as provider:
        command = [sys.executable, "-c", FIRST_TURN, provider.base_url()]
        loaded = subprocess.check_output(command, text=True).split()
    assert "turnfold.core.providers.writing.chat" in loaded
    assert unused & set(loaded) == set()
