"""The floor: a loop with no validation, retries or recovery, and one commit a step."""

import json
import sqlite3

import httpx
from work import PROMPT, add, chat_reply


def prepare(steps, url, store):
    tls = httpx.create_ssl_context() if url else None
    database = sqlite3.connect(store) if store else None
    if database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE log (line)")

    async def turn():
        client = httpx.AsyncClient(verify=tls, timeout=600) if url else None
        messages = [{"role": "user", "content": PROMPT.format(steps=steps)}]
        while True:
            if client:
                response = await client.post(f"{url}/chat/completions", json={"messages": messages})
                reply = response.json()["choices"][0]["message"]
            else:
                reply = chat_reply(len(messages) // 2, steps)
            if not reply.get("tool_calls"):
                break
            (call,) = reply["tool_calls"]
            result = await add(**json.loads(call["function"]["arguments"]))
            messages += reply, {"role": "tool", "tool_call_id": call["id"], "content": str(result)}
            if database:
                with database:
                    database.execute("INSERT INTO log VALUES (?)", [json.dumps(messages[-2:])])
        if client:
            await client.aclose()
        return reply["content"], [message["content"] for message in messages[2::2]]

    return turn
