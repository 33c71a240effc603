"""Which tests a mutant should meet first. Most reach its line, and few would notice it."""

import inspect
import math
import re
from collections import Counter, defaultdict


def _stems(text):
    return {word[:5] for word in re.findall(r"[a-z]{3,}", text.lower())}


class Planner:
    def __init__(self, survey, items):
        self.survey, self.kills = survey, defaultdict(Counter)
        self.stems = {it.nodeid: _stems(it.nodeid + inspect.getsource(it.function)) for it in items}
        uses = Counter(stem for stems in self.stems.values() for stem in stems)
        self.rarity = {stem: math.log(len(items) / count) ** 2 for stem, count in uses.items()}

    def note_kill(self, name, test):
        for scope in ("", name.partition(":")[0]):
            self.kills[scope][test] += 1

    def plan(self, mutant, ran, seconds):
        """The likeliest killers for their time, until they and those that `ran` take `seconds`."""
        survey = self.survey
        lines = [survey.reaching[mutant.module, line] for line in mutant.lines]
        reaching = set().union(*lines) or survey.reaching[mutant.module, mutant.function]
        rarest = min(filter(None, lines), key=len, default=())
        near, anywhere = self.kills[mutant.name.partition(":")[0]], self.kills[""]
        stems = _stems(mutant.function + mutant.diff)

        def promise(test):
            has_killed = 1 + 20 * min(near[test], 3) + 3 * min(anywhere[test], 1)
            is_about_it = 1 + sum(self.rarity[stem] for stem in stems & self.stems[test])
            odds = has_killed * is_about_it * (20 if test in rarest else 1)
            return odds / (survey.seconds[test] + 0.02), test

        tests, left = [], seconds - sum(survey.seconds.get(test, 0) for test in ran)
        for test in sorted(reaching - set(ran), key=promise, reverse=True):
            if survey.seconds[test] <= left:
                tests.append(test)
                left -= survey.seconds[test]
        return tests
