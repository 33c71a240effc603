"""One server process with many open streams: time to first text, and memory. Linux only.

python benchmarks/web.py [--streams 1000] [--turns 100] [--seconds 5] [--store URL]

Each stream is another user's conversation, in SQLite unless a store is given. Then `--turns` of
them are sent a message at the same moment. The model is scripted: it gives its first word at once
and 99 more over `--seconds`,
so the figures are those of the machinery. The clients are this process.
"""

import argparse
import asyncio
import json
import re
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from report import machine, number, table
from work import expect

WORDS = [f"word{count} " for count in range(100)]


def serve(store: str, descriptor: int, seconds: float) -> None:
    import uvicorn

    from turnfold import Agent, Delta
    from turnfold.testing import ScriptedModel
    from turnfold.web import Caller, create_app

    class Talker(ScriptedModel):
        async def respond(self, request, on_delta):
            for word in WORDS if request.messages[-1].text == "talk" else ():
                on_delta(Delta("text", word))
                await asyncio.sleep(seconds / len(WORDS))
            return await super().respond(request, lambda _: None)

    async def authenticate(request):
        return Caller(request.path_params["id"])

    app = create_app(
        Agent(Talker(lambda _: "".join(WORDS))), store=store, authenticate=authenticate
    )
    config = uvicorn.Config(app, log_level="warning", backlog=4096)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


class Tab:
    """HTTP by hand, since a pool of this many connections would cost more than the server does."""

    def __init__(self, port: int) -> None:
        self.port, self.id = port, uuid.uuid4().hex

    async def request(self, line: str, body: str = "") -> asyncio.StreamReader:
        reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port)
        head = f"content-type: application/json\r\ncontent-length: {len(body)}"
        self.writer.write(f"{line} HTTP/1.0\r\n{head}\r\n\r\n{body}".encode())
        expect(f"the status of {line}", (await reader.readline()).split()[1][:1], b"2")
        return reader

    async def say(self, text: str) -> None:
        await self.request(f"POST /conversations/{self.id}/messages", json.dumps({"content": text}))
        self.writer.close()

    async def next_data(self) -> dict:
        while not (line := await self.stream.readline()).startswith(b"data: "):
            expect("an open stream", bool(line), True)
        return json.loads(line[6:])

    async def open(self, few: asyncio.Semaphore) -> None:
        async with few:
            await self.say("hello")
            self.stream = await self.request(f"GET /conversations/{self.id}/stream")
            self.streaming = self.writer
            while (await self.next_data()).get("status") != "idle":
                pass

    async def talk(self) -> tuple[float, float, float]:
        """When it was sent, when its first text came, and when it ended."""
        sent, first, text = time.perf_counter(), 0.0, ""
        saying = asyncio.create_task(self.say("talk"))
        while (data := await self.next_data()).get("status") != "idle":
            if data.get("type") == "text":
                first, text = first or time.perf_counter(), text + data["text"]
        await saying
        expect("the streamed text", text, "".join(WORDS))
        return sent, first, time.perf_counter()


def megabytes(pid: int, field: str = "VmRSS") -> str:
    kilobytes = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return f"{int(kilobytes) / 1024:.0f} MB"


async def measure(port: int, pid: int, streams: int, turns: int) -> list[tuple[str, str]]:
    tabs, few = [Tab(port) for _ in range(streams)], asyncio.Semaphore(20)
    await tabs[0].open(few)
    rows = [("memory with one stream", megabytes(pid))]
    await asyncio.gather(*(tab.open(few) for tab in tabs[1:]))
    rows.append((f"memory with {streams:,} streams", megabytes(pid)))
    sent, first, _ = await tabs[-1].talk()
    rows.append(("first text, one turn", f"{number((first - sent) * 1000)} ms"))
    times = await asyncio.gather(*(tab.talk() for tab in tabs[:turns]))
    waits = [(first - sent) * 1000 for sent, first, _ in times]
    soonest_end = min(ended for _, _, ended in times)
    return [
        *rows,
        ("turns running at once", str(sum(first < soonest_end for _, first, _ in times))),
        (f"first text, {turns} turns: median", f"{number(statistics.median(waits))} ms"),
        (f"first text, {turns} turns: slowest", f"{number(max(waits))} ms"),
        ("slowest whole reply", f"{number(max(ended - sent for sent, _, ended in times))} s"),
        ("peak memory", megabytes(pid, "VmHWM")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=5, help="that a reply takes")
    parser.add_argument("--store", help="an empty one; the logs stay in it")
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve is not None:
        serve(options.store, options.serve, options.seconds)
        return
    if not 0 < options.turns <= options.streams:
        parser.error("--turns is from 1 to --streams")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        store, descriptor = options.store or f"{folder}/web.db", listener.fileno()
        command = [
            sys.executable,
            __file__,
            *sys.argv[1:],
            f"--store={store}",
            f"--serve={descriptor}",
        ]
        with subprocess.Popen(command, pass_fds=[descriptor]) as server:
            try:
                port = listener.getsockname()[1]
                rows = asyncio.run(measure(port, server.pid, options.streams, options.turns))
            finally:
                server.terminate()
    print(f"{machine()}\n\n{table(['what', 'figure'], rows)}")


if __name__ == "__main__":
    main()
