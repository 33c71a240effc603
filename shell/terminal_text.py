"""Users' and models' text, made safe to show on a terminal."""

import re

# Control characters (but for tab and newline), the marks that reorder text, and lone surrogates.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def safe(text: str) -> str:
    """`text` with whatever a terminal would act on spelt out, as in `\\x1b`.

    With rich, wrap it in `Text` as well, so that it is not read as markup.
    """
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
