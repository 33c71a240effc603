"""How a log is told when calls wait, nest, crash and meet guards."""

from decimal import Decimal

import pytest
from attrs import evolve

from support import troubles
from turnfold import Agent, Conversation, workflow
from turnfold.core import Problem, request_at, spending
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.config import Config
from turnfold.core.values.exchange import Usage
from turnfold.core.values.messages import ToolCall, ToolResult, from_model, said
from turnfold.core.views.replay.moments import unfold
from turnfold.core.views.replay.narration import dollars, duration, gist, meaning, tone_of
from turnfold.core.views.replay.transcript import total_cost, transcript
from turnfold.testing import ScriptedModel, call


def told(events):
    return transcript(unfold(events))


def lines(events):
    return [(entry.label, entry.text) for entry in told(events)]


def log_of(*events):
    """A turn has begun, and a driver has written every event from there on."""
    start = [e.Opened(), e.Configured(Config()), e.InputQueued(said("user", "Hi"))]
    log = [*start, e.DriverStarted(), e.TurnStarted(epoch=4), *events]
    return [evolve(event, seq=seq, id=f"e{seq}") for seq, event in enumerate(log, 1)]


REFUND = e.ModelReplied(from_model((ToolCall("c1", "refund", {"order": 7}),)))


def test_each_result_names_its_call_its_arguments_and_who_decided():
    results = [
        it for it in told(troubles.four_refunds()) if it.style == "data" and it.tone != "model"
    ]
    assert [it.about.split(", waited")[0] for it in results if it.needs_about] == [
        'call_3 {"order":3,"amount":10}, approved by maria',
        'call_1 {"order":1,"amount":10}, denied by omar',
        'call_4 {"order":4,"amount":5}, edited and approved by omar',
        'call_2 {"order":2,"amount":10}, approved by maria',
    ]


def test_a_message_is_told_once_where_it_arrived():
    events = troubles.four_refunds()
    labels = [label for label, _ in lines(events)]
    stop = lines(events).index(("queued", "STOP"))
    assert labels[stop + 1 :] == [
        *("call approved", "result of issue_refund", "assistant", "taken", "assistant")
    ]
    assert lines(events[:3]) == [("queued", "Refund 1 to 4.")]
    assert lines(events[:5]) == [("user", "Refund 1 to 4.")]


def test_each_subagents_steps_are_together_under_its_name():
    above, steps = {}, {}
    for entry in told(troubles.subagents()):
        depth = len(entry.path)
        if entry.label.startswith("to ") or entry.label.endswith(" goes on"):
            above[depth] = entry.label.removeprefix("to ").removesuffix(" goes on")
        elif depth:
            steps.setdefault((above[depth], depth), []).append(entry.label)
        above = {level: name for level, name in above.items() if level <= depth}
    assert steps == {
        ("tracker", 1): ["tracker calls clerk", "result of clerk", "tracker"],
        ("clerk", 2): ["clerk calls look_up", "result of look_up", "clerk"],
        ("auditor", 1): ["auditor calls look_up", "result of look_up", "auditor"],
    }


def test_a_subagents_step_never_passes_a_message_that_arrived_before_it():
    child = e.child_of("c1")
    log = log_of(
        *(REFUND, e.ToolStarted("c1"), e.ChildStarted(child, Config(name="clerk"), "Pay.")),
        e.InputQueued(said("user", "STOP")),
        e.ChildStep(child, e.ModelReplied(said("assistant", "Paid."))),
    )
    assert lines(log)[2:] == [
        *(("to clerk", "Pay."), ("queued", "STOP"), ("clerk goes on", ""), ("clerk", "Paid."))
    ]


@pytest.mark.parametrize(
    ("repeatable", "after"),
    [(False, ["outcome unknown of charge"]), (True, ["run again", "result of charge"])],
)
def test_a_crash_is_marked_and_so_is_what_came_of_it(tmp_path, repeatable, after):
    _, _, crash, *rest, _ = told(troubles.crash(tmp_path, repeatable=repeatable))
    assert (crash.label, crash.text) == ("crash", "the process stopped while it ran charge")
    assert crash.about == 'call_1 {"order":7}' and [it.label for it in rest] == after
    assert ("attempt 2" in rest[-1].about) == repeatable


def test_a_crash_during_a_model_call_is_marked_but_a_new_driver_is_no_crash():
    assert lines(log_of(e.DriverStarted()))[1:] == [
        ("crash", "the process stopped before the model had replied")
    ]
    assert "crash" not in dict(lines(troubles.four_refunds()))


def test_waits_timers_and_notices():
    entries = told(troubles.waits())
    text = {entry.label: entry.text for entry in entries}
    assert text["call deferred"] == "credit_check waits up to 1 d for its result"
    assert text["call resolved"] == "credit_check got its result from outside"
    assert text["call backgrounded"] == "export goes on in the background"
    assert (text["unscheduled"], text["input scheduled"]) == ("later", "due now: It shipped.")
    assert text["assistant, added by maria"] == "Maria here."
    (export,) = (it for it in entries if it.label == "result of export")
    assert export.about == "call_2 {}, approved by maria, in the background"
    ended, timer = (it for it in entries if it.label == "notice")
    assert ended.about == "call_2" and timer.about.startswith("from the timer of event")


def test_a_wait_says_how_long_it_was_and_how_it_ended():
    log = log_of(
        *(REFUND, e.CallScreened("c1", needs_approval=True, at=1_000)),
        e.CallDenied("c1", expired=True, at=5_401_000),
    )
    assert told(log)[-1].about == 'c1 {"order":7}, expired, waited 1.5 h'


def test_an_approval_that_is_asked_again_forgets_who_gave_the_first():
    log = log_of(
        *(REFUND, e.CallScreened("c1", needs_approval=True)),
        e.CallApproved("c1", by="maria", arguments='{"order":8}'),
        e.CallScreened("c1", needs_approval=True, new_id="c2"),
    )
    *_, edit, again = told(log)
    assert edit.text == "refund, order 7, changed to 8"
    assert (again.text, again.about) == ("refund needs approval again, as c2", 'c1 {"order":8}')


def test_a_request_that_is_due_has_the_instructions_that_were_prepared_for_it():
    events = troubles.guarded()
    started = [event.seq for event in events if event.type == "turn_started"][-1]
    assert "Answer in French." in request_at(events, started).unwrap().system


def test_guards_and_prepared_instructions():
    assert tone_of(e.InputGuarded(e.Guarded("blocked"))) == "bad"
    assert [line for line in lines(troubles.guarded()) if line[0][:3] in ("a g", "pre", "dis")] == [
        ("a guard blocked a message", "rude"),
        ("a guard replaced a message", ""),
        ("prepared instructions", "Serve the shop.\nAnswer in English."),
        ("disabled", "escalate"),
        ("a guard blocked the call", "not yours"),
        ("a guard replaced the result", ""),
        ("a guard replaced the reply", ""),
        ("prepared instructions", "Serve the shop.\nAnswer in French."),
        ("disabled", "none"),
    ]


@pytest.mark.parametrize(
    ("events", "last_line", "last_gist"),
    [
        (
            [
                e.InputQueued(said("user", "4242")),
                e.InputGuarded(e.Guarded("replaced"), 6, said("user", "****")),
            ],
            ("a guard replaced a message", ""),
            "replaced",
        ),
        (
            [REFUND, e.CallScreened("c1", False, arguments="{}", guarded=e.Guarded("replaced"))],
            ("a guard replaced the arguments", ""),
            "refund may run",
        ),
        (
            [REFUND, e.ToolStarted("c1"), e.CallDeferred("c1")],
            ("call deferred", "refund waits for its result"),
            None,
        ),
        (
            [e.InputScheduled(said("user", "Later"), 90_000)],
            ("input scheduled", "due in 1.5 min: Later"),
            None,
        ),
        (
            [REFUND, e.ToolFinished(ToolResult("c1", "Lost.", True), "unknown")],
            ("outcome unknown of refund", "Lost."),
            "refund, outcome unknown",
        ),
        ([e.ToolsFound(("a", "b"))], ("tools found", "a, b"), None),
        ([e.Answered("42")], ("answer", "42"), None),
        ([e.Prepared(disabled=("a",))], ("disabled", "a"), "without a"),
        (
            [e.Prepared("Obey.")],
            ("prepared instructions", "Obey."),
            "new instructions, with every tool",
        ),
        (
            [e.ReplyDiscarded("assistant", "openai:x", Usage(1, 1))],
            ("reply discarded", "openai:x replied after the turn was cancelled"),
            None,
        ),
    ],
)
def test_the_rarer_events(events, last_line, last_gist):
    log = log_of(*events)
    assert lines(log)[-1] == last_line
    assert gist(unfold(log)[-1]) == (last_gist or last_line[1])


def test_cleared_results_and_a_summary_with_its_cost():
    events = troubles.long_turn()
    entries = told(events)
    assert dict(lines(events))["results shortened"].endswith("are cleared")
    assert (entries[-1].label, entries[-1].cost) == ("summary", spending(events)[-1].cost)


def test_the_costs_add_up_to_what_was_spent():
    events = troubles.subagents()
    spent = sum(row.cost for row in spending(events))
    assert sum(entry.cost or 0 for entry in told(events)) == spent > 0
    assert total_cost(unfold(events)) == dollars(spent)


def test_an_unknown_price_is_never_taken_for_nothing():
    paid = e.ReplyDiscarded("assistant", "a", Usage(1, 1), Decimal("0.5"))
    unpriced = evolve(paid, cost=None)
    assert total_cost(unfold(log_of(unpriced))) is None
    assert total_cost(unfold(log_of(paid, unpriced))) == "at least $0.50"


def test_costs_and_times_keep_their_meaning():
    costs = ["0", "0.0000312", "0.1234", "1234.5"]
    assert [dollars(Decimal(it)) for it in costs] == ["$0.00", "$0.000031", "$0.123", "$1,234.50"]
    assert [duration(ms) for ms in (999, 1000, 172_800_000)] == ["999 ms", "1 s", "2 d"]


def test_the_commands_for_waits_subagents_and_guards_have_a_meaning():
    (call,) = REFUND.message.tool_calls
    queued = e.InputQueued(said("user", "Hi"))
    commands = [
        c.AwaitResults((call,)),
        c.Delegate(call),
        c.GuardInput(queued),
        c.GuardResult(call, e.ToolFinished(ToolResult("c1", ""))),
        *(c.AwaitRetry(1), c.LoadHistory(), c.StepProgram()),
    ]
    assert [meaning(command) for command in commands] == [
        "wait for the result of refund",
        "start the subagent refund",
        "ask the guards about a message",
        "ask the guards about the result of refund",
        *("wait for the provider to come back", "load the whole history", "run the program"),
    ]


@pytest.mark.parametrize(
    ("verdict", "line"),
    [
        (e.InputGuarded(e.Guarded("replaced"), 6, said("user", "****")), ("queued", "****")),
        (e.InputGuarded(e.Guarded("blocked", "a card"), 6), ("kept out", "")),
        (e.InputGuarded(e.Guarded(), 6), ("queued", "4242")),
    ],
)
def test_a_message_is_told_as_the_guards_have_left_it(verdict, line):
    assert lines(log_of(e.InputQueued(said("user", "4242")), verdict))[1] == line


def test_an_answer_that_was_sent_back_says_so():
    log = log_of(e.ModelReplied(said("assistant", "Maybe.")), e.Nudged("Yes or no."))
    assert lines(log)[1:] == [("assistant, sent back", "Maybe."), ("nudged", "Yes or no.")]


@pytest.mark.parametrize("changer", [e.CallApproved, e.CallScreened])
def test_arguments_that_were_changed_are_told_whole(changer):
    asked, ran = (f'{{"note":"{"x" * 200}","amount":{it}}}' for it in (70, 15))
    change = [e.CallScreened("c1", True), e.CallApproved("c1", arguments=ran)]
    log = log_of(
        e.ModelReplied(from_model((ToolCall("c1", "refund", asked),))),
        *(change if changer is e.CallApproved else []),
        e.CallScreened("c1", False, arguments=None if changer is e.CallApproved else ran),
        *(e.ToolStarted("c1"), e.ToolFinished(ToolResult("c1", "Paid."))),
    )
    assert ran in told(log)[-1].about and told(log)[-1].needs_about


def test_a_subagents_instructions_are_told_once():
    clerk = Config(name="clerk", instructions="Count twice.")
    calls = tuple(ToolCall(id, "clerk") for id in "ab")
    starts = [(e.ToolStarted(id), e.ChildStarted(e.child_of(id), clerk, "Go.")) for id in "ab"]
    assert lines(log_of(e.ModelReplied(from_model(calls)), *starts[0], *starts[1]))[3:] == [
        *(("to clerk", "Go."), ("instructions of clerk", "Count twice."), ("to clerk", "Go."))
    ]


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (
            e.TurnPostponed(4_000, Problem("model_error", "503")),
            "tries again in 4 s: model_error: 503",
        ),
        (e.LeftOut("tool_attachments"), "tries again without the tool attachments"),
        (e.ProgramRan(0, unasked=("c1", "c2")), "it does not ask for c1, c2"),
    ],
)
def test_an_outage_a_refusal_and_a_changed_program_have_a_gist(event, words):
    assert gist(unfold(log_of())[-1]._replace(event=event)) == words


def test_a_workflows_signals_and_sleeps():
    @workflow(tools=[])
    async def parcel(flow):
        await flow.sleep(0)
        return await flow.wait_for("depot")

    with Conversation(parcel) as run:
        run.send_message("Go.").unwrap()
        run.signal("depot", "dented").unwrap()
        assert run.resume().unwrap().content == "dented"
        notes = [
            text for label, text in lines(run.events()) if label in ("signalled", "call resolved")
        ]
    assert notes[:2] == ["flow_sleep has waited its time", "depot: dented"]
    assert notes[2].startswith("flow_wait_for takes the signal from event")


def test_a_rewind_and_the_call_that_was_not_run_again():
    def pay() -> str:
        return "paid"

    with Conversation(Agent(ScriptedModel([call("pay"), "Done."] * 2), tools=[pay])) as chat:
        chat.send_message("Pay.").unwrap()
        chat.rewind().unwrap()
        chat.send_message("Pay, please.").unwrap()
        events = chat.events()
    assert "from event 3 is taken back" in dict(lines(events))["rewound"]
    again = told(events)[-2]
    assert "on the credit of call_1" in again.about
    assert gist(unfold(events)[again.seq - 1]) == "pay did not run, and got the result of call_1"


def test_a_queued_message_that_was_taken_back():
    events = log_of(e.InputQueued(said("user", "Or not")), e.Unqueued((6,)))
    assert lines(events)[-1] == ("unqueued", "what was queued at event 6 is taken back")
