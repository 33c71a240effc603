"""A speaker's guards and its window are seen to as they are in a conversation."""

from turnfold import Agent, Block, Group, Guard, Replace
from turnfold.core import Fault, Problem, replay
from turnfold.testing import ScriptedModel, call


def group_of(*agents, **options):
    group = Group("a lost card", **options)
    for agent in agents:
        group.add_agent(agent)
    return group


def test_a_speakers_input_guards_see_lines_and_templates():
    def hide(text, context):
        return Replace(text.replace("4111", context.deps))

    careful, plain = ScriptedModel(["One.", "Three."]), ScriptedModel(["Two, 4111."])
    group = group_of(
        Agent(careful, name="careful", guards=[Guard(input=hide)]),
        Agent(plain, name="plain"),
        deps="[card]",
    )
    group.add_message("Host", "It is 4111.")
    group.run(["careful", "plain", "careful"], "Speak of {{card}}.", {"card": 4111}).unwrap()
    prompts = [request.messages[0].text for request in careful.requests]
    assert [(it.count("4111"), it.count("[card]")) for it in prompts] == [(0, 2), (0, 3)]
    assert "Host: It is 4111." in plain.requests[0].messages[0].text
    assert list(replay(group.events()).unwrap().history) == group.conversation_history


def test_a_blocked_prompt_starts_no_speech():
    model = ScriptedModel(["Gladly."])
    guard = Guard(input=lambda text, context: Block("no cards") if "4111" in text else None)
    group = group_of(Agent(model, name="careful", guards=[guard]))
    assert group.converse("careful", "Speak of 4111.").failure().kind == "blocked"
    assert "4111" not in repr(group.events()) and not model.requests
    assert group.converse("careful", "Speak.").unwrap().content == "Gladly."


def test_a_line_that_comes_while_the_guards_think_is_guarded_too():
    def hide(text, context):
        if not group.conversation_history:
            group.add_message("Host", "It is 4111.").unwrap()
        return Replace(text.replace("4111", "[card]"))

    model = ScriptedModel(["Noted."])
    group = group_of(Agent(model, name="careful", guards=[Guard(input=hide)]))
    group.converse("careful", "Speak.").unwrap()
    assert "Host: It is [card]." in model.requests[0].messages[0].text


def test_a_speech_that_fills_the_window_is_compacted():
    read = []

    def page(number: int):
        read.append(number)
        return "lorem " * 900

    def reply(request):
        if request.token_estimate > 5000:
            return Fault(Problem("context_overflow", "too long"), "overflow")
        if not request.tools:
            return "Some pages were read."
        return call("page", number=len(read)) if len(read) < 9 else "All read."

    model = ScriptedModel(reply)
    group = group_of(Agent(model, name="reader", tools=[page]))
    assert group.converse("reader", "Read it all.").unwrap().content == "All read."
    assert read == list(range(9))
    assert [entry.text for entry in group.conversation_history] == ["All read."]
    assert model.requests[-1].messages[0] == model.requests[0].messages[0]


def test_a_prompt_that_is_too_long_is_not_summarised_away():
    model = ScriptedModel(
        [Fault(Problem("context_overflow", "too long"), "overflow"), "A summary."]
    )
    group = group_of(Agent(model, name="reader"))
    group.add_message("Host", "lorem " * 5000)
    assert group.converse("reader", "Answer in French.").failure().kind == "context_overflow"
    assert len(model.requests) == 1
