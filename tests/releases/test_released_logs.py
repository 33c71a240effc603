"""Logs that 0.1.0 wrote still replay: a change of ours is no divergence of the user's agent."""

import shutil

import pytest

from turnfold import Agent, Conversation, Group, Summarizer, read_log, write_log
from turnfold.core import replay, request_at, request_body
from turnfold.testing import ScriptedModel, assert_promises, assert_replays

AGENT_OF = {
    "approvals": "support",
    "distilled": "support",
    "memory": "support",
    "run-loop": "tabulator",
    "schemas": "tabulator",
    "skills": "skilled",
    "subagents": "support",
    "summarized": "tabulator",
    "typed": "typed",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", AGENT_OF)
def test_a_log_replays_and_keeps_the_promises(golden, agents, name):
    log = golden / f"logs/{name}.jsonl"
    assert_replays(log, getattr(agents, AGENT_OF[name])())
    assert_promises(log)


@pytest.mark.parametrize("name", ["schemas", "subagents", "approvals"])
def test_a_log_replays_with_its_tools_run_and_pays_nothing_again(golden, agents, name):
    agent, paid = getattr(agents, AGENT_OF[name])(), []
    assert_replays(golden / f"logs/{name}.jsonl", agent, run_tools=True, deps=paid)
    assert paid == []


def test_a_change_of_the_users_own_is_still_a_divergence(golden):
    def tabulate(rows: list, corner: str) -> dict:
        """Lay rows out."""

    with pytest.raises(AssertionError, match="in the tools"):
        assert_replays(golden / "logs/schemas.jsonl", Agent(ScriptedModel([]), tools=[tabulate]))


def test_a_groups_log_replays(golden, agents):
    with Group("shopping", summarizer=Summarizer(ScriptedModel([]), threshold=5)) as group:
        group.add_agent(agents.speaker("Ann"))
        group.add_agent(agents.speaker("Bob"))
        assert_replays(golden / "logs/group.jsonl", group)
    state = replay(read_log(golden / "logs/group.jsonl").unwrap()).unwrap()
    assert [entry.text for entry in state.history] == ["They bought tea."]
    assert state.last_response == "I have paid for it."


@pytest.mark.parametrize("name", [*AGENT_OF, "group"])
def test_a_log_is_read_whole_and_its_last_request_is_rebuilt(golden, name):
    log = golden / f"logs/{name}.jsonl"
    events = read_log(log).unwrap()
    write_log(events, "again.jsonl")
    assert read_log("again.jsonl").unwrap() == events
    assert len(events) == len(log.read_bytes().splitlines())
    assert b'"messages"' in request_body(request_at(events, len(events)).unwrap())


@pytest.mark.parametrize("name", ["repeatable", "is-error", "usage"])
def test_what_the_release_wrote_and_could_not_read_opens(golden, agents, name):
    """`tool(repeatable=1)`, `ToolResult(is_error=1)` and `Usage(12.0, 3.5)`."""
    events = read_log(golden / f"logs/loose-{name}.jsonl").unwrap()
    assert_promises(events)
    with Conversation(
        agents.loose(["Again."]), id=name, store=shutil.copy(golden / "loose.db", ".")
    ) as chat:
        assert list(chat.events()) == list(events)
        *_, result, answer = chat.get_messages()
        assert result.tool_result.is_error is (name == "is-error")
        assert answer.text == "Done."
        assert chat.send_message("Once more").unwrap().content == "Again."
