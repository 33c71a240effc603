"""The log format: one line of JSON, `{v, seq, id, at, type, data}`, for each event.

`data` holds the event's fields by name, less those at their default, so a default is part of the
format. Unknown fields are ignored. An unknown type or a newer version is `unsupported_log`.
"""

import msgspec
from returns.result import Failure, Result, Success

from ..values.events import Event
from ..values.problem import Problem
from .plain import Unsupported, event_reader, to_data

FORMAT_VERSION = 1

_ENVELOPE = ("seq", "id", "at")


def encode_event(event: Event) -> str:
    """One line, without its newline."""
    data = to_data(event)
    envelope = {name: data.pop(name, getattr(event, name)) for name in _ENVELOPE}
    line = {"v": FORMAT_VERSION, **envelope, "type": event.type, "data": data}
    return msgspec.json.encode(line).decode()


def decode_event(line: str | bytes) -> Result[Event, Problem]:
    try:
        record = msgspec.json.decode(line)
    except (ValueError, RecursionError) as error:
        return Failure(Problem("corrupt_log", f"not JSON: {error}"))
    return read_record(record)


def read_record(record: object) -> Result[Event, Problem]:
    """An event from its line's parsed JSON."""
    try:
        if not isinstance(record, dict) or type(record.get("v")) is not int:
            raise ValueError("not a log line: it has no format version")
        if record["v"] != FORMAT_VERSION:
            raise Unsupported(f"format {record['v']}, where this release reads {FORMAT_VERSION}")
        read = event_reader(record["type"])
        envelope = {"seq": record["seq"], "id": record["id"], "at": record["at"]}
        return Success(read(record["data"] | envelope))
    except Unsupported as error:
        return Failure(Problem("unsupported_log", f"{error}; upgrade turnfold"))
    except KeyError as error:
        return Failure(Problem("corrupt_log", f"the field {error} is missing"))
    except (ValueError, TypeError, RecursionError) as error:
        return Failure(Problem("corrupt_log", str(error)))
