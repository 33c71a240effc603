"""`--tools FILE.py`: a Python file as a list of tools."""

import inspect
import sys
import traceback
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

import click

from turnfold.adapters.tools import saved_text
from turnfold.adapters.tools.toolbox import Toolbox


def load_tools(path: Path) -> list[object]:
    """The file's `tools` list if it has one, or else the public functions that it defines."""
    data = path.read_bytes()
    try:
        tools = _tools_of(_execute(path, data))
        Toolbox([each for each in tools if inspect.isroutine(each)])  # blame this file
    except (Exception, SystemExit) as error:
        raise click.ClickException(_explain(path, error)) from error
    if not tools:
        raise click.ClickException(f"{path} has no tools: define a function, or a `tools` list")
    return tools


def _execute(path: Path, data: bytes) -> ModuleType:
    try:
        source = decode_source(data)
    except (SyntaxError, UnicodeError):  # saved as UTF-16 or Windows-1252
        source = saved_text.decode(data)
    # Registered so that annotations resolve, under a name that shadows no real module.
    module = ModuleType(f"_turnfold_tools_{len(sys.modules)}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    sys.path.append(str(path.resolve().parent))  # it may import its neighbours
    exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    return module


def _tools_of(module: ModuleType) -> list[object]:
    listed = vars(module).get("tools")
    if isinstance(listed, list | tuple):
        return list(listed)
    if not (listed is None or inspect.ismodule(listed) or inspect.isfunction(listed)):
        raise TypeError(f"`tools` must be a list, not {type(listed).__name__}")
    own = (
        value
        for name, value in vars(module).items()
        if not name.startswith("_")
        and inspect.isroutine(value)
        and getattr(value, "__module__", None) == module.__name__
    )
    return list(dict.fromkeys(own))  # an alias is not a second tool


def _explain(path: Path, error: BaseException) -> str:
    file, reason = str(path.absolute()), str(error)
    lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file]
    if isinstance(error, SyntaxError) and error.filename == file:
        lines, reason = [error.lineno], error.msg
    place = f"{path}, line {lines[-1]}" if lines and lines[-1] else path
    return f"{place}: {type(error).__name__}: {reason}"
