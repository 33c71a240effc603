"""A model that says what you tell it to."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from returns.result import Failure, Result, Success

from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response, Usage
from turnfold.core.values.jsontext import tokens_in
from turnfold.core.values.messages import Part, Text, ToolCall, from_model
from turnfold.core.values.problem import Problem


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call for a script. The model gives it an id."""
    return ToolCall("", name, arguments)


class ScriptedModel:
    """Replies from a list, one entry a model call, or from a function of the request.

    An entry is text, a `call(...)`, a list of those (one reply), an exception (the call fails), a
    `Response` or `Fault`, or a function of the request that gives any of these.
    `requests` holds what it was asked. Its usage is an estimate, at four characters a token.
    """

    spec = ModelSpec("scripted")

    def __init__(self, script: Iterable[Any] | Callable[[Request], Any]) -> None:
        self.requests: list[Request] = []
        self._calls_made = 0
        if callable(script):
            self._next: Callable[[], Any] = lambda: script
        else:
            entries = iter([script] if isinstance(script, str) else script)
            self._next = lambda: next(entries, _RAN_OUT)

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        self.requests.append(request)
        entry = self._next()
        if callable(entry):
            entry = entry(request)
            if not isinstance(entry, ToolCall) and inspect.isawaitable(entry):
                entry = await entry
        if isinstance(entry, Exception):
            raise entry
        if isinstance(entry, Fault):
            return Failure(entry)
        response = entry if isinstance(entry, Response) else self._response(entry, request)
        if request.stream:
            head, *words = response.message.text.split(" ")
            for piece in filter(None, (head, *(f" {word}" for word in words))):
                on_delta(Delta("text", piece))
        return Success(response)

    def _response(self, entry: object, request: Request) -> Response:
        parts: list[Part] = []
        chars = 0
        for item in entry if isinstance(entry, list | tuple) else (entry,):
            if isinstance(item, ToolCall):
                self._calls_made += 1
                id = item.id or f"call_{self._calls_made}"
                parts.append(ToolCall(id, item.name, item.arguments_json))
                chars += len(item.name) + len(item.arguments_json)
            elif isinstance(item, str):
                parts.append(Text(item))
                chars += len(item)
            else:
                raise TypeError(f"a script holds text and call(...), not {type(item).__name__}")
        usage = Usage(request.token_estimate, tokens_in(chars))
        return Response(from_model(tuple(parts)), "complete", usage)


_RAN_OUT = Fault(Problem("model_error", "the ScriptedModel has run out of replies"))
