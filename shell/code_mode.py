"""Code mode: one tool whose argument is a script, which calls the others.

The script is the program of a child, so each of its calls is an ordinary one. It runs in
pydantic-monty, in a process of its own, and that process's state is never stored.
"""

import json
import keyword
import re
import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from turnfold.adapters.tools import Tool, checked_timeout
from turnfold.adapters.tools.functions import NAME_RULE, VALID_NAME
from turnfold.adapters.tools.shapes import shape_of
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.core.schema import Schema, inlined, options_of, well_formed
from turnfold.core.values.config import ModelSpec, ToolSpec
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import ToolResult
from turnfold.core.values.problem import Problem
from turnfold.core.values.programs import (
    MAX_VALUE_BYTES,
    TOO_LARGE,
    Outcome,
    is_too_large,
    value_of,
)
from turnfold.core.values.results import NO_OUTPUT, shorten

from .agent import Subagent, as_tools, built, program_agent
from .checks import check_count
from .engine.execution import Answer, Ask, Execution, Failed, Process, Program
from .program_values import CallFailed, call_of, delivered, return_type_of

if TYPE_CHECKING:
    import pydantic_monty as monty

MAX_MEMORY = 256 * 1024 * 1024
_OTHER_PAUSES = 100_000  # for the clock and the like, which cost us more than the script
_LONGEST = 86_400.0  # seconds; the interpreter needs some limit

_DESCRIPTION = """\
Run a Python script that calls the functions below. Use it to make many calls at once, or to feed \
one's result to another. You get back only what it prints, and the value of its last expression.

Await each function, with keyword arguments only. `await` works at the top level, and \
`asyncio.gather` runs calls side by side. Values are JSON data. A call that fails raises \
RuntimeError("STATUS: message"), where STATUS is failed, denied, not_run or unknown. Unknown means \
that it may have taken effect. A call may wait for a person's approval, and the script then goes on.

The interpreter has no files, network, environment or sleep, and keeps nothing between scripts. \
It lacks `yield`, subclasses of built-in types, and any option of `gather`. It can import only \
parts of asyncio, base64, collections, csv, dataclasses, datetime, decimal, functools, hashlib, \
itertools, json, math, random, re, statistics, time and typing. A script may use {timeout:g} s of \
CPU, 256 MB and {max_calls} calls.

```python
{functions}
```"""


def code_tool(
    tools: Iterable[object], *, name: str = "run_code", timeout: float = 10, max_calls: int = 1000
) -> Tool:
    """A tool with which the model calls these from a script. It needs the extra `code`.

    Args:
        tools: Tools, MCP servers, agents and workflows.
        timeout: Seconds of the script's own CPU time. Its calls and their waits do not count.
        max_calls: The most calls that one script may make.
    """
    try:
        import pydantic_monty  # noqa: F401
    except ImportError as error:
        raise ImportError("code_tool needs the extra `code`: install turnfold[code]") from error
    if not isinstance(name, str) or not VALID_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a tool: {NAME_RULE}")
    check_count("max_calls", max_calls)
    seconds = min(checked_timeout(timeout) or _LONGEST, _LONGEST)
    script = _Script(seconds, max_calls)
    agent = program_agent(script, name=name, tools=as_tools(tools), max_tool_calls=max_calls)
    toolbox = built(agent).toolbox
    script.functions = _function_names(toolbox.tools)
    functions = _stubs(toolbox, script.functions)
    description = _DESCRIPTION.format(timeout=seconds, max_calls=max_calls, functions=functions)
    return agent.as_tool(
        name=name,
        description="\n\n".join(filter(None, (description, toolbox.instructions))),
        timeout=float("inf"),
        history=0,
        approvals="ask",
    )


# Running a script.


class _Script(Program):
    kind = "script"
    spec = ModelSpec("script")
    parameter = "code"

    def __init__(self, timeout: float, max_calls: int) -> None:
        self.timeout, self.max_calls = timeout, max_calls
        self.functions: dict[str, str] = {}  # the name of each one's tool

    def start(self, execution: Execution) -> Process:
        import pydantic_monty as monty

        run, printed = execution.run, monty.CollectString(MAX_VALUE_BYTES)
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": self.timeout,
            "max_memory": MAX_MEMORY,
            "max_suspensions": 2 * self.max_calls + _OTHER_PAUSES,
        }
        policy: monty.OSPolicy = {
            "datetime": "call_host",
            "sleep": "call_host",
            "random_start": {"seed": run.seed},
        }
        # A pool of its own, as a script that waits for a call must not keep another from starting.
        pool = monty.Monty(
            min_processes=0,
            max_processes=1,
            execution_clock="cpu" if sys.platform == "linux" else "wall",
            request_timeout=60 + 20 * self.timeout,
        )
        try:
            with pool, pool.checkout(limits=limits, os_policy=policy) as session:
                stand_ins = {name: _stand_in(name) for name in self.functions}
                first = session.feed_start(run.argument, inputs=stand_ins, print_callback=printed)
                last = yield from _Interpreter(self, execution).finish(first)
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            cause = re.sub(r"<python-input-\d+>", "script", error.display())
        except (monty.MontyError, RuntimeError, OSError) as error:
            cause = f"The interpreter stopped: {error}"
        except _Refused as refusal:
            cause = str(refusal)
        else:
            return Answer(f"{printed.output}{last}".rstrip("\n") or NO_OUTPUT)
        before = f"\n\nIt had printed:\n{printed.output}" if printed.output else ""
        raise Failed(Problem("program_error", shorten(cause, 10_000) + before.rstrip("\n")))


class _Refused(Exception):
    """It ends the script, which cannot catch it."""


def _stand_in(name: str) -> Callable[[], None]:
    """The interpreter pauses at a call of this, and tells us its name."""

    def function() -> None: ...

    function.__name__ = function.__qualname__ = name
    return function


class _Interpreter:
    """Answers each pause of one script."""

    def __init__(self, script: _Script, execution: Execution) -> None:
        self._script, self._execution = script, execution
        self._futures: dict[Ask, int] = {}  # the interpreter's number for each open call
        self._asks: list[Ask] = []
        self._count = 0

    def finish(
        self, pause: "monty.SyncSnapshot"
    ) -> Generator[Sequence[Ask], tuple[Ask, Outcome], str]:
        """Gives the last expression, as text."""
        import pydantic_monty as monty

        while not isinstance(pause, monty.MontyComplete):
            if isinstance(pause, monty.NameLookupSnapshot):
                pause = pause.resume()  # which leaves the name undefined
            elif isinstance(pause, monty.FutureSnapshot):
                asks, self._asks = self._asks, []
                ask, outcome = yield asks
                pause = pause.resume({self._futures.pop(ask): _settled(ask, outcome)})
            elif not pause.is_os_function:
                pause = pause.resume(self._call(pause))
            elif (time := self._time(pause)) is not None:
                pause = pause.resume({"return_value": time})
            else:
                pause = pause.resume_not_handled()
        if self._futures:
            names = ", ".join(sorted({ask.call.name for ask in self._futures}))
            raise _Refused(f"It ended without awaiting all of its calls to {names}.")
        return _shown(pause.output)

    def _call(self, pause: "monty.FunctionSnapshot") -> "monty.ExternalResult":
        name = pause.function_name
        if (tool := self._script.functions.get(name)) is None:
            return {"exception": NameError(f"name {name!r} is not defined")}
        if pause.args:
            return {"exception": TypeError(f"{name}() takes keyword arguments only")}
        try:
            ask = Ask(call_of(tool, pause.kwargs))
        except TypeError as error:
            return {"exception": error}
        self._count += 1
        if self._count > self._script.max_calls:
            raise _Refused(f"It asked for more than {self._script.max_calls} calls.")
        self._futures[ask] = pause.call_id
        self._asks.append(ask)
        return {"future": ...}

    def _time(self, pause: "monty.FunctionSnapshot") -> object:
        now = self._execution.now()
        match pause.function_name:
            case "time.time":
                return now.timestamp()
            case "date.today":
                return now.date()
            case "datetime.now":
                (zone,) = pause.args
                return now.replace(tzinfo=None) if zone is None else now.astimezone(zone)
            case _:
                return None


def _settled(ask: Ask, outcome: Outcome) -> "monty.ExternalSettledResult":
    try:
        return {"return_value": delivered(ask.call, outcome, _as_data)}
    except CallFailed as failure:
        return {"exception": RuntimeError(str(failure))}


def _as_data(result: ToolResult) -> Any:
    if result.attachments:
        raise ValueError("a script cannot take an image or a file")
    return value_of(result)


def _shown(value: object) -> str:
    try:
        text = _as_text(value)
    except (ValueError, RecursionError) as cause:  # too many digits, or too deep
        raise _Refused(f"Its last expression cannot be written as text: {cause}") from None
    if is_too_large(text):
        raise _Refused(f"Its last expression is {TOO_LARGE}.")
    return text


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return dump(value)
    except (TypeError, ValueError):
        return repr(value)


# The tools as the model reads them: typed signatures.


def _function_names(tools: Iterable[str]) -> dict[str, str]:
    """A name in Python for each tool. One that is valid already keeps its own."""
    names = list(tools)
    taken, found = set(filter(_is_name, names)), {}
    for tool in names:
        name = tool
        if not _is_name(tool):
            name = re.sub(r"-|^(?=\d)", "_", tool)
            while name in taken or not _is_name(name):
                name += "_"
            taken.add(name)
        found[name] = tool
    return found


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _stubs(toolbox: Toolbox, functions: Mapping[str, str]) -> str:
    types = _Types()
    stubs = [
        _stub(name, (tool := toolbox.tools[listed]).spec, _result_schema(tool), types)
        for name, listed in functions.items()
    ]
    return "\n\n".join([*types.definitions, *stubs])


def _result_schema(tool: Tool) -> Schema:
    annotation = tool.answer_type if isinstance(tool, Subagent) else return_type_of(tool)
    return shape_of(annotation).schema


def _stub(name: str, spec: ToolSpec, result: Schema, types: "_Types") -> str:
    schema = _inlined(well_formed(parse(spec.schema)))
    parameters, notes, odd = [], [], []
    for key, held in schema.get("properties", {}).items():
        written = types.of(held, key)
        if key not in schema.get("required", ()):
            written += f" = {held['default']!r}" if "default" in _rules(held) else " = ..."
        if _is_name(key):
            parameters.append(f"{key}: {written}")
        else:
            odd.append(f"**{{{json.dumps(key)}: {written}}}")
        notes += [f"{key}: {text}"] if (text := _rules(held).get("description")) else []
    listed = ", ".join([*(["*"] if parameters else []), *parameters, *odd])
    text = "\n".join(filter(None, (spec.description, *notes))).replace("\n", "\n    ")
    body = f'\n    """{text}"""' if text else " ..."
    return f"async def {name}({listed}) -> {types.of(_inlined(result), f'{name}_result')}:{body}"


def _inlined(schema: Schema) -> Schema:
    return _rules(inlined(schema, lambda _: {}))


def _rules(schema: object) -> Schema:
    return schema if isinstance(schema, dict) else {}  # true is a schema too


_PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


class _Types:
    """Python's spelling of JSON Schemas. An object with fields is defined once, as a TypedDict."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by its fields, as they are written

    @property
    def definitions(self) -> list[str]:
        return [f'{name} = TypedDict("{name}", {fields})' for fields, name in self._names.items()]

    def of(self, schema: object, hint: str) -> str:
        members: list[str] = []
        for option in options_of(schema, _rules(schema)):
            kinds = option.get("type")
            if values := option.get("enum", [option["const"]] if "const" in option else []):
                members.append(f"Literal[{', '.join(map(repr, values))}]")
            else:
                listed = kinds if isinstance(kinds, list) else [kinds]
                members += [self._of_kind(kind, option, hint) for kind in listed]
        return " | ".join(dict.fromkeys(members)) or "Any"

    def _of_kind(self, kind: str | None, schema: Schema, hint: str) -> str:
        if kind == "array":
            return f"list[{self.of(schema.get('items', True), hint)}]"
        if kind != "object":
            return _PLAIN.get(kind or "", "Any")
        if not schema.get("properties"):
            return f"dict[str, {self.of(schema.get('additionalProperties') or True, hint)}]"
        lines = []
        for key, held in schema["properties"].items():
            written = self.of(held, key)
            written = written if key in schema.get("required", ()) else f"NotRequired[{written}]"
            note = " ".join(_rules(held).get("description", "").split())
            lines.append(f"    {json.dumps(key)}: {written},{f'  # {note}' if note else ''}\n")
        fields = f"{{\n{''.join(lines)}}}"
        if fields not in self._names:
            name = re.sub(r"[\W_]|^\d+", "", hint.title()) or "Fields"
            while name in self._names.values():
                name += "_"
            self._names[fields] = name
        return self._names[fields]
