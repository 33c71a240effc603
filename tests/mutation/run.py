"""Mutation testing of the core's machine, on Python 3.12 or later: docs/contributing/testing.md.

mutmut makes the mutants. Its own runner has pytest collect afresh for each, and chooses tests by
function. This one collects once and chooses by line, so that most mutants take a twentieth of a
second.
"""

import argparse
import contextlib
import gc
import importlib
import json
import os
import pickle
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from mutants import mutants_of
from planning import Planner
from trials import Trials

from turnfold.core import machine

FOLDERS = """core adapters/tools adapters/memory shell/testing shell/waits shell/policy
shell/conversation shell/group shell/long_turns shell/run_loop"""
TESTS = [*(f"tests/{it}" for it in FOLDERS.split()), "tests/shell/workers/test_embedded.py"]
IN_MEMORY = "not (postgres or sqlite or process or kill or mcp or inspector or test_layers)"
UNUSED_PLUGINS = ("timeout", "cacheprovider", "terminal", "unraisableexception")
PYTEST = [
    *(f"-pno:{name}" for name in UNUSED_PLUGINS),
    *("-o", "addopts=", "--import-mode=importlib", "-s", "--assert=plain"),
    *("-m", "not slow", "-k", IN_MEMORY),
]


class Run:
    """A pytest plugin that takes the place of the loop over tests."""

    def __init__(self, options):
        self.options, self.folder = options, options.folder
        self.results = {}

    def pytest_runtestloop(self, session):
        trials = Trials(session.items)
        session.config.pluginmanager.register(trials)
        mutants = self.kept("mutants", lambda: list(mutants_of(machine)))
        survey = self.kept("survey", lambda: trials.survey(machine))
        for name in survey.imported:  # once here, and not in every fork
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        self.planner = Planner(survey, session.items)
        gc.freeze()
        with (self.folder / "results.jsonl").open("a+", buffering=1) as log:
            log.seek(0)
            for line in log:
                self.note(json.loads(line))
            for mutant in random.Random(0).sample(mutants, len(mutants)):
                if tests := self.plan(mutant):
                    outcome, ran = trials.try_mutant(mutant, tests, survey.seconds)
                    result = {"name": mutant.name, "outcome": outcome, "ran": ran}
                    print(json.dumps(result), file=log)
                    self.note(result)
        self.report(mutants)
        return True

    def kept(self, name, make):
        path = self.folder / f"{name}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    def note(self, result):
        name, earlier = result["name"], self.results.get(result["name"], {"ran": []})
        self.results[name] = result | {"ran": earlier["ran"] + result["ran"]}
        if result["outcome"] == "killed":
            self.planner.note_kill(name, result["ran"][-1])

    def plan(self, mutant):
        result = self.results.get(mutant.name, {"outcome": "survived", "ran": []})
        if result["outcome"] != "survived" or not re.search(self.options.only, mutant.name):
            return []
        return self.planner.plan(mutant, result["ran"], self.options.seconds)

    def report(self, mutants):
        outcomes = [self.results.get(it.name, {}).get("outcome", "untried") for it in mutants]
        alive = zip(mutants, outcomes, strict=True)
        diffs = [f"{it.name}\n{it.diff}\n" for it, end in alive if end in ("survived", "untried")]
        (self.folder / "survivors.txt").write_text("".join(diffs))
        print(f"{len(mutants)} mutants: {dict(Counter(outcomes))}. See {self.folder}/survivors.txt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the results; a later run goes on from them")
    parser.add_argument("--seconds", type=float, default=0.3, help="of tests, for each mutant")
    parser.add_argument("--only", default="", help="a regular expression for mutants' names")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="for a new folder")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    os.environ.pop("TURNFOLD_TEST_POSTGRES", None)
    raise SystemExit(pytest.main(PYTEST + options.tests, plugins=[Run(options)]))
