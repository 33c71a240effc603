"""Guards see text as a person reads it, however JSON has spelt it."""

import json
import re

import pytest

from support.tool_calls import answer
from turnfold import Agent, Block, Conversation, Guard, Replace
from turnfold.testing import ScriptedModel

CARD = "4111111111111111"


def hide_cards(text, context):
    return Replace(re.sub(r"\b\d(?:[ -]?\d){12,18}\b", "[card]", text))


def result_of(value, guard):
    def read_mail():
        return value

    return answer([read_mail], "read_mail", guards=[Guard(result=guard)]).content


@pytest.mark.parametrize(
    "spell",
    [
        lambda card: {"body": f"this:\n{card}"},
        lambda card: [{"rows": [f"a\t{card}", f"a\t{card}", f"plain {card}"]}, 1.10],
        lambda card: {f"key\r{card}": True},
        lambda card: json.dumps({"body": f"€{card}"}),
        lambda card: {"payload": json.dumps({"body": f'"said"\n{card}'})},
        lambda card: '5" of rain\n' + json.dumps({"a": f"\n{card}"}) + "\nand more",
        lambda card: json.dumps(f"this:\n{card}"),
    ],
)
def test_an_escape_hides_no_card(spell):
    expected = result_of(spell("[card]"), lambda *_: None).replace("\\u20ac", "€")
    assert result_of(spell(CARD), hide_cards) == expected


def test_a_card_that_is_a_number_is_hidden_too():
    assert CARD not in result_of({"note": "a\nb", "card": int(CARD)}, hide_cards)


@pytest.mark.parametrize("phrase", ["Müller", 'say "yes"', "C:\\secret", "two\nlines"])
def test_a_phrase_is_blocked_however_it_is_escaped(phrase):
    def block(text, context):
        return Block("not that") if phrase in text else None

    assert "not that" in result_of(json.dumps({"found": f"in {phrase}"}), block)


def test_what_passes_keeps_its_spelling_and_each_string_is_asked_about_once():
    asked = []
    text = '{ "a": "\\u00e9\\n", "b": "\\u00e9\\n", "c": "plain", "d": "\\q" }'
    assert result_of(text, lambda seen, context: asked.append(seen)) == text
    assert asked == ["é\n", text]


def test_a_typed_answer_is_guarded_inside_its_strings():
    model = ScriptedModel([json.dumps({"value": [f"card:\n{CARD}"]})])
    agent = Agent(model, output_type=list[str], guards=[Guard(output=hide_cards)])
    with Conversation(agent) as chat:
        assert chat.send_message("Go").unwrap().output == ["card:\n[card]"]
        assert CARD not in repr(chat.events())
