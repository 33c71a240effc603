"""Who is to speak, and to what template. A whole run is checked before anyone speaks."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from attrs import frozen

from turnfold.core.values.problem import Problem

Templates = str | Mapping[str, str]  # one for all, or one for each agent
Replacements = Mapping[str, object]


@frozen
class Speech:
    """One that is yet to be made."""

    speaker: str
    template: str
    replacements: Mapping[str, str]


def plan(
    speakers: Sequence[str],
    templates: Templates,
    replacements: Replacements | Sequence[Replacements] | None,
    agents: Collection[str],
) -> list[Speech] | Problem:
    replacements = replacements or {}
    if isinstance(replacements, Mapping):
        replacements = [_of_speaker(replacements, speaker, agents) for speaker in speakers]
    if not isinstance(replacements, Sequence) or not all(
        isinstance(each, Mapping) for each in replacements
    ):
        return Problem("invalid_input", "replacements are a mapping, or a list of mappings")
    if len(replacements) != len(speakers):
        counts = f"{len(replacements)} sets of replacements for {len(speakers)} steps"
        return Problem("invalid_input", f"there are {counts}")
    speeches = []
    for speaker, values in zip(speakers, replacements, strict=True):
        if problem := unknown_agent(speaker, agents):
            return problem
        template = templates.get(speaker) if isinstance(templates, Mapping) else templates
        if template is None:
            return Problem("invalid_input", f"there is no template for {speaker!r}")
        if not isinstance(template, str):
            found = type(template).__name__
            return Problem("invalid_input", f"the template for {speaker!r} is {found}, not text")
        speeches.append(
            Speech(speaker, template, {str(name): str(it) for name, it in values.items()})
        )
    return speeches


def _of_speaker(given: Mapping[str, Any], speaker: str, agents: Collection[str]) -> Any:
    """One mapping serves all, unless it maps agents' names to mappings of their own."""
    is_by_agent = all(name in agents and isinstance(it, Mapping) for name, it in given.items())
    return given.get(speaker, {}) if is_by_agent else given


def unknown_agent(name: object, agents: Collection[str]) -> Problem | None:
    if isinstance(name, str) and name in agents:
        return None
    known = ", ".join(agents) or "none"
    return Problem("unknown_agent", f"no agent named {name!r} has been added (agents: {known})")
