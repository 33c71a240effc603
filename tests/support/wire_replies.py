"""A scripted reply as each provider would write it, whole and as a stream of events."""

import json

STOPS = {
    "anthropic": {"truncated": "max_tokens", "refused": "refusal", "paused": "pause_turn"},
    "openai": {"truncated": "length", "refused": "content_filter"},
}


def whole(dialect, reply, *, serial, signature, usage):
    """`serial` numbers the request, for fresh ids. `usage` is (input, output) tokens."""
    calls = [
        (
            f"call{serial:03}{at:02}" if call.id is None else call.id,
            call.name,
            call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments),
        )
        for at, call in enumerate(reply.calls)
    ]
    write = {"anthropic": _anthropic, "openai": _chat, "openai-responses": _responses}[dialect]
    return {"id": f"reply_{serial}", "model": "fake"} | write(
        reply, calls, serial, signature, usage
    )


def events(dialect, body):
    """The server-sent events, as bytes, that add up to `body`."""
    split = {
        "anthropic": _anthropic_events,
        "openai": _chat_events,
        "openai-responses": _responses_events,
    }[dialect]
    return [event(data) for data in split(body)]


def event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n".encode()
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: ".encode() + as_bytes(data) + b"\n\n"


def as_bytes(data):
    """Raw UTF-8, as providers send it, with any lone surrogate as its JSON escape."""
    return json.dumps(data, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _stop(dialect, reply):
    """Any reason but our own three goes out as it is."""
    return (
        STOPS.get(dialect, {}).get(reply.stop) if reply.stop in STOPS["anthropic"] else reply.stop
    )


def _pieces(text):
    return [text[at : at + 8] for at in range(0, len(text), 8)]


def _loaded(arguments):
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _anthropic(reply, calls, serial, signature, usage):
    content = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    if reply.stop == "paused":
        search = {"id": f"srvtoolu_{serial}", "name": "web_search", "input": {"query": "news"}}
        content.append({"type": "server_tool_use", **search})
    for id, name, arguments in calls:
        content.append({"type": "tool_use", "id": id, "name": name, "input": _loaded(arguments)})
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": _stop("anthropic", reply) or ("tool_use" if calls else "end_turn"),
        "usage": {"input_tokens": usage[0], "output_tokens": usage[1]},
    } | ({"container": {"id": reply.container}} if reply.container else {})


def _anthropic_events(body):
    opening = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": body | opening}
    yield {"type": "ping"}
    for index, block in enumerate(body["content"]):
        start, deltas = dict(block), []
        for field in ("text", "thinking"):
            if field in block:
                start[field] = ""
                deltas = [{"type": f"{field}_delta", field: it} for it in _pieces(block[field])]
        if "signature" in block:
            start["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            start["input"] = {}
            text = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": it} for it in _pieces(text)]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def _chat(reply, calls, serial, signature, usage):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in calls
        ]
    finish = _stop("openai", reply) or ("tool_calls" if calls else "stop")
    tokens = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return {
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": tokens,
    }


def _chat_events(body):
    [choice] = body["choices"]
    message = choice["message"]
    frame = {"id": body["id"], "object": "chat.completion.chunk", "created": 0, "model": "fake"}

    def chunk(delta, finish=None):
        return frame | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    for field in ("reasoning_content", "content"):
        for piece in _pieces(message.get(field) or ""):
            yield chunk({field: piece})
    for index, call in enumerate(message.get("tool_calls", [])):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for piece in _pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    yield frame | {"choices": [], "usage": body["usage"]}
    yield "[DONE]"


def _responses(reply, calls, serial, signature, usage):
    output = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        fields = {"id": f"rs_{serial}", "summary": summary, "encrypted_content": "sealed"}
        output.append({"type": "reasoning", **fields})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        fields = {"id": f"msg_{serial}", "role": "assistant", "status": "completed"}
        output.append({"type": "message", **fields, "content": content})
    for at, (id, name, arguments) in enumerate(calls):
        fields = {"id": f"fc_{serial}_{at}", "call_id": id, "name": name, "arguments": arguments}
        output.append({"type": "function_call", **fields})
    reason = {"truncated": "max_output_tokens", "refused": "content_filter"}.get(reply.stop)
    return {
        "object": "response",
        "status": "incomplete" if reason else _stop("openai-responses", reply) or "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": output,
        "usage": {"input_tokens": usage[0], "output_tokens": usage[1], "total_tokens": sum(usage)},
    }


def _responses_events(body):
    yield {"type": "response.created", "response": body | {"status": "in_progress", "output": []}}
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if item["type"] == "message":
            kind, text = "output_text", item["content"][0]["text"]
            part = item["content"][0] | {"text": ""}
            yield {"type": "response.content_part.added", **place, "part": part}
        elif item["type"] == "reasoning":
            kind, text = "reasoning_summary_text", item["summary"][0]["text"]
        else:
            kind, text = "function_call_arguments", item["arguments"]
        for piece in _pieces(text):
            yield {"type": f"response.{kind}.delta", **place, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    ending = "incomplete" if body["status"] == "incomplete" else "completed"
    yield {"type": f"response.{ending}", "response": body}
