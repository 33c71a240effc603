"""A store that fails gives a clear error, and keeps what it had."""

import sqlite3
import subprocess
import sys

import pytest

from support.agents import echo, said
from turnfold import Agent, Conversation, LoopError
from turnfold.testing import ScriptedModel


@pytest.fixture
def path(tmp_path):
    with opened(tmp_path / "chat.db") as chat:
        chat.send_message("kept").unwrap()
    return tmp_path / "chat.db"


def opened(path):
    return Conversation(Agent(ScriptedModel(echo)), id="c", store=path)


def overwrite(path):
    path.write_bytes(b"not a database" * 100)


def upgrade(path):
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()


@pytest.mark.parametrize(("damage", "cause"), [(overwrite, "database"), (upgrade, "upgrade")])
def test_a_database_that_cannot_be_read_is_named_and_left_alone(path, damage, cause):
    damage(path)
    before = path.read_bytes()
    error = opened(path).send_message("hi").failure()
    assert cause in error.message
    assert path.name in error.message
    with pytest.raises(LoopError, match=cause), opened(path):
        pass
    assert path.read_bytes() == before


def test_a_full_disk_fails_the_send_and_the_conversation_goes_on_afterwards(path):
    program = """if True:
        import resource, signal, sys
        from turnfold import Agent, Conversation
        from turnfold.testing import ScriptedModel
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        chat = Conversation(Agent(ScriptedModel([])), id="c", store=sys.argv[1])
        print(chat.send_message("x" * 1_000_000).failure())
    """
    run = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert run.stdout.startswith("store_error"), run.stderr
    assert "disk" in run.stdout
    with opened(path) as chat:
        chat.send_message("next").unwrap()
        assert said(chat.get_messages()) == ["kept", "next"]
