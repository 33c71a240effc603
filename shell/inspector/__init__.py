"""The inspector: a log as one HTML page that needs nothing else, and can fetch nothing.

To show a log live, serve `page_of` in a frame, under `content_security_policy`. As the log grows,
parse `data_of` and post it to the frame, which keeps the reader's place:

    frame.contentWindow.postMessage({ log }, location.origin)

The frame posts `{ seq }` back whenever its reader selects an event, and its hash selects one.
"""

from collections.abc import Sequence
from functools import cache

from turnfold.core.values.events import Event
from turnfold.core.values.jsontext import dump
from turnfold.core.values.problem import Problem
from turnfold.core.views.replay.moments import Moment, unfold

from ..errors import loop_error
from .facts import facts
from .pages import Page, asset, shared

__all__ = ["content_security_policy", "data_of", "page", "page_of", "shared"]

_STYLES = ("entries", "style")
_SCRIPTS = ("entries", "base", "events", "transcript", "request", "detail", "charts", "controls")


def page_of(events: Sequence[Event], title: str) -> str:
    """Raises `LoopError` for a log that is empty or corrupt, as `data_of` does."""
    return page(_moments(events), title)


def data_of(events: Sequence[Event], title: str) -> str:
    """What the page shows, as JSON."""
    return dump(facts(_moments(events), title))


def content_security_policy() -> str:
    """The header for a page that is served. Only its own origin may frame it."""
    return f"{_page().policy}; frame-ancestors 'self'"


def page(moments: Sequence[Moment], title: str) -> str:
    return _page().showing(dump(facts(moments, title)))


def _moments(events: Sequence[Event]) -> list[Moment]:
    moments = unfold(events) or Problem("invalid_input", "the log holds no events")
    if isinstance(moments, Problem):
        raise loop_error(moments)
    return moments


@cache
def _page() -> Page:
    return Page(
        asset(__name__, "page.html"),
        [asset(__name__, f"{name}.css") for name in _STYLES],
        [asset(__name__, f"{name}.js") for name in _SCRIPTS],
    )
