"""The inspector: a log as one HTML page that needs nothing else, and can fetch nothing.

To show a log live, serve `page_of` in a frame, under `content_security_policy`. As the log grows,
parse `data_of` and post it to the frame, which keeps the reader's place:

    frame.contentWindow.postMessage({ log }, location.origin)
"""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template

from turnfold.core.values.events import Event
from turnfold.core.values.jsontext import dump
from turnfold.core.values.problem import Problem
from turnfold.core.views.replay.moments import Moment, unfold

from ..errors import loop_error
from .facts import facts

_SCRIPTS = ("base", "events", "transcript", "request", "detail", "charts", "controls")


def page_of(events: Sequence[Event], title: str) -> str:
    """Raises `LoopError` for a log that is empty or corrupt, as `data_of` does."""
    return page(_moments(events), title)


def data_of(events: Sequence[Event], title: str) -> str:
    """What the page shows, as JSON."""
    return dump(facts(_moments(events), title))


def content_security_policy() -> str:
    """The header for a page that is served. Only its own origin may frame it."""
    return f"{_policy()}; frame-ancestors 'self'"


def page(moments: Sequence[Moment], title: str) -> str:
    return Template(_read("page.html")).substitute(
        policy=_policy(),
        style=_style(),
        script=_script(),
        # With no `<` in it, nothing that a message says can end the element that holds the data.
        data=dump(facts(moments, title)).replace("<", "\\u003c"),
    )


def _moments(events: Sequence[Event]) -> list[Moment]:
    moments = unfold(events) or Problem("invalid_input", "the log holds no events")
    if isinstance(moments, Problem):
        raise loop_error(moments)
    return moments


def _policy() -> str:
    """This one script and this one style sheet may be used, and no others."""
    return (
        f"default-src 'none'; script-src '{_hash(_script())}'; style-src '{_hash(_style())}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _script() -> str:
    return "\n".join(_read(f"{name}.js") for name in _SCRIPTS)


def _style() -> str:
    return _read("style.css")


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"
