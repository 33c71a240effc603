"""Guards see text as a person reads it, however JSON or a file has spelt it."""

import base64
import json
import re

import pytest

from support.tool_calls import answer
from turnfold import Agent, Block, Conversation, Document, Guard, Image, Replace
from turnfold.testing import ScriptedModel, call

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
        lambda card: 'a 5" nail: ' + json.dumps({"a": f"\n{card}"}),
        lambda card: "can't send " + repr({"to": "\\d", "body": f"this:\n{card}"}),
        lambda card: {"error": repr(KeyError(f"this:\t{card}"))},
        lambda card: repr(f"this:\r\n{card}".encode()),
        lambda card: "'tis " + json.dumps([f"\n{card}"]),
    ],
)
def test_an_escape_hides_no_card(spell):
    expected = result_of(spell("[card]"), lambda *_: None).replace("\\u20ac", "€")
    assert result_of(spell(CARD), hide_cards) == expected


@pytest.mark.parametrize("fail", [int, {}.__getitem__])
def test_an_error_that_quotes_its_input_hides_no_card(fail):
    def read_mail():
        return fail(f"this:\n{CARD}")

    result = answer([read_mail], "read_mail", guards=[Guard(result=hide_cards)])
    assert result.is_error and "'this:\\n[card]'" in result.content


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


PICTURE = Image(b"\x89PNG\r\n\x1a\n" + bytes(20))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_text_file_is_guarded_like_the_message_or_result_that_it_comes_with(encoding):
    sheet = Document(f"Zoë,café crème,{CARD}".encode(encoding), "text/csv", name="cards.csv")

    def export():
        return ["Here.", sheet]

    model = ScriptedModel([call("export"), "Done."])
    agent = Agent(model, tools=[export], guards=[Guard(input=hide_cards, result=hide_cards)])
    with Conversation(agent) as chat:
        chat.send_message(["Look.", PICTURE, sheet]).unwrap()
    picture, *sheets = (it for each in model.requests[-1].messages for it in each.attachments)
    assert picture == PICTURE
    assert [(it.name, base64.b64decode(it.data).decode()) for it in sheets] == 2 * [
        ("cards.csv", "Zoë,café crème,[card]")
    ]


def test_a_text_file_that_is_blocked_blocks_its_message():
    guard = Guard(input=lambda text, context: Block("no cards") if CARD in text else None)
    with Conversation(Agent(ScriptedModel([]), guards=[guard])) as chat:
        sent = chat.send_message(["Look.", Document(CARD.encode(), name="notes.md")])
        assert (sent.failure().kind, list(chat.get_messages())) == ("blocked", [])


def test_an_attachments_name_is_guarded():
    model = ScriptedModel(["Done."])
    files = [Document(b"%PDF-1.4", name=f"card {CARD}.pdf"), Document(b"hi", name=f"{CARD}.txt")]
    with Conversation(Agent(model, guards=[Guard(input=hide_cards)])) as chat:
        chat.send_message(["Look.", *files]).unwrap()
        assert CARD not in repr(chat.events())
    sent = model.requests[0].messages[0].attachments
    assert [it.name for it in sent] == ["card [card].pdf", "[card].txt"]
    assert [it.data for it in sent] == [it.data for it in files]
