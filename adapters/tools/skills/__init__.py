"""Skills: folders of instructions and scripts that a model reads only when it needs them."""

import os
from collections.abc import Iterable

from returns.result import Result

from turnfold.core.context.prompts import skills_listing
from turnfold.core.values.problem import Problem

from .skill import Skill

__all__ = ["Skill", "load_skills", "skills_prompt"]


def skills_prompt(skills: Iterable[Skill]) -> str:
    """The part of a system prompt that lists skills; empty if there are none."""
    return skills_listing((skill.name, skill.description, str(skill.location)) for skill in skills)


def load_skills(
    path: str | os.PathLike[str], *, skip_broken: bool = False
) -> Result[list[Skill], Problem]:
    """Load a folder with a SKILL.md, a folder of such folders, or a `.skill` zip."""
    from .loader import load  # which brings YAML and zip support

    return load(path, skip_broken)
