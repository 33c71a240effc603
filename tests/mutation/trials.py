"""Tests that pytest has collected once, run in forked processes."""

import os
import pickle
import resource
import signal
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field

import pytest


@dataclass
class Survey:
    """What the tests do without a mutant. A test that fails or skips is left out."""

    seconds: dict = field(default_factory=dict)  # by test
    reaching: dict = field(default_factory=lambda: defaultdict(set))  # by module and line or name
    imported: list = field(default_factory=list)


def in_a_fork(generate):
    """All that a generator yields in another process, and whether it came to its end."""
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
            with open(writing, "wb") as pipe:
                for value in generate():
                    pickle.dump(value, pipe)
                    pipe.flush()
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with open(reading, "rb") as pipe:
        values = []
        while pipe.peek():
            values.append(pickle.load(pipe))
    return values, os.waitpid(pid, 0)[1] == 0


class Trials:
    def __init__(self, items):
        self.items, self.outcomes = {item.nodeid: item for item in items}, set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        """A report without a traceback, which would take longer than most tests do."""
        outcome = "failed" if call.excinfo else "passed"
        self.outcomes.add(outcome)
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, call.when)

    def passes(self, test, following):
        item, self.outcomes = self.items[test], set()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=self.items.get(following))
        return self.outcomes == {"passed"}

    def survey(self, package):
        """Run every test, and note how long it takes and which lines it reaches."""
        monitoring, lines, survey = sys.monitoring, set(), Survey()

        def note(code, line):
            module = sys._getframe(1).f_globals.get("__name__", "")
            if module.startswith(package.__name__):
                lines.update([(module, line), (module, code.co_name)])
            return monitoring.DISABLE

        def run():
            monitoring.use_tool_id(monitoring.COVERAGE_ID, "mutation")
            monitoring.register_callback(monitoring.COVERAGE_ID, monitoring.events.LINE, note)
            monitoring.set_events(monitoring.COVERAGE_ID, monitoring.events.LINE)
            for test, following in _with_next(list(self.items)):
                lines.clear()
                monitoring.restart_events()
                start = time.monotonic()
                if self.passes(test, following):
                    survey.seconds[test] = time.monotonic() - start
                    for line in lines:
                        survey.reaching[line].add(test)
            survey.imported = list(sys.modules)
            yield survey

        return in_a_fork(run)[0][0]

    def try_mutant(self, mutant, tests, seconds):
        """The outcome, and the tests that ran. They stop at the first failure."""

        def run():
            mutant.plant()
            for test, following in _with_next(tests):
                # Either signal ends the process: one for a mutant that spins, one if it waits.
                signal.setitimer(signal.ITIMER_PROF, 1 + 4 * seconds[test])
                signal.setitimer(signal.ITIMER_REAL, 1 + 10 * seconds[test])
                yield "timeout", test
                if not self.passes(test, following):
                    yield "killed", None
                    return
            yield "survived", None

        steps, ended = in_a_fork(run)
        assert steps, f"{mutant.name} could not be planted"
        assert ended or steps[-1][0] == "timeout"
        return steps[-1][0], [test for _, test in steps if test]


def _with_next(tests):
    return zip(tests, [*tests[1:], None], strict=False)
