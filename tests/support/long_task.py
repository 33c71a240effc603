"""One long turn against the fake provider: both sides of it.

As a program, `long_task.py FORMAT MODEL URL STORE MAX_TOKENS` begins that turn, to be killed.
"""

import json
import re
import sys
from itertools import pairwise

from support.fake_provider import Call, Say, transcript
from turnfold import Agent, Compaction, Conversation, model, tool

TASK = "Read every page of the ledger, from the first, and then say how many there were."
WINDOW = 32_000  # tokens
SUMMARY = "I have been reading the ledger."


@tool(repeatable=True)
def read_page(page: int) -> str:
    """Read a page of the ledger."""
    return f"Page {page}: " + "one line of figures, of forty characters\n" * 200


def reader(chosen, tools=(read_page,), **options):
    return Agent(chosen, tools=tools, **{"max_iterations": 10_000} | options)


def is_summary(body):
    return "You summarise a conversation" in str(transcript(body)[0])


def reading(steps, *, width=1, summary=lambda body: SUMMARY):
    """A script that thinks before each step. It knows where it is only from the request."""

    def script(body):
        if is_summary(body):
            return summary(body)
        last = max(map(int, re.findall(r"Page (\d+): ", str(transcript(body)))), default=0)
        if last >= steps * width:
            return f"There were {last}."
        calls = [Call("read_page", {"page": last + 1 + n}) for n in range(width)]
        return Say(calls=calls, thinking=f"Next is page {last + 1}.")

    return script


def share_extending(requests):
    """Of all requests, summaries too, those that begin with the whole of the one before."""
    parts = [_parts(body) for body in requests]
    pairs = pairwise(parts)
    return sum(later[: len(earlier)] == earlier for earlier, later in pairs) / len(requests)


def _parts(body):
    """All that comes before the messages, and then each of them, without cache breakpoints."""
    body = _unmarked(body)
    key = next(key for key in ("messages", "input", "contents") if key in body)
    messages = body.pop(key)
    return [hash(json.dumps(each)) for each in (body, *messages)]


def _unmarked(value):
    if isinstance(value, list):
        return [_unmarked(it) for it in value if not (isinstance(it, dict) and "cachePoint" in it)]
    if isinstance(value, dict):
        return {key: _unmarked(it) for key, it in value.items() if key != "cache_control"}
    return value


if __name__ == "__main__":
    provider, name, url, store, max_tokens = sys.argv[1:]
    agent = reader(model(f"{provider}:{name}", base_url=url, api_key="fake-key"))
    policy = Compaction(max_tokens=int(max_tokens))
    Conversation(agent, id="long", store=store, compaction=policy).send_message(TASK)
