"""One server process under load: idle streams, turns that start together, and lists. Linux only.

python benchmarks/web.py [--streams 1000] [--turns 100] [--seconds 5] [--idle 45] [--store URL]
                         [--photos 10] [--logs 100000] [--python PATH]

Each stream is another user's conversation, in SQLite unless a store is given. The server's CPU is
read while a tenth of them are open and idle, and then all. Then `--turns` of them are sent a
message at the same moment. The model is scripted: it gives its first word at once and 99 more over
`--seconds`, so the figures are those of the machinery. The clients are this process.

A second server lists 20 chats of `--photos` photos each, and gives a reviewer of 500 users a page
among `--logs` conversations. `--python` runs the servers under another release's interpreter.
"""

import argparse
import asyncio
import contextlib
import json
import os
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
AGENT, REVIEWED, PHOTO_BYTES = "talker", 500, 2_000_000


def serve(store: str, descriptor: int, seconds: float) -> None:
    import uvicorn

    from turnfold import Agent, Delta
    from turnfold.testing import ScriptedModel
    from turnfold.web import Caller, create_app

    class Talker(ScriptedModel):
        async def respond(self, request, on_delta):
            if request.messages[-1].text == "begin":
                on_delta(Delta("text", WORDS[0]))
                await asyncio.Event().wait()
            for word in WORDS if request.messages[-1].text == "talk" else ():
                on_delta(Delta("text", word))
                await asyncio.sleep(seconds / len(WORDS))
            return await super().respond(request, lambda _: None)

    async def authenticate(request):
        if "id" in request.path_params:
            return Caller(request.path_params["id"])
        return Caller("reviewer", approves=reviewed)

    reviewed = frozenset(f"user{count}" for count in range(REVIEWED))
    agent = Agent(Talker(lambda _: "".join(WORDS)), name=AGENT)
    app = create_app(agent, store=store, authenticate=authenticate)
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

    async def begin(self) -> None:
        """Until the first word of a reply that goes no further."""
        await self.say("begin")
        while (await self.next_data()).get("type") != "text":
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


def megabytes(pid: int, field: str = "VmRSS") -> int:
    kilobytes = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return round(int(kilobytes) / 1024)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def idle_share(pid: int, seconds: float) -> str:
    await asyncio.sleep(seconds / 10)  # for the last turns to end
    before = cpu_seconds(pid)
    await asyncio.sleep(seconds)
    return f"{(cpu_seconds(pid) - before) / seconds:.1%} of a core"


async def streams(port: int, pid: int, options: argparse.Namespace) -> list[tuple[str, str]]:
    count, turns, few = options.streams, options.turns, asyncio.Semaphore(20)
    tabs, tenth = [Tab(port) for _ in range(count)], max(count // 10, 1)
    await tabs[0].open(few)
    rows = [("memory with one stream", f"{megabytes(pid)} MB")]
    for start, stop in (1, tenth), (tenth, count):
        await asyncio.gather(*(tab.open(few) for tab in tabs[start:stop]))
        if options.idle:
            rows.append((f"CPU with {stop:,} idle streams", await idle_share(pid, options.idle)))
    rows.append((f"memory with {count:,} streams", f"{megabytes(pid)} MB"))
    sent, first, _ = await tabs[-1].talk()
    rows.append(("first text, one turn", f"{number((first - sent) * 1000)} ms"))
    times = await asyncio.gather(*(tab.talk() for tab in tabs[:turns]))
    before = cpu_seconds(pid)
    await asyncio.gather(*(tab.begin() for tab in tabs[-turns:]))
    used = cpu_seconds(pid) - before
    waits = [(first - sent) * 1000 for sent, first, _ in times]
    soonest_end = min(ended for _, _, ended in times)
    return [
        *rows,
        ("turns running at once", str(sum(first < soonest_end for _, first, _ in times))),
        (f"first text, {turns} turns: median", f"{number(statistics.median(waits))} ms"),
        (f"first text, {turns} turns: slowest", f"{number(max(waits))} ms"),
        (f"CPU for {turns} first words and no more", f"{used * 1000:.0f} ms"),
        ("slowest whole reply", f"{number(max(ended - sent for sent, _, ended in times))} s"),
        ("peak memory", f"{megabytes(pid, 'VmHWM')} MB"),
    ]


def fill(store: str, photos: int, logs: int) -> None:
    """The reviewer's own 20 chats are the oldest, behind all the others."""
    from turnfold import Agent, Conversation, Image
    from turnfold.adapters import open_store
    from turnfold.testing import ScriptedModel

    opened, agent = open_store(store), Agent(ScriptedModel(lambda _: "Seen."), name=AGENT)
    for count in range(20):
        with Conversation(agent, store=opened, user_id=f"user{count}") as chat:
            files = [Image(b"\xff\xd8\xff" + os.urandom(PHOTO_BYTES)) for _ in range(photos)]
            chat.add_message("user", ["Look.", *files]).unwrap()
    with Conversation(agent, user_id="other") as chat:
        chat.send_message("Hello.").unwrap()
        events = chat.events()

    async def copy() -> None:
        for start in range(0, logs, 500):
            ids = range(start, min(start + 500, logs))
            await asyncio.gather(*(opened.append(f"other{id}", events) for id in ids))

    asyncio.run(copy())
    opened.close()


async def lists(port: int, pid: int, options: argparse.Namespace) -> list[tuple[str, str]]:
    async def get(path: str) -> dict:
        reader = await tab.request(f"GET {path}")
        return json.loads((await reader.read()).partition(b"\r\n\r\n")[2])

    tab = Tab(port)
    await get("/approvals")
    memory, pages = megabytes(pid), 50
    await get("/conversations")  # which indexes the titles
    before = cpu_seconds(pid)
    for _ in range(pages):
        expect("the chats listed", len((await get("/conversations"))["conversations"]), 20)
    each = (cpu_seconds(pid) - before) * 1000 / pages
    return [
        (f"CPU for a page among {options.logs:,} conversations", f"{each:.1f} ms"),
        (f"memory to list 20 chats of {options.photos} photos", f"{megabytes(pid) - memory} MB"),
    ]


@contextlib.contextmanager
def server(options: argparse.Namespace, store: str):
    """Its port and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        given = f"--store={store}", f"--serve={listener.fileno()}", f"--seconds={options.seconds}"
        command = [options.python, __file__, *given]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield listener.getsockname()[1], process.pid
            finally:
                process.kill()  # as its turns would never end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=5, help="that a reply takes")
    parser.add_argument("--idle", type=float, default=45, help="seconds; 0 leaves that out")
    parser.add_argument("--photos", type=int, default=10)
    parser.add_argument("--logs", type=int, default=100_000, help="0 leaves the lists out")
    parser.add_argument("--store", help="an empty one; the logs stay in it")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--fill", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve is not None:
        return serve(options.store, options.serve, options.seconds)
    if options.fill:
        return fill(options.store, options.photos, options.logs)
    if not 0 < options.turns <= options.streams:
        parser.error("--turns is from 1 to --streams")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or f"{folder}/web.db"
        with server(options, store) as served:
            rows = asyncio.run(streams(*served, options))
        if options.logs:
            filling = [options.python, __file__, *sys.argv[1:], f"--store={store}", "--fill"]
            subprocess.run(filling, check=True)
            with server(options, store) as served:
                rows += asyncio.run(lists(*served, options))
    return print(f"{machine()}\n\n{table(['what', 'figure'], rows)}")


if __name__ == "__main__":
    main()
