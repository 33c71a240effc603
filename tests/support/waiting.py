"""What the tests of waits share."""

import asyncio
import inspect
import threading
from datetime import UTC, datetime, timedelta

from support.agents import results
from turnfold import AsyncConversation, Conversation


class Awaited:
    """An `AsyncConversation` on a loop of the test's own, called as if it blocked."""

    def __init__(self, loop, chat):
        self._loop, self._chat = loop, chat

    def __getattr__(self, name):
        method = getattr(self._chat, name)
        if not inspect.iscoroutinefunction(method):
            return method

        def run(*args, **options):
            outcome = asyncio.run_coroutine_threadsafe(
                method(*args, **options), self._loop
            ).result()
            return outcome.map(lambda it: Awaited(self._loop, it)) if name == "fork" else outcome

        return run


def opener(kind, store):
    """For a fixture: a function that opens the same log each time. All is closed afterwards."""
    loop, opened = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def open_chat(agent, **options):
        options = {"id": "c", "store": store} | options
        if kind == "blocking":
            opened.append(Conversation(agent, **options))
        else:
            opened.append(Awaited(loop, AsyncConversation(agent, **options)))
        return opened[-1]

    yield open_chat
    for chat in opened:
        chat.close()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def reporting(*steps):
    """A script that takes these steps, and from then on repeats what it was last told."""
    left = iter(steps)

    def script(request):
        last = request.messages[-1]
        return next(left, None) or (last.tool_result.content if last.tool_result else last.text)

    return script


def answers(chat):
    return [each.content for each in results(chat.get_messages())]


def logged(chat, type):
    return [event for event in chat.events() if event.type == type]


def in_seconds(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)
