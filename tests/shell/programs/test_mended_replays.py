"""`assert_replays` on a run that failed, and that mended code then took on."""

import pytest

from turnfold import Conversation, workflow
from turnfold.testing import assert_replays


def pay(order: int) -> str:
    return "paid"


def release(*, has_bug, last=2, is_nested=False):
    @workflow(tools=[pay])
    async def payer(flow, text: str):
        await flow.call(pay, order=1)
        if has_bug:
            raise KeyError("bug")
        await flow.wait_for("go")
        return await flow.call(pay, order=last)

    @workflow(tools=[payer])
    async def outer(flow, text: str):
        return await flow.ask(payer, text)

    return outer if is_nested else payer


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_failure_is_required_only_while_it_is_the_runs_last_step(tmp_path, is_nested):
    broken, mended = (release(has_bug=it, is_nested=is_nested) for it in (True, False))
    with Conversation(broken, id="run", store=tmp_path / "runs.db") as run:
        assert run.send_message("Pay.").failure().kind == "program_error"
        assert run.resume().failure().kind == "program_error"
        failed = run.events()
    with Conversation(mended, id="run", store=tmp_path / "runs.db") as run:
        assert run.resume().unwrap().status == "waiting"
        waiting = run.events()
        run.signal("go").unwrap()
        assert run.resume().unwrap().content == "paid"
        finished = run.events()

    assert_replays(failed, broken)
    assert_replays(waiting, mended)
    assert_replays(finished, mended)
    other = release(has_bug=False, last=3, is_nested=is_nested)
    for log, agent in [(failed, mended), (finished, broken), (finished, other)]:
        with pytest.raises(AssertionError, match="the program"):
            assert_replays(log, agent)
