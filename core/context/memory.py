"""What is worth remembering, and the words by which it is found again."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from attrs import field, frozen
from attrs.validators import in_, min_len

from ..values.jsontext import clean

FactKind = Literal["preference", "entity", "decision", "requirement"]
FACT_KINDS: tuple[FactKind, ...] = get_args(FactKind)

MAX_QUERY_TERMS = 64
MAX_INDEXED_CHARACTERS = 20_000
PASSAGE_CHARACTERS = 2_000


def _tidy(text: str) -> str:
    return clean(text).replace("\0", " ").strip()


@frozen
class Fact:
    """One statement that stands on its own. An unknown kind or blank text is a `ValueError`."""

    kind: FactKind = field(validator=in_(FACT_KINDS))
    text: str = field(converter=_tidy, validator=min_len(1))


class Passage(NamedTuple):
    """What the user or the assistant said in one message, or a part of it if it was long."""

    role: str
    text: str
    at: int


def scope_of(conversation_id: str, user_id: str | None) -> str:
    """Who shares a memory. The prefix keeps a user apart from a conversation of the same name."""
    return f"conversation:{conversation_id}" if user_id is None else f"user:{user_id}"


def passages_of(role: str, text: str, at: int) -> list[Passage]:
    at_a_space_or_anywhere = (
        rf"(?s)\S.{{0,{PASSAGE_CHARACTERS - 1}}}(?=\s|\Z)|\S{{{PASSAGE_CHARACTERS}}}"
    )
    parts = re.findall(at_a_space_or_anywhere, _tidy(text))
    return [Passage(role, part, at) for part in parts]


# Words. Databases differ on accents and on scripts without spaces, so they are given plain terms,
# and add only English stemming and ranking. Stored indexes depend on these rules.

_ACCENTS = "[\u0300-\u036f\u0591-\u05bd\u064b-\u0652\ufe00-\ufe0f]"
_HAN = "\u3400-\u9fff\U00020000-\U0003ffff"
_UNSPACED = f"{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af"
_TOO_COMMON = (
    "a about am an and any are as at be been but by can d did do does for from had has have he her "
    "him his how i if in is it its ll m me my of on or our re s she so t that the their them there "
    "they this to ve was we were what when where which who why with you your "
    "的 了 是 我 你 在 吗 什 么 私"
)


def index_terms(text: str) -> list[str]:
    """The words of a text, without case, accents or anything that a query language would read."""
    decomposed = unicodedata.normalize("NFKD", text[:MAX_INDEXED_CHARACTERS]).casefold()
    plain = unicodedata.normalize("NFC", re.sub(_ACCENTS, "", decomposed))
    spaced = "".join(
        each if unicodedata.category(each)[0] in "LMN" else " "
        for each in plain[:MAX_INDEXED_CHARACTERS]
    )
    return list(_split(spaced))


def _split(spaced: str) -> Iterator[str]:
    for run, word in re.findall(f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)", spaced):
        if word or len(run) == 1:
            yield (word or run)[:64]
        else:  # with no spaces to go by, any pair of characters may be a word, as may an ideograph
            yield from (run[start : start + 2] for start in range(len(run) - 1))
            yield from re.findall(f"[{_HAN}]", run)


def query_terms(query: str) -> list[str]:
    """The words worth searching for. A match needs any one of them."""
    too_common = _TOO_COMMON.split()
    terms = [term for term in dict.fromkeys(index_terms(query)) if term not in too_common]
    return terms[:MAX_QUERY_TERMS]
