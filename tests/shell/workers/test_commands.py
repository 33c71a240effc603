"""`turnfold list --status`, `approvals`, `approve`, `deny` and `resolve`, with no worker."""

import pytest
from click.testing import CliRunner

from support.agents import refund_tool, results
from turnfold import Agent, Conversation, Deferred
from turnfold.cli import main
from turnfold.testing import ScriptedModel, call


def check() -> Deferred:
    """Ask the bureau."""
    return Deferred(timeout=3600)


class Shop:
    def __init__(self, store):
        self.store, self.ledger = store, []

    def chat(self, id, first_call):
        tools = [refund_tool(self.ledger, needs_approval=True), check]
        agent = Agent(ScriptedModel([first_call, "Done."]), tools=tools)
        chat = Conversation(agent, id=id, store=self.store, user_id=f"{id}-user")
        chat.send_message("Please.").unwrap()
        return chat

    def run(self, *arguments, stdin=None):
        arguments = [*arguments, "--store", self.store]
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


@pytest.fixture
def shop(store_location):
    return Shop(store_location)


def test_listings_show_what_waits_and_exactly_what_would_run(shop):
    shop.chat("idle", "Hi.")
    assert "No call awaits" in shop.run("approvals").stderr
    shop.chat("a", call("refund", order="7  \x1b[2J\u200b\n"))
    shop.chat("b", call("check"))
    _, row = shop.run("list", "--status", "waiting").stdout.splitlines()
    assert (row.split()[0], row.split()[6], row.split()[7] != "-") == ("b", "waiting", True)
    assert shop.run("list", "--status", "asleep").exit_code == 2
    for arguments in ([], ["a"], ["--user", "a-user"]):
        _, row = shop.run("approvals", *arguments).stdout.splitlines()
        shown = r'{"order": "7  \u001b[2J\u200b\n", "amount": 10.0}'
        assert row.split(maxsplit=4) == ["a", "call_1", "a-user", "refund", shown]
    assert shop.run("approvals", "--user", "b-user").stdout == ""


def test_an_edited_approval_has_its_approver_and_is_spent_once(shop):
    chat = shop.chat("a", call("refund", order="7"))
    edit = ("approve", "a", "call_1", "--by", "ann", "--arguments", '{"order": "8"}')
    assert shop.run(*edit).stdout == 'Approved refund {"order": "8"}\n'
    assert "already approved" in shop.run(*edit).stdout
    assert "already been approved" in shop.run("deny", "a", "call_1").stderr
    assert (chat.resume().unwrap().content, shop.ledger) == ("Done.", ["8"])
    assert [it.by for it in chat.events() if it.type == "call_approved"] == ["ann"]


def test_a_denial_and_a_result_reach_the_model(shop):
    denied, deferred = shop.chat("a", call("refund", order="7")), shop.chat("b", call("check"))
    assert shop.run("deny", "a", "call_1", "--reason", "too late", "--by", "bo").exit_code == 0
    done = shop.run("resolve", "b", "call_1", "-", "--error", stdin=b"\xef\xbb\xbfno file\r\n")
    assert done.exit_code == 0
    assert [it.resume().unwrap().content for it in (denied, deferred)] == ["Done.", "Done."]
    assert ("too late" in results(denied.get_messages())[0].content, shop.ledger) == (True, [])
    [result] = results(deferred.get_messages())
    assert (result.content, result.is_error) == ("no file", True)


def test_a_mistake_is_one_line_and_changes_nothing(shop):
    shop.chat("a", call("refund", order="7"))
    before = shop.run("list").stdout
    for arguments, cause in [
        (["approve", "nobody", "call_1"], "no log 'nobody'"),
        (["approvals", "nobody"], "no log 'nobody'"),
        (["approve", "", "call_1"], "not empty"),
        (["approve", "a", "call_9"], "not awaiting approval"),
        (["approve", "a", "call_1", "--by", ""], "not empty"),
        (["approve", "a", "call_1", "--arguments", "{"], "JSON object"),
        (["approve", "a", "call_1", "--arguments", "[]"], "JSON object"),
        (["approve", "a", "call_1", "--arguments", '{"amount": 1}'], "order"),
        (["deny", "a", "call_1", "--task-queue", "q"], "--temporal"),
        (["resolve", "a", "call_1", "ok"], "not waiting for a result"),
        (["resolve", "a", "call_9", "ok"], "no call"),
    ]:
        done = shop.run(*arguments)
        [line] = done.stderr.splitlines()
        assert (done.exit_code != 0, cause in line) == (True, True), line
    assert shop.run("list").stdout == before
