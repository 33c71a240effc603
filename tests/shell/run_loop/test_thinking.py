"""Claude binds its thinking to all that came before it, the system prompt included."""

from support.agents import add, user
from support.fake_provider import Call, FakeProvider, Say
from turnfold import run_loop


def system(text):
    return {"role": "system", "content": text}


def test_its_own_transcript_goes_on_under_a_new_system_prompt():
    script = [Say(calls=[Call("add", {"a": 1, "b": 2})], thinking="Hm."), Say("3", thinking="So.")]
    later = [Say(text, thinking="Well.") for text in ("Trois.", "De rien.")]
    with FakeProvider([*script, *later], allow_rejections=True) as provider:
        model = provider.model("anthropic")
        messages = run_loop([system("Be brief."), user("1 + 2?")], [add], model).unwrap()
        for question, answer in (("In French?", "Trois."), ("Merci.", "De rien.")):
            given = [system("Speak French."), *messages[1:], user(question)]
            messages = run_loop(given, [add], model).unwrap()
            assert messages[:-1] == given
            assert messages[-1]["content"][-1]["text"] == answer


def test_an_unchanged_transcript_keeps_its_thinking():
    with FakeProvider([Say("One.", thinking="Hm."), Say("Two.")]) as provider:
        model = provider.model("anthropic")
        messages = run_loop([system("Count."), user("Go.")], [], model).unwrap()
        run_loop([*messages, user("On.")], [], model).unwrap()
    assert provider.requests[-1]["messages"][1]["content"][0]["type"] == "thinking"


def test_a_callback_is_called_once_whatever_goes_wrong():
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}
    given = [
        user("Go."),
        {"role": "assistant", "content": [thought, {"type": "text", "text": "1"}]},
    ]
    refusal = {
        "type": "invalid_request_error",
        "message": "Invalid `signature` in `thinking` block",
    }
    empty = {"type": "message", "role": "assistant", "content": [], "stop_reason": "end_turn"}
    for response in ({"type": "error", "error": refusal}, empty):
        calls = []
        run_loop([*given, user("On.")], [], lambda it, r=response, c=calls: c.append(it) or r)
        assert len(calls) == 1
