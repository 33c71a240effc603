"""What we add to an agent's instructions for its tools, and how to take it out again.

Each addition stands inside a tag. So a replay can tell a change of the user's from one of ours,
or from one of the machine's, such as another working directory.
"""

import re
from collections.abc import Iterable

_SKILLS_GUIDE = (
    "You have skills: folders of instructions and scripts for particular tasks. When a task fits "
    "a skill's description, first read the file at its location with the view tool, then follow "
    "it. Paths in a skill are relative to its folder, which is read-only and is not your working "
    "directory, so run its scripts by their full path with bash_tool."
)

_TAGS = "skills_guide|workspace_guide|mcp_instructions"
_OUR_TAG = re.compile(rf"<(?=/?(?:{_TAGS}|available_skills))", re.IGNORECASE)
_SECTION = rf"<({_TAGS})(?: [^<>]*)?>\n(?:(?!<\1).)*?\n</\1>"
# Release 0.1.0 had no tag round its guide. These are its first and last words.
_UNTAGGED_GUIDE = r"You have skills: folders [^\n]* with bash_tool\.(?=\n\n<available_skills>)"
_ADDITION = re.compile(rf"(?:\n\n)?(?:{_SECTION}|{_UNTAGGED_GUIDE})", re.DOTALL)
_LOCATION = re.compile(r"(?<=</description>\n)<location>[^<>]*</location>\n(?=</skill>)")


def skills_listing(skills: Iterable[tuple[str, str, str]]) -> str:
    """From each skill's name, description and location. Empty if there are none."""
    entries = "".join(
        f"<skill>\n<name>{_escape(name)}</name>\n"
        f"<description>{_escape(description)}</description>\n"
        f"<location>{_escape(location)}</location>\n</skill>\n"
        for name, description, location in skills
    )
    guide = _section("skills_guide", _SKILLS_GUIDE)
    return f"{guide}\n\n<available_skills>\n{entries}</available_skills>" if entries else ""


def workspace_prompt(working_directory: str, timeout: float) -> str:
    return _section(
        "workspace_guide",
        f"Your working directory is {working_directory}\n"
        "Commands start there, and relative paths lead from there. "
        f"A command may run for {timeout:g} seconds, and whatever it starts ends with it.",
    )


def server_prompt(server: str, instructions: str) -> str:
    """What an MCP server says about using its tools. Empty if it says nothing."""
    name = _escape(server).replace('"', "&quot;")
    text = instructions.strip()
    return _section("mcp_instructions", text, f' server="{name}"') if text else ""


def without_builtin(instructions: str) -> str:
    """What the user wrote, and each skill's name and description, whichever release added them."""
    # With a break in front, an addition that comes first is like any other.
    rest = _ADDITION.sub("", f"\n\n{instructions}").removeprefix("\n\n")
    return _LOCATION.sub("", rest)


def _section(tag: str, text: str, attributes: str = "") -> str:
    """The text may be anyone's, so it cannot open or close a tag of ours."""
    return f"<{tag}{attributes}>\n{_OUR_TAG.sub('&lt;', text)}\n</{tag}>"


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
