"""The mutants that mutmut makes of a package, each of which can be put into a running process."""

import contextlib
import difflib
import importlib
import pkgutil
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

import libcst
from mutmut.mutation.file_mutation import create_mutations


@dataclass
class Mutant:
    module: str
    owner: str  # the class, for a method
    function: str
    number: int
    lines: list[int]  # those that a test must run to notice
    before: str
    after: str

    @property
    def name(self):
        parts = (self.module.removeprefix("turnfold.core."), self.owner, self.function)
        return f"{'.'.join(filter(None, parts))}:{self.number}"

    @property
    def diff(self):
        lines = difflib.unified_diff(self.before.splitlines(), self.after.splitlines(), n=0)
        return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))

    def plant(self):
        """Change the function itself, so that those who imported it by name see the change."""
        module, made = importlib.import_module(self.module), {}
        # In a class, as `super()` needs one.
        source = f"from __future__ import annotations\nclass Made:\n{indent(self.after, ' ')}"
        exec(source, vars(module), made)
        owner = getattr(module, self.owner) if self.owner else module
        target, mutated = (_unwrap(vars(it)[self.function]) for it in (owner, made["Made"]))
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            setattr(target, part, getattr(mutated, part))


def _unwrap(member):
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def mutants_of(package):
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        yield from _in_module(importlib.import_module(found.name))


def _in_module(module):
    # mutmut passes over decorated functions, so it is shown the properties as plain methods.
    source = re.sub(r"@property\n", "\n", Path(module.__file__).read_text())
    with contextlib.chdir(Path(__file__).parent):  # where it finds setup.cfg
        tree, mutations, *_ = create_mutations(module.__file__, source)
    classes = [node for node in tree.body if isinstance(node, libcst.ClassDef)]
    owners = {member: each.name.value for each in classes for member in each.body.body}
    counts = Counter()
    for mutation in mutations:
        function, span = mutation.contained_by_top_level_function, mutation.source_span
        if not isinstance(function, libcst.FunctionDef) or _only_changes_case(mutation):
            continue
        counts[function] += 1
        span = mutation.removed_span or span
        mutated = function.deep_replace(mutation.original_node, mutation.mutated_node)
        yield Mutant(
            *(module.__name__, owners.get(function, ""), function.name.value, counts[function]),
            lines=list(range(span.start_line, span.end_line + 1)),
            before=tree.code_for_node(function),
            after=tree.code_for_node(mutated),
        )


def _only_changes_case(mutation):
    """Each string gets one mutant, "XXtextXX". Two more in other cases would tell no more."""
    old, new = mutation.original_node, mutation.mutated_node
    both_text = isinstance(old, libcst.SimpleString) and isinstance(new, libcst.SimpleString)
    return both_text and old.value.lower() == new.value.lower()
