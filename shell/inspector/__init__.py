"""The inspector: a log as one HTML page that needs nothing else, and can fetch nothing."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from string import Template

from turnfold.core.values.jsontext import dump
from turnfold.core.views.replay.moments import Moment

from .facts import facts


def page(moments: Sequence[Moment], title: str) -> str:
    html, style, script = (
        files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "style.css", "script.js")
    )
    return Template(html).substitute(
        style=style,
        script=script,
        # The page's policy lets this one script run, and no other.
        script_hash=f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}",
        # With no `<` in it, nothing that a message says can end the element that holds the data.
        data=dump(facts(moments, title)).replace("<", "\\u003c"),
    )
