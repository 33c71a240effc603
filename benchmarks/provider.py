"""A Chat Completions server on loopback that plays the script. It prints its address."""

import asyncio
import contextlib
import json
import re

from work import chat_reply


def respond(request):
    steps = int(re.search(rb"Count to (\d+)", request)[1])
    done = request.count(b'"tool_call_id"')
    reason = "tool_calls" if done < steps else "stop"
    choice = {"index": 0, "message": chat_reply(done, steps), "finish_reason": reason}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    reply = {"id": f"r{done}", "object": "chat.completion", "created": 1, "model": "bench"}
    body = json.dumps(reply | {"choices": [choice], "usage": usage}).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % len(body) + body


async def serve(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(re.search(rb"(?i)content-length: *(\d+)", head)[1])
            writer.write(respond(await reader.readexactly(length)))


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
