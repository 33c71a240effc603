"""What is worth remembering."""

from typing import Literal, get_args

from attrs import field, frozen
from attrs.validators import in_, min_len

from .jsontext import clean

FactKind = Literal["preference", "entity", "decision", "requirement"]
FACT_KINDS: tuple[FactKind, ...] = get_args(FactKind)


def _tidy(text: str) -> str:
    return clean(text).replace("\0", " ").strip()


@frozen
class Fact:
    """One statement that stands on its own. An unknown kind or blank text is a `ValueError`."""

    kind: FactKind = field(validator=in_(FACT_KINDS))
    text: str = field(converter=_tidy, validator=min_len(1))
