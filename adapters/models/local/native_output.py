"""An answer that is held to a schema, from a model that also has tools.

Given a schema, llama.cpp holds the whole reply to it, so the model could never make a call.
"""

from collections.abc import Callable

from attrs import evolve
from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Request, Response

from .. import Model


async def calls_or_answer(
    model: Model, request: Request, on_delta: Callable[[Delta], None]
) -> Result[Response, Fault]:
    """Ask without the schema. If the model answers instead of calling, ask again with it."""
    first = await model.respond(evolve(request, output_schema=None), on_delta)
    draft = first.value_or(None)
    if draft is None or draft.message.tool_calls:
        return first
    if request.stream:
        on_delta(Delta("reset"))
    second = await model.respond(request, on_delta)
    return second.map(lambda reply: evolve(reply, usage=draft.usage + reply.usage)).alt(
        lambda fault: evolve(fault, usage=draft.usage + fault.usage)
    )
