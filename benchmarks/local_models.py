"""Local models on 20 small tasks of one to four tool calls. Needs the extra `local`, and Linux.

python benchmarks/local_models.py [MODEL ...] [--results FILE]

A task passes if the model makes every call that it needs, changes nothing else, and gives the
facts in its answer. Needless look-ups are forgiven.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from report import heading, line, machine, number, table, verdict
from shop_tasks import ACTIONS, TASKS, TOOLS, Call, Task

from turnfold import Agent, Conversation, model

MAX_REPLIES = 6
MAX_TOKENS = 256


class Attempt(NamedTuple):
    task: str  # its prompt
    calls: list[Call]
    answer: str
    replies: int
    cpu_seconds: float
    flaw: str | None


def flaw_in(task: Task, calls: Sequence[Call], answer: str) -> str | None:
    """The first thing that is wrong with a model's work, if anything is."""
    spare = list(calls)
    for needed in task.calls:
        made = next((call for call in spare if is_match(call, needed)), None)
        if made is None:
            return f"no {needed[0]} with {', '.join(map(str, needed[1].values()))}"
        spare.remove(made)
    if unasked := [name for name, _ in spare if name in ACTIONS]:
        return f"an unasked {unasked[0]}"
    if missing := [fact for fact in task.facts if not mentions(answer, fact)]:
        return f"the answer lacks {missing[0]}"
    return None if answer.strip() else "no answer"


def is_match(call: Call, needed: Call) -> bool:
    return call[0] == needed[0] and all(
        mentions(str(call[1].get(name, "")), str(value)) for name, value in needed[1].items()
    )


def mentions(text: str, fact: str) -> bool:
    """As a whole word or its plural, so that 137 does not pass for 37."""
    return re.search(rf"(?<!\w){re.escape(fact)}s?(?!\w)", text, re.IGNORECASE) is not None


def servers_cpu_seconds() -> float:
    """Of this program's running children. Unlike the clock, it leaves out waiting for a core."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # the process has just ended
            fields = stat.read_text().rpartition(")")[2].split()
            if int(fields[1]) == os.getpid():
                ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def attempt(chosen: Any, task: Task) -> Attempt:
    before = servers_cpu_seconds()
    with Conversation(Agent(chosen, tools=TOOLS, max_iterations=MAX_REPLIES)) as chat:
        outcome = chat.send_message(task.prompt)
        replies = [event.message for event in chat.events() if event.type == "model_replied"]
    cpu_seconds = servers_cpu_seconds() - before
    calls = [(call.name, call.arguments) for each in replies for call in each.tool_calls]
    reply = outcome.value_or(None)
    if reply is None and not replies:  # a model that cannot run has no score
        raise SystemExit(outcome.failure().message)
    answer = reply.content if reply else ""
    flaw = flaw_in(task, calls, answer) if reply else outcome.failure().kind
    return Attempt(task.prompt, calls, answer, len(replies), cpu_seconds, flaw)


def attempts_of(name: str, results: Path) -> Iterator[Attempt]:
    """One for each task. Those in `results` are not made again, and new ones are added to it."""
    records = map(json.loads, results.read_text().splitlines() if results.exists() else [])
    saved = {each["task"]: Attempt(**each) for each in records if each.pop("model") == name}
    chosen = model(name, settings={"max_tokens": MAX_TOKENS}, timeout=3600)
    for task in TASKS:
        if task.prompt not in saved:
            saved[task.prompt] = attempt(chosen, task)
            with results.open("a") as out:
                print(json.dumps({"model": name, **saved[task.prompt]._asdict()}), file=out)
        yield saved[task.prompt]


def summary(name: str, attempts: Sequence[Attempt]) -> list[str]:
    def score(is_counted: Callable[[Task], bool]) -> str:
        flaws = [each.flaw for task, each in zip(TASKS, attempts, strict=True) if is_counted(task)]
        return f"{flaws.count(None)} of {len(flaws)}"

    first, *warm = attempts  # the first loads the model and reads the tools' definitions
    return [
        name,
        score(lambda task: True),
        score(lambda task: len(task.calls) == 1),
        score(lambda task: len(task.calls) > 1 and not task.is_chain),
        score(lambda task: task.is_chain),
        number(first.cpu_seconds),
        number(statistics.median(each.cpu_seconds / each.replies for each in warm)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["local", "local:smollm3"])
    parser.add_argument(
        "--results",
        type=Path,
        default=os.devnull,
        help="keeps each attempt's calls and answer as JSONL, so that a stopped run can go on",
    )
    options = parser.parse_args()

    print(machine(), end="\n\n")
    print(heading("Model", "Task", "Result", "Replies", "CPU s"), flush=True)
    summaries = []
    for name in options.models:
        attempts = []
        for each in attempts_of(name, options.results):
            attempts.append(each)
            result = verdict(each.flaw is None) + (f": {each.flaw}" if each.flaw else "")
            print(
                line([name, each.task, result, each.replies, number(each.cpu_seconds)]), flush=True
            )
        summaries.append(summary(name, attempts))
    names = ["Passed", "One call", "Independent calls", "Chains", "First task, CPU s"]
    print("\n" + table(["Model", *names, "A reply, CPU s"], summaries))


if __name__ == "__main__":
    main()
