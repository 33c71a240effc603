"""Why a request is not carried out, and the answer that says so."""

import logging
from typing import Any

from starlette.responses import Response

from turnfold.core.values.jsontext import dump

from ..errors import LoopError

# Nothing here is a page, so no browser may treat it as one.
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}

_STATUS = {
    "invalid_input": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "busy": 409,
    "ended": 409,
    "too_large": 413,
    "unsupported_media_type": 415,
    "blocked": 422,
    "too_many": 429,
}

_log = logging.getLogger("turnfold")


def invalid(message: str) -> LoopError:
    return LoopError("invalid_input", message)


def forbidden(message: str) -> LoopError:
    return LoopError("forbidden", message)


def too_large(what: str, limit: int, unit: str) -> LoopError:
    return LoopError("too_large", f"{what} is over the limit of {limit:,} {unit}")


def not_found() -> LoopError:
    return LoopError("not_found", "there is no such conversation")


def json_response(data: Any, status: int = 200) -> Response:
    return Response(dump(data), status, HEADERS, "application/json")


def refusal(error: LoopError) -> Response:
    status, message = _STATUS.get(error.kind), error.message
    if status is None:  # our own trouble, whose text may name a file or a server
        _log.error("a request failed: %s", error)
        status = 503 if error.kind in ("store_error", "engine_error") else 500
        message = "the server could not do this; its log says why"
    return json_response({"error": {"kind": error.kind, "message": message}}, status)
