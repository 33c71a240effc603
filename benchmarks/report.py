"""Figures as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

Finding = tuple[str, str, str, str]  # what, figure, limit, verdict
Findings = Iterator[Finding]

FLAT = 1.3  # how much more a unit of work may cost in a far longer history


def line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(str(cell) for cell in cells) + " |"


def heading(*names: str) -> str:
    return f"{line(names)}\n|{'---|' * len(names)}"


def table(names: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join([heading(*names), *map(line, rows)])


def number(value: float) -> str:
    """About three digits: the rest is noise."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def verdict(is_met: bool) -> str:
    return "pass" if is_met else "MISS"


def growth(what: str, small: float, large: float, limit: float = FLAT) -> Finding:
    figure = f"{number(small * 1e6)} and {number(large * 1e6)} µs: {large / small:.2f} times"
    return what, figure, f"{limit} times", verdict(large / small <= limit)


def machine() -> str:
    system = f"{platform.system()} {platform.machine()}"
    return f"Python {platform.python_version()} on {system}, {os.cpu_count()} cores"


def versions() -> str:
    """The peers as installed, which may not be as pinned."""
    pins = Path(__file__).with_name("requirements.txt").read_text()
    names = re.findall(r"(?m)^[\w-]+", pins)
    found = (each for name in names for each in metadata.distributions(name=name))
    return ", ".join(f"{each.name} {each.version}" for each in found)
