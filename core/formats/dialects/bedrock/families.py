"""How the models behind Converse differ. Each refuses the blocks that it does not know."""

import re
from functools import lru_cache
from typing import NamedTuple


class Family(NamedTuple):
    """The defaults suit any model. Blocks are named by their one key, such as "image"."""

    in_results: tuple[str, ...] = ()  # the media that a tool's result may hold
    beside_results: tuple[str, ...] = ()  # the blocks that may share a message with results
    has_error_status: bool = False
    takes_back: tuple[str, ...] = ()  # of signed, unsigned and redacted reasoning, and server_tools
    caches_after: tuple[str, ...] = ()  # the blocks that a cache point may follow
    reads_s3: bool = True
    has_native_output: bool = True


# An application's inference profile hides its model, which is then likely to be one and the same.
UNKNOWN = Family(has_error_status=True, takes_back=("signed", "redacted", "server_tools"))

_CLAUDE = Family(
    in_results=("image", "document"),
    beside_results=("text", "image"),
    has_error_status=True,
    takes_back=("signed", "redacted"),
    caches_after=("text", "image", "toolResult", "toolSpec"),
    reads_s3=False,
)
_NOVA = Family(
    in_results=("image", "video"),
    beside_results=("text", "image", "document", "video"),
    has_error_status=True,
    takes_back=("server_tools",),
    caches_after=("text",),
    has_native_output=False,
)

_FAMILIES = {
    r"claude-(v\d|instant|3-(haiku|sonnet|opus)|3-5-sonnet)": _CLAUDE._replace(
        caches_after=(), has_native_output=False
    ),
    r"claude-(3-|\w+-4-(1-)?20)": _CLAUDE._replace(has_native_output=False),
    r"claude": _CLAUDE,
    r"amazon\.nova": _NOVA,
    r"openai\.": Family(takes_back=("unsigned", "redacted")),
    r"(moonshot\w*|minimax)\.": Family(takes_back=("unsigned",)),
    r"(amazon|meta|cohere|ai21|writer)\.": Family(has_native_output=False),
    r"[a-z]\.[a-z]": Family(),  # any other maker's
}


@lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    return next((family for name, family in _FAMILIES.items() if re.search(name, model)), UNKNOWN)
