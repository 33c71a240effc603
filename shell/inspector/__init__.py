"""The inspector: a log as one HTML page that needs nothing else, and can fetch nothing.

To show a log live, serve `page_of` in a frame, under `content_security_policy`. As the log grows,
parse `data_of` and post it to the frame, which keeps the reader's place:

    frame.contentWindow.postMessage({ log }, location.origin)

The frame posts `{ seq }` back whenever its reader selects an event, and its hash selects one.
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

from ..errors import or_raise
from .facts import facts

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
    return or_raise(unfold(events) or Problem("invalid_input", "the log holds no events"))


@cache
def _page() -> "Page":
    return Page(
        asset(__name__, "page.html"),
        [asset(__name__, f"{name}.css") for name in _STYLES],
        [asset(__name__, f"{name}.js") for name in _SCRIPTS],
    )


# Pages that are one file, as an eval's is too.


class Page:
    """An HTML template, with the style sheets and the scripts that are joined into it, in order."""

    def __init__(self, template: str, styles: Sequence[str], scripts: Sequence[str]) -> None:
        self._template = Template(template)
        self._style = "\n".join([shared("palette.css"), *styles])
        self._script = "\n".join([shared("values.js"), *scripts])

    @property
    def policy(self) -> str:
        """This one script and this one style sheet may be used, and no others."""
        return (
            f"default-src 'none'; script-src '{_hash(self._script)}'; "
            f"style-src '{_hash(self._style)}'; img-src data:; base-uri 'none'; form-action 'none'"
        )

    def showing(self, json: str) -> str:
        # With no `<` in it, nothing that a message says can end the element that holds the data.
        data = json.replace("<", "\\u003c")
        return self._template.substitute(
            policy=self.policy, style=self._style, script=self._script, data=data
        )


def shared(name: str) -> str:
    """`palette.css` or `values.js`, which the console serves too."""
    return asset(__package__, f"shared/{name}")


@cache
def asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"
