"""The core is pure, and imports point one way: shell -> adapters -> core. Read from the source."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import turnfold

ROOT = Path(__file__).parents[2]
PACKAGES = {"core": "turnfold.core", "adapters": "turnfold.adapters", "shell": "turnfold"}

# Whatever is not listed is refused, so a new import has to be argued for here.
PURE_MODULES = {
    *(
        "abc",
        "base64",
        "bisect",
        "collections",
        "decimal",
        "difflib",
        "enum",
        "functools",
        "hashlib",
    ),
    *("itertools", "json", "math", "operator", "re", "textwrap", "types", "typing", "unicodedata"),
    *("attrs", "chardet", "msgspec", "pyrsistent", "returns", "typing_extensions"),
}
PURE_NAMES = {
    "contextlib.suppress",
    "email.utils.parsedate_to_datetime",
    "datetime.UTC",
    "binascii.crc32",
    "urllib.parse.quote",
    "urllib.parse.unquote",
    "struct.unpack_from",
    "struct.error",
}
IMPURE_BUILTINS = {
    *("open", "print", "input", "breakpoint", "exit", "quit", "help"),
    *("eval", "exec", "compile", "__import__", "globals"),
    "hash",  # of a string, it differs from process to process
}
IMPURE_METHODS = {"now", "utcnow", "today", "astimezone"}
ASYNC = (ast.AsyncFunctionDef, ast.Await, ast.AsyncFor, ast.AsyncWith)


@cache
def sources(layer):
    """Each file of a layer, with the package that its relative imports start from."""
    found = []
    for path in sorted((ROOT / layer).rglob("*.py")):
        package = ".".join([PACKAGES[layer], *path.relative_to(ROOT / layer).parts[:-1]])
        found.append((path.relative_to(ROOT), package, ast.parse(path.read_text(encoding="utf-8"))))
    return found


@cache
def imports(tree, package):
    """The full name of all that is imported, at any depth of the file."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[:1] if node.level else []
            names += [".".join(filter(None, [*base, node.module, it.name])) for it in node.names]
    return names


def layer_of(name):
    inside = (layer for layer, package in PACKAGES.items() if f"{name}.".startswith(f"{package}."))
    return next(inside, None)


def impurities(tree, package="turnfold.core"):
    for name in imports(tree, package):
        is_pure = name in PURE_NAMES or name.partition(".")[0] in PURE_MODULES
        if not is_pure and layer_of(name) != "core":
            yield f"imports {name}"
    for node in ast.walk(tree):
        if isinstance(node, (*ASYNC, ast.Global)):
            yield f"uses {type(node).__name__}"
        elif isinstance(node, ast.Name) and node.id in IMPURE_BUILTINS:
            yield f"uses {node.id}"
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in IMPURE_METHODS:
            yield f"calls {node.func.attr}"


def upward_imports(tree, package):
    order = list(PACKAGES)
    above = order[order.index(layer_of(package)) + 1 :]
    return [name for name in imports(tree, package) if layer_of(name) in above]


def test_the_core_is_pure():
    files = sources("core")
    assert len(files) > 20
    found = [f"{path} {it}" for path, package, tree in files for it in impurities(tree, package)]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "import time",
        "import os.path",
        "from random import random",
        "from datetime import datetime",
        "import logging as notes",
        "def later():\n    import threading",
        "from turnfold.adapters import stores",
        "from ..world import World",
        "open('log')",
        "write = print",
        "__import__('os')",
        "hash('text')",
        "moment.now()",
        "async def wait(): pass",
        "def count():\n    global calls",
    ],
)
def test_an_impurity_is_found(source):
    assert len(list(impurities(ast.parse(source)))) == 1


@pytest.mark.parametrize("layer", ["core", "adapters"])
def test_no_layer_imports_from_one_above_it(layer):
    found = {str(path): upward_imports(tree, package) for path, package, tree in sources(layer)}
    assert len(found) > 20
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("package", "source", "expected"),
    [
        (
            "turnfold.core",
            "from turnfold.adapters.tools import Tool",
            "turnfold.adapters.tools.Tool",
        ),
        ("turnfold.core.log", "from ... import adapters", "turnfold.adapters"),
        ("turnfold.adapters", "from turnfold import Agent", "turnfold.Agent"),
        (
            "turnfold.adapters.tools",
            "def f():\n    from ...world import World",
            "turnfold.world.World",
        ),
        ("turnfold.adapters", "import turnfold", "turnfold"),
    ],
)
def test_an_upward_import_is_found(package, source, expected):
    assert upward_imports(ast.parse(source), package) == [expected]


def module_graph():
    """Each module, and the modules that it imports anywhere, even inside a function."""
    files = {}
    for layer in PACKAGES:
        for path, package, tree in sources(layer):
            files[package if path.stem == "__init__" else f"{package}.{path.stem}"] = tree, package
    graph = {}
    for module, (tree, package) in files.items():
        names = (it if it in files else it.rpartition(".")[0] for it in imports(tree, package))
        graph[module] = {name for name in names if name in files and name != module}
    return graph


def test_no_modules_import_each_other_in_a_circle():
    graph = module_graph()
    assert "turnfold.engine.drafter" in graph["turnfold.engine.driver"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)  # raises on a circle


# What is built on the library stands on its public names, `Session` and `Host`, and on the core,
# which is pure. Besides those it may use only these, none of which hands out a part of the engine.
BUILT_ON_IT = ("cli", "web", "testing")
SHARED = (
    *("session", "host", "checks", "errors", "logfiles", "terminal_text"),
    *("dry_runs", "substitutes", "evals", "inspector", "temporal.worker", "temporal.task_queue"),
    *("agent.tool_names", "bridge.block", "conversation.without_waiting", "group.GroupFields"),
    "program_values.return_type_of",
)
# The kit swaps the clock and plays a driver. The others only look into a state's children.
ONLY_THE_KITS = ("engine.clock", "core.machine")
ENGINE_ATTRIBUTES = {"_answerer", "_built", "observer", "registry", "runner", "runtime"}


def engine_names(tree, package):
    def is_in(name, places):
        return any(f"{name}.".startswith(f"turnfold.{place}.") for place in places)

    for name in imports(tree, package):
        last = name.rpartition(".")[2]
        if last in (*turnfold.__all__, *turnfold.core.__all__) or name.endswith("machine.tree"):
            continue
        if is_in(name, ONLY_THE_KITS):
            yield from [] if is_in(package, ["testing"]) else [name]
        elif layer_of(name) == "shell" and not is_in(name, (*BUILT_ON_IT, *SHARED)):
            yield name
    attributes = (node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    yield from filter(ENGINE_ATTRIBUTES.__contains__, attributes)


def test_the_command_line_the_web_app_and_the_kit_keep_off_the_engine():
    files = [it for it in sources("shell") if it[0].parts[1] in BUILT_ON_IT]
    assert len(files) > 20
    found = [f"{path} {it}" for path, package, tree in files for it in engine_names(tree, package)]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "from ..engine.observer import Feed",
        "from ..engine.clock import current_clock",
        "from ..agent import built",
        "def later():\n    from turnfold.answerers import Here",
        "from turnfold.core.machine import intents",
        "chat._answerer",
    ],
)
def test_an_engine_name_is_found(source):
    assert len(list(engine_names(ast.parse(source), "turnfold.web"))) == 1
