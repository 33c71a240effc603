"""Markdown that is still arriving. Each finished block is drawn once; only the last is redrawn."""

from itertools import pairwise

from markdown_it import MarkdownIt
from rich.console import RenderableType
from rich.markdown import Markdown
from rich.text import Text

from .common import safe

_LONGEST_BLOCK = 20_000  # characters; a longer one is drawn as plain text, which is quick

# With no HTML, references or entities, `List<int>` is shown and `&#x202e;` is not obeyed.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["strikethrough", "table"])
    .disable(["reference", "entity"])
)


def split_finished(text: str) -> tuple[list[str], str]:
    """The blocks that more text cannot change, and the rest."""
    lines = text.split("\n")
    tokens = _PARSER.parse(safe("\n".join(lines[:-1])))  # half a line may yet become anything
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    blocks = ["\n".join(lines[start:end]) for start, end in pairwise(starts)]
    return blocks, "\n".join(lines[starts[-1] :]) if blocks else text


def rendered(text: str) -> RenderableType:
    if len(text) > _LONGEST_BLOCK:
        return Text(safe(text))
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)  # a link shows its address
    markdown.parsed = _PARSER.parse(safe(text))
    for token in markdown.parsed:
        for child in token.children or ():
            if child.type == "softbreak":  # a model means its line breaks
                child.type = "hardbreak"
    return markdown
