"""The commands that search, redact and expire."""

import asyncio
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from support.stores import GOLDEN, answered, execute, opened, queued, restore
from turnfold import Agent, Conversation, tool
from turnfold.adapters import open_store
from turnfold.cli import main
from turnfold.testing import ScriptedModel, call


@tool(needs_approval=True)
def refund(order: int) -> str:
    """Refund."""
    return "refunded"


@pytest.fixture
def turnfold(store_location):
    for id, name, script, text in [
        ("a", "shop", ["Thanks."], "My card is\n4111 1111"),
        ("b", "desk", [call("refund", order=7)], "Refund order 7 " + "now " * 40),
    ]:
        agent = Agent(ScriptedModel(script), name=name, tools=[refund])
        with Conversation(agent, id=id, store=store_location) as chat:
            chat.send_message(text).unwrap()
    with closing(open_store(store_location)) as store:
        asyncio.run(store.append("old", [opened(), queued(2), *answered(3)]))

    def turnfold(*arguments, code=0):
        result = CliRunner().invoke(main, [*arguments, "--store", store_location])
        assert result.exit_code == code, result.output
        return result.stderr if code else result.stdout

    return turnfold


def test_list_shows_first_words_and_searches(turnfold):
    def ids(*options):
        return [line.split()[0] for line in turnfold("list", *options).splitlines()[1:]]

    _, b, a, _ = turnfold("list").splitlines()
    assert a.split()[8:] == ["shop", "My", "card", "is", "4111", "1111"]
    assert b.endswith("Refund order 7 now now now now now now now now ...")
    assert ids("--text", "CARD thanks") == ids("--agent", "shop") == ["a"]
    assert ids("--tool", "refund") == ids("--limit", "1") == ["b"]
    assert ids("--since", "1h") == ["b", "a"]


def test_redact(turnfold):
    assert turnfold("redact", "a", r"(\d{4} ?)*") == "Changed 1 text in a.\n"
    assert turnfold("redact", "a", "card", "--with", r"\1") == "Changed 1 text in a.\n"
    assert r"My \1 is [redacted]" in turnfold("list")
    assert turnfold("redact", "a", "4111") == "Changed 0 texts in a.\n"
    assert "open work" in turnfold("redact", "b", "order", code=1)
    assert "no log 'c'" in turnfold("redact", "c", "x", code=1)
    assert "no regular expression" in turnfold("redact", "a", "(", code=2)


def test_expire(turnfold):
    for age in ("90", "-1d", "3 months", "9" * 30 + "d"):
        assert "such as 90d" in turnfold("expire", f"--older-than={age}", code=2)
    assert turnfold("expire", "--older-than", "9999w") == "Deleted 0 logs.\n"
    assert turnfold("expire", "--older-than", "90d", "--dry-run") == "Would delete 1 log.\n"
    assert turnfold("expire", "--older-than", "90d") == "Deleted 1 log.\n"
    assert turnfold("expire", "--older-than", "0s") == "Deleted 1 log.\n"


def test_a_dry_run_leaves_an_earlier_releases_store_as_it_is(tmp_path, postgres_url):
    path = Path(shutil.copy(GOLDEN / "0.2.0/sqlite.db", tmp_path))
    before, command = path.read_bytes(), ["expire", "--older-than", "0s", "--dry-run", "--store"]
    assert CliRunner().invoke(main, [*command, str(path)]).exit_code == 0
    assert path.read_bytes() == before
    restore(postgres_url, 2)
    assert "earlier release" in CliRunner().invoke(main, [*command, postgres_url]).stderr
    assert execute(postgres_url, "TABLE turnfold_version") == [(2,)]
