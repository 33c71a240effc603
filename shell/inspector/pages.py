"""Pages that are one file: they need nothing else, and can fetch nothing."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template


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
