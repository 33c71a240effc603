"""llama.cpp's server for a GGUF file: one for each process and file, started on first use.

It runs in a child process. In ours, it would hold up exit until its reply was finished, write
to our stderr, and take the whole program down when it aborts or runs out of memory.
"""

import atexit
import contextlib
import importlib.util
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from attrs import field, frozen

from .recipes import RECIPES, Recipe, Unavailable
from .weights import cached_path, prepare

_TO_SERVE = ("xllamacpp",)
_TO_PREPARE = ("filelock", "gguf", "huggingface_hub", "numpy")
_CONTEXT_TOKENS = 8192  # for a file of the user's own


@frozen(eq=False)
class Server:
    address: str
    api_key: str = field(repr=False)
    process: "subprocess.Popen[bytes]" = field(repr=False)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None


_servers: dict[Path, Server] = {}
_locks: dict[Path, threading.Lock] = {}

if hasattr(os, "register_at_fork"):  # a lock held at the fork would never be released
    os.register_at_fork(after_in_child=_locks.clear)


def server_for(source: Recipe | Path) -> Server:
    """The running server for a recipe or a GGUF file. This blocks while it starts."""
    file = cached_path(source) if isinstance(source, Recipe) else Path(os.path.realpath(source))
    with _locks.setdefault(file, threading.Lock()):
        if file in _servers and _servers[file].alive:
            return _servers[file]
        if isinstance(source, Recipe):
            _require_extra(_TO_SERVE + _TO_PREPARE)
            prepare(source, file)
        _require_gguf(source if isinstance(source, Path) else file)
        _require_extra(_TO_SERVE)
        recipe = next((each for each in RECIPES.values() if cached_path(each) == file), None)
        _servers[file] = _start(file, recipe)
        return _servers[file]


def _require_extra(modules: tuple[str, ...]) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise Unavailable(
            f"the local model needs the extra `local` ({', '.join(missing)} not found): "
            "install turnfold[local]"
        )


def _require_gguf(path: Path) -> None:
    try:
        if path.is_file():  # opening a pipe could block for ever
            with path.open("rb") as content:
                if content.read(4) == b"GGUF":
                    return
        path.stat()
    except OSError as error:
        raise Unavailable(f"cannot read the model file {path}: {error.strerror}") from error
    raise Unavailable(f"{path} is not a GGUF file")


def _start(file: Path, recipe: Recipe | None) -> Server:
    api_key = secrets.token_urlsafe(32)
    options = {
        "path": str(file),
        # The cached file holds the template of the release that converted it: ours may be newer.
        "template": recipe.chat_template() if recipe else None,
        "context_tokens": recipe.context_tokens if recipe else _CONTEXT_TOKENS,
        "api_key": api_key,
    }
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
            stdin=subprocess.PIPE,  # unlike the arguments, hidden from other users
            stdout=subprocess.PIPE,
            stderr=log,
            # Threads that spin while they wait starve each other on a busy machine.
            env={"OMP_WAIT_POLICY": "passive", **os.environ},
            start_new_session=True,
        )
        atexit.register(_stop, process)
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):  # it has died already, and its log says why
            process.stdin.write(json.dumps(options).encode() + b"\n")
            process.stdin.flush()
        # Unbuffered, as a buffered read on this daemon thread would hold a lock during exit.
        address = os.read(process.stdout.fileno(), 256).decode().strip()
        process.stdout.close()
        if address:
            return Server(address, api_key, process)
        status = process.wait()
        _stop(process)
        log.seek(0)
        cause = _cause(log.read(65536).decode(errors="replace")) or f"it ended with status {status}"
        raise Unavailable(f"llama.cpp could not load {file}: {cause}")


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
    if process.stdin:
        with contextlib.suppress(OSError):
            process.stdin.close()


def _cause(log: str) -> str:
    """llama.cpp's first error, which is the most exact; failing that, Python's last line."""
    first_error = re.search(r"^[\d.]+ E (.+)", log, re.MULTILINE)
    line = first_error[1] if first_error else log.strip().rpartition("\n")[2]
    return "".join(filter(str.isprintable, line.strip()))[:300]  # it may quote the file's bytes
