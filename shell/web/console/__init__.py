"""The console: a page that is a client of the JSON routes, and the few routes that it adds.

The page is at the app's root and names everything by relative URL, so any path prefix works.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import PurePosixPath

from starlette.responses import Response

from ... import inspector
from ...errors import LoopError
from ..bodies import HEADERS, forbidden, json_response
from ..reading import number
from ..service import RequestContext

# With no trusted type, the browser refuses to parse any string as HTML.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

_STATIC = files(__package__) / "static"
_ASSETS: dict[str, Callable[[], bytes | str]] = {
    **{name: partial(inspector.shared, name) for name in ("palette.css", "values.js")},
    **{
        file.name: file.read_bytes
        for file in (*_STATIC.iterdir(), *(_STATIC / "vendor").iterdir())
        if PurePosixPath(file.name).suffix in _MEDIA_TYPES
    },
}


async def page(context: RequestContext) -> Response:
    return _html((_STATIC / "index.html").read_bytes(), _POLICY)


async def asset(context: RequestContext) -> Response:
    if (name := context.request.path_params["name"]) not in _ASSETS:
        raise LoopError("not_found", "there is no such file")
    return Response(_ASSETS[name](), 200, HEADERS, _MEDIA_TYPES[PurePosixPath(name).suffix])


async def caller(context: RequestContext) -> Response:
    return json_response({"user_id": context.caller.user_id})


async def inspector_page(context: RequestContext) -> Response:
    await _length_for_reviewer(context)
    events = await context.store.read(context.id)
    html = await asyncio.to_thread(inspector.page_of, events, context.id)
    return _html(html.encode(), inspector.content_security_policy())


async def inspector_data(context: RequestContext) -> Response:
    """204 while the log's length is still `seq`, so that asking often is cheap."""
    known = number("seq", context.request.query_params.get("seq") or "0")
    if await _length_for_reviewer(context) == known:
        return Response(status_code=204, headers=HEADERS)
    events = await context.store.read(context.id)
    log = await asyncio.to_thread(inspector.data_of, events, context.id)
    return Response(f'{{"seq":{len(events)},"log":{log}}}', 200, HEADERS, "application/json")


async def _length_for_reviewer(context: RequestContext) -> int:
    transcript, access = await context.reader.read(context.id, context.caller)
    if not access.is_reviewer:
        raise forbidden("only a reviewer may use the inspector")
    return transcript.state.seq


def _html(content: bytes, policy: str) -> Response:
    headers = HEADERS | {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"}
    return Response(content, headers=headers, media_type="text/html")


CONSOLE_ROUTES = {
    "/": page,
    "/console/caller": caller,
    "/console/static/{name}": asset,
    "/console/conversations/{id}/inspector": inspector_page,
    "/console/conversations/{id}/inspector.json": inspector_data,
}
