"""The script that runs llama.cpp's server for `server.py`. It imports nothing of turnfold.

It reads its options from the first line of stdin and prints its address once the model is
loaded. It exits when stdin closes, which happens however the parent ends.
"""

import json
import os
import signal
import sys
from typing import Any, NoReturn

_LOG_ERRORS_ONLY = 1


def main() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's business
    to_parent = os.dup(1)
    os.dup2(2, 1)  # whatever llama.cpp prints goes to its log
    server = _serve(**json.loads(sys.stdin.buffer.readline()))
    os.write(to_parent, f"{server.listening_address}\n".encode())
    sys.stdin.buffer.read()
    os._exit(0)  # an orderly stop would wait for the reply in progress


def _serve(path: str, template: str | None, context_tokens: int, api_key: str) -> Any:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = path
    params.use_jinja = True
    params.chat_template = template or ""
    if template:  # ours think only when a request asks, as thinking takes minutes on a CPU
        params.enable_reasoning = 0
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [api_key]
    params.ui = False
    params.verbosity = _LOG_ERRORS_ONLY
    params.n_ctx = context_tokens
    params.n_parallel = 1  # requests queue, and each has the whole context
    params.cache_ram_mib = 1024  # for the prompts of other conversations; the default is 8 GiB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    return xllamacpp.Server(params)


def _threads() -> int:
    """Memory bandwidth is the limit, so a large machine's second hardware threads only hurt."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, max(4, cpus // 2), 16)


if __name__ == "__main__":
    main()
