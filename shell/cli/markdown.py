"""Markdown that is still arriving. Each finished block is drawn once; only the last is redrawn."""

from itertools import pairwise

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table
from rich.text import Text

from ..terminal_text import safe

_LONGEST_BLOCK = 20_000  # characters; a longer one is drawn as plain text, which is quick
_DEEPEST_NESTING = 12  # so is a deeper one, whose text the parser or the margins would drop

# Without the rules that hide text: `List<int>` and addresses are shown, `&#x202e;` is not obeyed.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["strikethrough", "table"])
    .disable(["reference", "entity", "image"])
)


class _FoldedTable(TableElement):
    """A cell that is too wide wraps, where rich would cut it short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"table_open": _FoldedTable}


def split_finished(text: str) -> tuple[list[str], str]:
    """The blocks that more text cannot change, and the rest."""
    lines = text.split("\n")
    tokens = _PARSER.parse(safe("\n".join(lines[:-1])))  # half a line may yet become anything
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    blocks = ["\n".join(lines[start:end]) for start, end in pairwise(starts)]
    return blocks, "\n".join(lines[starts[-1] :]) if blocks else text


def rendered(text: str) -> RenderableType:
    tokens = _PARSER.parse(safe(text)) if len(text) <= _LONGEST_BLOCK else []
    if not tokens or any(token.level > _DEEPEST_NESTING for token in tokens):
        return Text(safe(text))
    for token in tokens:
        for child in token.children or ():
            if child.type == "softbreak":  # a model means its line breaks
                child.type = "hardbreak"
    markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)  # a link shows its address
    markdown.parsed = tokens
    return markdown
