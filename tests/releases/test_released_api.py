"""Today's names, signatures and flags take everything that those of each release took."""

import ast
import inspect
import json
import pkgutil
import re
from inspect import Parameter

import attrs
import click
import pytest

from turnfold import adapters
from turnfold.cli import main

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request, golden):
    return golden.with_name(request.param)


@pytest.fixture
def pin(release):
    """Each name, with its parameters if it has any, and whether it is async."""
    lines = (release / "api.txt").read_text().splitlines()
    return [re.fullmatch(r"([\w.]+)(\(.*\))?( async)?", line).groups() for line in lines]


def parameters(text):
    """The parameters that `(a, b=1)` spells. A default of `...` stands for any."""
    namespace = {}
    exec(compile(ast.parse(f"def released{text}: ..."), "<pin>", "exec"), namespace)
    return list(inspect.signature(namespace["released"]).parameters.values())


def breaks(released, today):
    """The ways in which a call that fitted `released` would now fail, or mean something else."""
    by_position = [each for each in today if each.kind in POSITIONAL]
    by_name = {each.name: each for each in today if each.kind in NAMED}
    kept = set()
    for position, old in enumerate(released):
        if old.kind in VARIADIC:
            if old.kind not in [each.kind for each in today]:
                yield f"{old} is gone"
            elif old.kind is Parameter.VAR_POSITIONAL and len(by_position) != position:
                yield f"{old} has moved"
            continue
        found = by_position[position : position + 1] or [None] if old.kind in POSITIONAL else []
        found += [by_name.get(old.name)] if old.kind in NAMED else []
        new = found[0]
        if new is None or new is not found[-1]:
            yield f"{old.name} is gone or has moved"
            continue
        kept.add(new.name)
        if old.default is not old.empty and new.default is new.empty:
            yield f"{old.name} has lost its default"
        elif old.default not in (old.empty, ...) and repr(new.default) != repr(old.default):
            yield f"the default of {old.name} is now {new.default!r}"
    for new in today:
        if new.name not in kept and new.default is new.empty and new.kind not in VARIADIC:
            yield f"{new.name} is now required"


def members(owner):
    annotated = [name for each in owner.__mro__ for name in inspect.get_annotations(each)]
    fields = attrs.fields_dict(owner) if attrs.has(owner) else ()
    return {*dir(owner), *annotated, *fields}


def faults(path, signature, is_async):
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(owner_path)
    if name not in (owner.__all__ if inspect.ismodule(owner) else members(owner)):
        return ["it is gone"]
    value = getattr(owner, name, None)
    if signature is None:
        is_method = inspect.isclass(owner) and inspect.isfunction(value)
        return ["it has become a method"] if is_method else []
    if inspect.iscoroutinefunction(value) != bool(is_async):
        return ["it is no longer async" if is_async else "it has become async"]
    today = inspect.signature(value.__init__ if inspect.isclass(value) else value).parameters
    return breaks(parameters(signature), [each for each in today.values() if each.name != "self"])


def test_every_released_name_takes_every_released_call(pin):
    for extra in ("hypothesis", "opentelemetry", "temporalio"):
        pytest.importorskip(extra)
    assert [f"{entry[0]}: {fault}" for entry in pin for fault in faults(*entry)] == []


@pytest.mark.parametrize(
    ("today", "fits"),
    [
        ("(a, b=1, *, c=...)", True),
        ("(a=0, b=1, c=(), d=2, *, e=3)", True),
        ("(b=1, a=0, *, c=2)", False),
        ("(x, b=1, *, c=2)", False),
        ("(a, /, b=1, *, c=2)", False),
        ("(a, *, b=1, c=2)", False),
        ("(a, b=True, *, c=2)", False),
        ("(a, b=1, *, c)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, d)", False),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(today, fits):
    assert (not list(breaks(parameters("(a, b=1, *, c=...)"), parameters(today)))) == fits


@pytest.mark.parametrize("name", ["Executor", "Model", "Store", "Tool", "Toolset"])
def test_a_protocol_asks_nothing_new_of_those_who_implement_it(pin, name):
    prefix = f"turnfold.adapters.{name}."
    released = {path.removeprefix(prefix) for path, *_ in pin if path.startswith(prefix)}
    assert {each for each in members(getattr(adapters, name)) if each[0] != "_"} == released


def test_every_released_command_takes_its_released_flags(release):
    for name, released in json.loads((release / "cli.json").read_text()).items():
        command = main.get_command(click.Context(main), name) if name else main
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        options = {flag: each for each in command.params for flag in each.opts}
        kept = []
        for old in released:
            new = arguments.pop(0) if old["kind"] == "argument" else options[old["names"][0]]
            kept.append(new)
            where = f"turnfold {name} {old['names']}"
            if old["kind"] == "option":
                assert set(old["names"]) <= {*new.opts, *new.secondary_opts}, where
                assert new.is_flag == old["is_flag"], where
            assert (new.nargs, new.multiple) == (old["nargs"], old["multiple"]), where
            assert old["required"] or not new.required, where
            assert old["envvar"] in (None, new.envvar), where
            assert not old["default"] or new.default == old["default"], where
        assert [each for each in command.params if each.required and each not in kept] == []
