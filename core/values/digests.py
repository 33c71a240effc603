"""Short stand-ins for values that only need to be recognised again."""

from hashlib import sha256
from json import dumps, loads

from .messages import ToolResult


def digest(value: object) -> str:
    """The same for 10 and 10.0, which JSON does not tell apart."""
    value = loads(
        dumps(value), parse_float=lambda it: int(n) if (n := float(it)).is_integer() else n
    )
    return sha256(dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of_result(result: ToolResult) -> str:
    media = [each.data or each.url for each in result.attachments]
    return digest([result.content, result.is_error, media])
