"""What the command line itself reads in a workspace."""

import os
from pathlib import Path

import click

from turnfold.adapters.tools import saved_text
from turnfold.adapters.tools.workspace import files
from turnfold.adapters.tools.workspace.paths import Refused, Unfit, Workspace

_INSTRUCTIONS_FILE = "AGENTS.md"
_LONGEST_INSTRUCTIONS = 100_000  # bytes; they are in every request


def read_inside(folder: Path, path: str) -> bytes:
    """As the tools read: a model may have left a link here that leads to a secret."""
    return files.read(Workspace((folder,), (), relative=False).readable_path(path))


def project_instructions(folder: Path) -> str:
    """The folder's AGENTS.md as a part of the system prompt, or nothing if it has none."""
    file = folder / _INSTRUCTIONS_FILE
    if not os.path.lexists(file):
        return ""
    try:
        data = read_inside(folder, _INSTRUCTIONS_FILE)
    except Refused:
        raise click.ClickException(f"{file} is a link that leads out of the workspace") from None
    except Unfit as kind:
        raise click.ClickException(f"{file} is {kind}") from None
    if len(data) > _LONGEST_INSTRUCTIONS:
        raise click.ClickException(f"{file} is larger than {_LONGEST_INSTRUCTIONS:,} bytes")
    text = saved_text.decode(data).strip()
    return text and f"This project's own instructions, from {_INSTRUCTIONS_FILE}:\n\n{text}"
