"""A tiny model in either SmolLM layout, a hub on loopback that serves it, and programs to run."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CONFIG = {
    "model_type": "llama",
    "vocab_size": 260,
    "max_position_embeddings": 8192,
    "num_hidden_layers": 1,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 130000,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
SHAPES = {
    "model.embed_tokens.weight": (260, 64),
    "model.norm.weight": (64,),
    "model.layers.0.input_layernorm.weight": (64,),
    "model.layers.0.post_attention_layernorm.weight": (64,),
    "model.layers.0.mlp.up_proj.weight": (96, 64),
    "model.layers.0.mlp.gate_proj.weight": (96, 64),
    "model.layers.0.mlp.down_proj.weight": (64, 96),
    **{f"model.layers.0.self_attn.{x}_proj.weight": (64, 64) for x in "qkvo"},
}

# Runs before each test's program, and puts the tiny model in the place of the named ones.
PRELUDE = """
import asyncio, json, os, sys
from attrs import evolve
from turnfold.adapters.models.local import local_model, server, weights
from turnfold.adapters.models.local.recipes import RECIPES, HubFile, Recipe, Unavailable
from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import said

sources = tuple(HubFile("acme/tiny", "a" * 40, *row) for row in json.loads(sys.argv[1]))
name = sys.argv[2]
recipe = RECIPES[name] = evolve(RECIPES[name], file_name="tiny.gguf", sources=sources, size=100_000)

def prepare():
    weights.prepare(recipe, weights.cached_path(recipe))

def ask(model):
    return model.respond(Request(model.spec, "", (), [said("user", "Hi")]), print)

def print_fault():
    fault = asyncio.run(ask(local_model(None))).failure()
    print(fault.nature, fault.problem)
"""


@pytest.fixture(scope="session")
def tensors():
    """Random weights that bfloat16 holds exactly."""
    for module in ("filelock", "gguf", "huggingface_hub", "xllamacpp"):
        pytest.importorskip(module, reason="needs the extra `local`")
    import numpy

    random = numpy.random.default_rng(0)
    return {
        name: (random.integers(-127, 128, shape) / 128).astype("<f4")
        for name, shape in SHAPES.items()
    }


@pytest.fixture
def name():
    """What follows "local:". A test takes SmolLM3's layout by a parameter of this name."""
    return ""


def safetensors(tensors):
    index, data = {"__metadata__": {"format": "pt"}}, b""
    for name, tensor in tensors:
        halves = (tensor.view("<u4") >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(halves)]
        index[name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": offsets}
        data += halves
    header = json.dumps(index, sort_keys=True).encode()
    return len(header).to_bytes(8, "little") + header + data


def json_files(config, vocabulary, added, merge):
    ids = {token: n for n, token in enumerate(dict.fromkeys([*vocabulary, *added]))}
    tokenizer = {
        "added_tokens": [
            {"id": ids[token], "content": token, "special": token in CONTROL} for token in added
        ],
        "model": {"vocab": {token: ids[token] for token in vocabulary}, "merges": [merge]},
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
    }


@pytest.fixture
def hub_files(tensors, name):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*map(chr, printable), *map(chr, range(256, 324)), "ab"]  # GPT-2's bytes
    weights = list(tensors.items())
    if name != "smollm3":
        files = json_files(CONFIG, [*CONTROL, *tokens], CONTROL, "a b")
        return files | {"model.safetensors": safetensors(weights)}
    # Its added tokens follow its vocabulary, its merges are pairs, and its weights are in shards.
    config = CONFIG | {"model_type": "smollm3", "bos_token_id": 257, "eos_token_id": 258}
    return json_files(config, tokens, [*CONTROL[1:], "<tool_call>"], ["a", "b"]) | {
        "model-1.safetensors": safetensors(weights[:5]),
        "model-2.safetensors": safetensors(weights[5:]),
    }


class Hub(ThreadingHTTPServer):
    """Serves `files`. The other attributes make the transfer of the weights misbehave."""

    status = 200
    honours_range = True
    bytes_per_reply = None
    stall_at = None  # stops there until `go_on` is set

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.files = dict(files)
        self.offsets = []  # where each request for the weights asked to start
        self.stalled, self.go_on = threading.Event(), threading.Event()

    def handle_error(self, request, client_address):
        """Tests kill clients in the middle of replies."""


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, name = self.server, self.path.removeprefix(f"/acme/tiny/resolve/{'a' * 40}/")
        if hub.status != 200 or name not in hub.files:
            return self.send_error(404 if hub.status == 200 else hub.status)
        asked = int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))
        start = asked if hub.honours_range else 0
        body = hub.files[name][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if name == "model.safetensors":
            hub.offsets.append(asked)
            body = body[: hub.bytes_per_reply]
            if hub.stall_at and not hub.go_on.is_set():
                self.wfile.write(body[: hub.stall_at])
                body = body[hub.stall_at :]
                hub.stalled.set()
                hub.go_on.wait()
        return self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(hub_files):
    with Hub(hub_files) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.fixture
def target(tmp_path):
    return tmp_path / "cache" / "models" / "tiny.gguf"


@pytest.fixture
def start(hub, hub_files, tmp_path, name):
    """Starts a program in a process that knows only the stand-in hub and empty caches."""
    rows = [(name, len(data), hashlib.sha256(data).hexdigest()) for name, data in hub_files.items()]
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "huggingface"),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DOWNLOAD_TIMEOUT": "100",
        "TURNFOLD_CACHE_DIR": str(tmp_path / "cache"),
        "no_proxy": "127.0.0.1",
    }
    started = []

    def start(program):
        command = [sys.executable, "-u", "-c", PRELUDE + program, json.dumps(rows), name]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, env=env, cwd=tmp_path, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    """Runs a program, which must succeed, and returns its stdout and stderr."""

    def run(program):
        process = start(program)
        out, err = process.communicate()
        assert process.returncode == 0, err
        return out, err

    return run
