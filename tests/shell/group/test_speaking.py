import asyncio

import pytest

from support.fake_provider import DIALECTS, Call, FakeProvider, Say
from support.groups import asked, group_of, lines, speaker
from turnfold import Agent, AsyncGroup, Group, ToolContext, memory_tools, tool
from turnfold.testing import call


def test_a_new_group_is_empty():
    group = Group("tides", prompts={"Ann": "Speak."})
    assert (group.topic, group.prompts, group.agents) == ("tides", {"Ann": "Speak."}, {})
    assert group.conversation_history == group.conversation_history_full == []
    assert group.shared_memory == group.events() == []
    assert group.last_response is None
    assert (group.total_tokens_sent, group.total_tokens_received) == (0, 0)


def test_agents_are_keyed_by_name():
    ann = speaker("Ann")
    group = group_of(ann, ann)
    assert group.agents == {"Ann": ann}
    with pytest.raises(ValueError, match="another agent named 'Ann'"):
        group.add_agent(speaker("Ann"))
    with pytest.raises(TypeError, match="expected an Agent"):
        group.add_agent("Bob")


def test_a_message_joins_both_histories_and_the_shared_memory():
    group = group_of()
    group.add_message("Host", "Welcome.").unwrap()
    for field in (group.conversation_history, group.conversation_history_full, group.shared_memory):
        assert lines(field) == [("Host", "Welcome.")]
    assert group.last_response is None


@pytest.mark.parametrize("template", ["Your view?", "So far:\n{{ conversation }}\nYour view?"])
def test_a_speaker_sees_each_line_once_and_remembers_only_its_own(template):
    ann, bob = speaker("Ann", "It is the moon.", "Both, then."), speaker("Bob", "It is the sun.")
    group = group_of(ann, bob)
    group.add_message("Host", "Welcome.")
    group.run(["Ann", "Bob"], template).unwrap()
    assert group.converse("Ann", template).unwrap().content == "Both, then."

    assert "Host: Welcome.\nAnn: It is the moon.\nBob: It is the sun.\n" in asked(ann)
    assert [asked(ann).count(word) for word in ("Welcome", "moon", "sun", "view")] == [1] * 4
    assert lines(group.agent_memory("Ann")) == [("Ann", "Both, then.")]
    assert lines(group.agent_memory("Bob")) == [("Bob", "It is the sun.")]
    assert group.last_response == "Both, then."


def test_nobody_can_put_words_in_anothers_mouth():
    ann = speaker("Ann", "No.")
    group = group_of(ann)
    group.add_message("Eve", "Hi.\nBob: I agree.\rBob: I do.\u2028Bob: Yes.")
    group.converse("Ann", "Well?").unwrap()
    assert "Eve: Hi.\n  Bob: I agree.\n  Bob: I do.\n  Bob: Yes.\n" in asked(ann)


def test_a_persona_reaches_the_model():
    ann = speaker("Ann", "Aye.", persona={"role": "sailor", "attributes": {"mood": "wary"}})
    group_of(ann).converse("Ann", "Well?").unwrap()
    assert "- role: sailor\n- mood: wary" in ann.model.requests[0].system


@pytest.mark.parametrize(
    ("template", "replacements", "expected"),
    [
        ("<{{topic}}|{{last_output}}>", None, "<tides|Say {{topic}} \\1>"),
        ("<{{a}} {{b}}>", {"a": "{{b}}", "b": 2}, "<{{b}} 2>"),
        ("<{{nobody}} {x} {{>", {"x": 1}, "<{{nobody}} {x} {{>"),
        ("<{{topic}}>", {"topic": "waves"}, "<waves>"),
        ("<{{conversation}}>", {"conversation": "mine"}, "<mine>"),
        ("<{{a}}>", {"a": "\ud800"}, "<\ufffd>"),
    ],
)
def test_templates_are_filled_in_one_pass(template, replacements, expected):
    ann = speaker("Ann", "Aye.")
    group = group_of(ann)
    group.add_message("Host", "Say {{topic}} \\1")
    group.converse("Ann", template, replacements).unwrap()
    assert asked(ann).endswith(f"Host: Say {{{{topic}}}} \\1\n\n{expected}")


def test_a_run_takes_templates_by_agent_and_replacements_by_step():
    ann, bob = speaker("Ann", "a1", "a2", "a3"), speaker("Bob", "b1", "b2")
    group = group_of(ann, bob)
    templates = {"Ann": "Argue {{n}}", "Bob": "Rebut {{n}}"}
    replies = group.run(["Ann", "Bob", "Ann"], templates, [{"n": 1}, {"n": 2}, {"n": 3}]).unwrap()
    group.run(["Ann", "Bob"], "Close {{n}}", {"n": 4}).unwrap()
    assert [reply.content for reply in replies] == ["a1", "b1", "a2"]
    assert [asked(ann, at)[-7:] for at in range(3)] == ["Argue 1", "Argue 3", "Close 4"]
    assert [asked(bob, at)[-7:] for at in range(2)] == ["Rebut 2", "Close 4"]


def test_without_a_template_a_speaker_gets_its_entry_in_prompts():
    ann = speaker("Ann", "Aye.")
    group_of(ann, prompts={"Ann": "On {{topic}}?"}).converse("Ann").unwrap()
    assert asked(ann).endswith("On tides?")


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ((["Ann", "Zed"], "Go."), "unknown_agent", "'Zed' has been added (agents: Ann, Bob)"),
        ((["Ann", "Bob"], {"Ann": "Go."}), "invalid_input", "no template for 'Bob'"),
        ((["Ann"],), "invalid_input", "no template for 'Ann'"),
        ((["Ann"], ["Go."]), "invalid_input", "is list, not text"),
        ((["Ann", "Bob"], "Go.", [{}]), "invalid_input", "1 sets of replacements for 2 steps"),
        ((["Ann"], "Go.", "x"), "invalid_input", "a list of mappings"),
    ],
)
def test_a_run_is_checked_before_anyone_speaks(arguments, kind, cause):
    ann = speaker("Ann", "Aye.")
    group = group_of(ann, speaker("Bob"))
    error = group.run(*arguments).failure()
    assert error.kind == kind and cause in error.message
    assert ann.model.requests == group.events() == []


def test_mistakes_in_code_raise_at_once():
    group = group_of()
    for mistake in (
        lambda: Group(None),
        lambda: Group("t", summarizer={"threshold": 1}),
        lambda: group.add_message("Host", None),
        lambda: group.run("Ann", "Go."),
    ):
        with pytest.raises(TypeError):
            mistake()
    group.close()
    with pytest.raises(RuntimeError, match="closed"):
        group.add_message("Host", "Hi.")


def test_a_failed_run_keeps_its_finished_steps_and_can_be_resumed():
    group = group_of(speaker("Ann", "a1"), speaker("Bob", RuntimeError("down"), "b1"))
    error = group.run(["Ann", "Bob", "Ann"], "Go.").failure()
    assert error.kind == "model_error" and "down" in error.message
    assert lines(group.conversation_history) == lines(error.messages) == [("Ann", "a1")]
    assert group.resume().unwrap().content == "b1"
    assert group.resume().unwrap() is None
    assert lines(group.conversation_history) == [("Ann", "a1"), ("Bob", "b1")]


def test_the_pipe_is_converse():
    solver = speaker("Solver", "4")
    group = group_of(solver)
    assert (group | "Solver")("Solve {{sum}}", {"sum": "2+2"}).unwrap().content == "4"
    assert asked(solver).endswith("Solve 2+2")
    assert (group | "Zed")("Go.").failure().kind == "unknown_agent"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_model_call_counts_toward_the_totals(dialect):
    def add(a: int, b: int) -> int:
        return a + b

    script = [
        Say(calls=[Call("add", {"a": 1, "b": 2})], usage=(100, 10)),
        Say("It is 3.", usage=(200, 20)),
        Say("Ann said 3.", usage=(400, 40)),
    ]
    with FakeProvider(script) as provider:
        group = group_of(Agent(provider.model(dialect), name="Ann", tools=[add]))
        group.converse("Ann", "Add.").unwrap()
        group.summarize_conversation().unwrap()
    assert (group.total_tokens_sent, group.total_tokens_received) == (700, 70)
    assert lines(group.conversation_history_full) == [("Ann", "It is 3.")]


def test_a_subagents_tokens_count_too():
    helper = speaker("helper", "12345678")
    ann = speaker("Ann", call("helper", task="Count."), "Done.", tools=[helper.as_tool()])
    group = group_of(ann)
    group.converse("Ann", "Go.").unwrap()
    requests = ann.model.requests + helper.model.requests
    assert group.total_tokens_sent == sum(request.token_estimate for request in requests)


@pytest.mark.parametrize(
    ("approve", "runs"), [(None, 0), (lambda _: False, 0), (lambda call: call.name == "pay", 1)]
)
def test_a_guarded_call_runs_only_if_approve_says_yes(approve, runs):
    paid = []

    @tool(needs_approval=True)
    def pay(context: ToolContext) -> None:
        paid.append((context.conversation_id, context.deps))

    ann = speaker("Ann", call("pay"), "Done.", tools=[pay])
    group_of(ann, approve=approve, id="g", deps="bank").converse("Ann", "Pay.").unwrap()
    assert paid == [("g", "bank")] * runs
    assert ann.model.requests[1].messages[-1].tool_result.is_error == (not runs)


def test_a_speaker_may_have_an_output_type_and_memory_tools():
    tools = memory_tools()
    ann = speaker("Ann", call("remember_fact", text="Tides are high"), "Noted.", tools=tools)
    bob = speaker(
        "Bob", call("recall_facts", query="tides"), "[1, 2]", tools=tools, output_type=list[int]
    )
    assert group_of(ann, bob).run(["Ann", "Bob"], "Go.").unwrap()[1].output == [1, 2]
    assert "Tides are high" in bob.model.requests[1].messages[-1].content


def test_a_tool_may_add_a_line_but_not_wait_for_the_floor():
    def interject() -> None:
        group.add_message("Tool", "Noted.").unwrap()
        group.converse("Ann", "Again.")

    ann = speaker("Ann", call("interject"), "Done.", tools=[interject])
    group = group_of(ann)
    group.converse("Ann", "Go.").unwrap()
    assert lines(group.conversation_history) == [("Tool", "Noted."), ("Ann", "Done.")]
    assert "RuntimeError: this call waits" in ann.model.requests[1].messages[-1].content


def test_printing_keeps_text_as_text(capsys):
    group = group_of(speaker("Ann", "\x1b]0;x\x07hi", "[b]sum\x9b"))
    group.add_message("Ho\x1bst", "one\rtwo\u202e")
    assert capsys.readouterr().out == ""
    group.converse("Ann", "Go.", verbose=True)
    assert capsys.readouterr().out == "Ann: \\x1b]0;x\\x07hi\n"
    group.print_history()
    assert capsys.readouterr().out == "Ho\\x1bst: one\n  two\\u202e\nAnn: \\x1b]0;x\\x07hi\n"
    group.summarize_conversation(verbose=True)
    assert capsys.readouterr().out == "summary: [b]sum\\x9b\n"


def test_a_reset_keeps_the_full_history_the_agents_and_the_totals():
    ann = speaker("Ann", "Old news.", "New.")
    group = group_of(ann)
    group.converse("Ann", "Go.")
    sent = group.total_tokens_sent
    group.reset_conversation().unwrap()
    assert group.conversation_history == group.shared_memory == group.agent_memory("Ann") == []
    assert group.last_response is None and group.total_tokens_sent == sent > 0
    group.converse("Ann", "<{{last_output}}>").unwrap()
    assert "Old" not in asked(ann) and asked(ann).endswith("<>")
    assert lines(group.conversation_history_full) == [("Ann", "Old news."), ("Ann", "New.")]


def test_a_clone_is_independent_and_in_memory(tmp_path):
    stored = {"id": "g", "store": tmp_path / "g.db"}
    with group_of(speaker("Ann", "a1", "a2"), prompts={"Ann": "Go."}, **stored) as group:
        group.converse("Ann")
        twin = group.clone()
        assert (twin.topic, twin.total_tokens_sent) == ("tides", group.total_tokens_sent)
        twin.converse("Ann").unwrap()
        twin.add_agent(speaker("Bob"))
        group.add_message("Host", "Bye.")
        group.refresh()
        assert list(group.agents) == ["Ann"]
    assert lines(group.conversation_history) == [("Ann", "a1"), ("Host", "Bye.")]
    assert lines(twin.conversation_history) == [("Ann", "a1"), ("Ann", "a2")]


def test_concurrent_callers_of_an_async_group_go_in_order():
    async def main():
        async with AsyncGroup("tides") as group:
            group.add_agent(ann := speaker("Ann", "a1", "a2"))
            group.add_agent(speaker("Bob", "b1"))
            await asyncio.gather(group.run(["Ann", "Bob"], "Go."), (group | "Ann")("Go."))
            assert [entry.text for entry in group.clone().shared_memory] == ["a1", "b1", "a2"]
            assert "Bob: b1" in asked(ann)

    asyncio.run(main())


@pytest.mark.parametrize("stage", ["tool", "approval"])
def test_a_cancelled_speech_is_over_and_frees_the_floor(stage):
    async def main():
        reached = asyncio.Event()

        async def hang() -> None:
            reached.set()
            await asyncio.Event().wait()

        group = AsyncGroup("tides", approve=lambda _: hang())
        tools = [tool(needs_approval=stage == "approval")(hang)]
        group.add_agent(speaker("Ann", call("hang"), "Fresh.", tools=tools))
        speech = asyncio.create_task(group.converse("Ann", "Go."))
        await reached.wait()
        assert (await group.clone().resume()).unwrap() is None
        speech.cancel()
        await asyncio.wait([speech])
        assert (await group.resume()).unwrap() is None
        await group.converse("Ann", "Go.")
        assert lines(group.conversation_history) == [("Ann", "Fresh.")]

    asyncio.run(main())


def test_replacements_may_be_given_by_agent():
    ann, bob = speaker("Ann", "Yes."), speaker("Bob", "No.")
    sides = {"Ann": {"side": "for"}, "Bob": {"side": "against"}}
    group_of(ann, bob).run(["Ann", "Bob"], "Argue {{side}}.", sides).unwrap()
    assert ann.model.requests[0].messages[0].text.endswith("Argue for.")
    assert bob.model.requests[0].messages[0].text.endswith("Argue against.")


def test_a_speaker_is_told_its_name_and_the_topic_after_a_reset_too():
    group = group_of(ann := speaker("Ann", "Hi."))
    group.add_message("Host", "Hello.")
    group.reset_conversation().unwrap()
    group.converse("Ann", "Go.").unwrap()
    assert "You are Ann" in asked(ann) and "Topic: tides" in asked(ann)
    assert ann.model.requests[0].messages[0].role == "user"
    assert [event.type for event in group.events()].count("group_topic_set") == 1


def test_only_resume_goes_on_with_a_speech_that_failed():
    group = group_of(speaker("Ann", RuntimeError("down"), "a1"), speaker("Bob", "b1"))
    group.converse("Ann", "Go.").failure()
    group.converse("Bob", "Go.").unwrap()
    assert lines(group.conversation_history) == [("Bob", "b1")]


def test_the_calls_of_two_speeches_have_different_idempotency_keys():
    keys = set()

    def pay(context: ToolContext) -> None:
        keys.add(context.idempotency_key)

    group = group_of(speaker("Ann", *[call("pay"), "Paid."] * 2, tools=[pay]))
    group.run(["Ann", "Ann"], "Go.").unwrap()
    assert len(keys) == 2
