"""The public names and signatures are a promise. After adding one, run this file to pin it."""

import importlib
import inspect
import re
from pathlib import Path
from typing import Unpack, get_args, get_origin

import attrs
import pytest

from turnfold import core

ROOT = Path(__file__).parents[2]
PINNED = ROOT / "tests/golden/api.txt"
MODULES = ["", ".adapters", ".core", ".evals", ".otel", ".temporal", ".testing", ".web"]

# Classes whose other members are bookkeeping, which may change.
ONLY = {
    "AgentMachine": ["agent"],
    "Config": [],
    "GroupState": ["full_history", "history", "last_response", "topic", "usage"],
    "HistoryMode": ["limit", "mode"],
    "Message": ["content", "parts", "role", "source", "text", "tool_calls", "tool_result"],
    "State": ["analytics", "messages", "pending_approvals", "seq", "timeline"],
}
# Members that only our own modules use.
INTERNAL = {
    "CommandResult.ended_processes",
    "Config.foreground_only",
    "Document.blob",
    "Image.blob",
    "LogInfo.owner",
    "MCPTools.offer",
    "ModelFailed.billed",
    "ModelReplied.billed",
    "Request.has_called",
    "Request.volatile_system",
    "ToolSpec.client",
    "ToolSpec.subagent",
    "Worker.on",
    "Withdrawn.positions",
}
BUILT_EMPTY = ("GroupState", "State")


def exports():
    for suffix in MODULES:
        module = importlib.import_module(f"turnfold{suffix}")
        for name in module.__all__:
            yield module.__name__, name, getattr(module, name)


def signature(function, hidden=()):
    def plain(parameter):
        default = parameter.default
        is_simple = default is parameter.empty or isinstance(default, str | int | float | None)
        return parameter.replace(annotation=parameter.empty, default=default if is_simple else ...)

    parameters = inspect.signature(function).parameters.values()
    shown = [plain(each) for each in parameters if each.name not in ("self", *hidden)]
    for each in parameters:
        if get_origin(each.annotation) is Unpack:  # the options that `**` stands for
            names = get_args(each.annotation)[0].__annotations__
            shown[-1:] = [inspect.Parameter(it, each.KEYWORD_ONLY, default=...) for it in names]
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def is_private(name, member):
    return (member.startswith("_") and member != "__or__") or f"{name}.{member}" in INTERNAL


def describe(path, name, value):
    if not inspect.isclass(value):
        kind = " async" if inspect.iscoroutinefunction(value) else ""
        yield f"{path}{signature(value) if inspect.isfunction(value) else ''}{kind}"
        return
    fields = attrs.fields(value) if attrs.has(value) else ()
    private = (each for each in fields if is_private(name, each.name) and name != "Timeline")
    hidden = [each.alias for each in private if each.alias == each.name.lstrip("_")]
    is_built = inspect.isfunction(value.__init__) and not getattr(value, "_is_protocol", False)
    yield path + (signature(value.__init__, hidden) if is_built and name not in BUILT_EMPTY else "")
    ours = [each for each in value.__mro__ if each.__module__.startswith("turnfold")]
    members = {member for each in ours for member in vars(each)} | {each.name for each in fields}
    assert set(ONLY.get(name, ())) <= members | set(getattr(value, "__annotations__", ()))
    for member in ONLY.get(name, sorted(members)):
        if not is_private(name, member):
            yield from describe(f"{path}.{member}", None, inspect.getattr_static(value, member, 0))


def surface():
    return [
        line
        for module, name, value in exports()
        for line in describe(f"{module}.{name}", name, value)
    ]


@pytest.fixture(autouse=True)
def extras():
    for extra in ("hypothesis", "opentelemetry", "starlette", "temporalio"):
        pytest.importorskip(extra)


def test_the_public_api_is_as_pinned():
    assert surface() == PINNED.read_text().splitlines()


def test_the_reference_names_every_export():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text(encoding="utf-8")))
    assert [name for _, name, _ in exports() if name not in words] == []


def test_every_command_is_exported():
    assert [it for it in get_args(core.Command) if it.__name__ not in core.__all__] == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
