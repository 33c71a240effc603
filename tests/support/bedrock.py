"""Converse for the fake provider: what it refuses, and how it writes a reply."""

import hashlib
import json
import re
import struct
from binascii import crc32
from urllib.parse import unquote

from .wire_replies import as_bytes

CONTENT_TYPE = "application/vnd.amazon.eventstream"
FIELDS = {
    *("messages", "system", "inferenceConfig", "toolConfig", "outputConfig", "guardrailConfig"),
    *("additionalModelRequestFields", "requestMetadata", "performanceConfig", "serviceTier"),
}
BLOCKS = {
    *("text", "image", "document", "video", "toolUse", "toolResult"),
    *("reasoningContent", "cachePoint"),
}
STOPS = {"truncated": "max_tokens", "refused": "content_filtered"}


def route(path):
    """The model and whether to stream, if the path is one of this format's."""
    found = re.search(r"/model/([^/:]+)/converse(-stream)?$", path)
    return found and (unquote(found[1]), bool(found[2]))


def violations(body, provider, model):
    yield from (f"extraneous key [{name}]" for name in body.keys() - FIELDS)
    tools = body.get("toolConfig", {}).get("tools")
    if tools == []:
        yield "toolConfig.tools must not be empty"
    for spec in (tool["toolSpec"] for tool in tools or [] if "toolSpec" in tool):
        if (
            not re.fullmatch(r"[\w-]{1,64}", spec["name"], re.ASCII)
            or spec.get("description") == ""
        ):
            yield f"the tool {spec['name']!r} has a bad name or an empty description"
        if "claude" in model:
            yield from claude_keys(spec["inputSchema"]["json"])
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    if roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
        yield "A conversation must start and end with a user message, and alternate"
    ids, waiting = [], []
    for at, message in enumerate(messages):
        blocks = message["content"]
        ours = [it for it in blocks if not _is_a_servers(it)]
        answers = [it["toolResult"]["toolUseId"] for it in ours if "toolResult" in it]
        if answers != waiting or any("toolResult" not in it for it in ours[: len(answers)]):
            yield f"messages.{at}: the results {answers} must come first, and answer {waiting}"
        waiting = [it["toolUse"]["toolUseId"] for it in ours if "toolUse" in it]
        ids += waiting
        yield from (f"messages.{at}: {why}" for why in _message(message, bool(answers), model))
    if ids and not tools:
        yield "The toolConfig field must be defined when using toolUse and toolResult blocks"
    if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[\w.:-]{1,64}", id, re.A) for id in ids):
        yield f"the ids {ids} must be unique and well formed"
    blocks = [
        *body.get("system", []),
        *(it for each in messages for it in _within(each["content"])),
    ]
    names = [it["document"]["name"] for it in blocks if "document" in it]
    if len(set(names)) < len(names) or len(names) > 5:
        yield "Messages can't contain duplicate document names, or more than 5 documents"
    if sum("image" in it for it in blocks) > 20 or sum("cachePoint" in it for it in blocks) > 4:
        yield "too many images or cache points"
    for block in blocks:
        yield from _block(block, model)


def claude_keys(schema):
    if not all(re.fullmatch(r"[\w.-]{1,64}", key, re.A) for key in schema.get("properties", {})):
        yield "tools.0.custom.input_schema.properties: Property keys should match pattern"


def _is_a_servers(block):
    return "type" in block.get("toolUse", block.get("toolResult", {}))


def _within(blocks):
    for block in blocks:
        yield block
        yield from (it for it in block.get("toolResult", {}).get("content", []) if "json" not in it)


def _message(message, has_results, model):
    kinds = [kind for block in message["content"] for kind in block]
    if not kinds or kinds[-1] == "reasoningContent":
        yield "the content must not be empty, or end in reasoning"
    if "document" in kinds and "text" not in kinds:
        yield "A text block must be included when using documents"
    if message["role"] == "assistant" and {"image", "document", "video"} & {*kinds}:
        yield "only the user sends media"
    if has_results and "claude" in model and "document" in kinds:
        yield "a document cannot share a turn with tool results"
    if has_results and re.search("meta|mistral", model) and {*kinds} != {"toolResult"}:
        yield "Conversation blocks and tool result blocks cannot be provided in the same turn"
    if "nova" in model and "toolResult cachePoint" in " ".join(kinds):
        yield "extraneous key [cachePoint] is not permitted"


def _block(block, model):
    if len(block) != 1 or not block.keys() <= BLOCKS:
        yield f"a block must have exactly one known key, not {sorted(block)}"
    if block.get("text") == "":
        yield "The text field in the ContentBlock object is blank"
    if "toolUse" in block and not isinstance(block["toolUse"]["input"], dict):
        yield "toolUse.input must be a JSON object"
    if "document" in block and not re.fullmatch(
        r"[A-Za-z0-9()\[\]-]+( [A-Za-z0-9()\[\]-]+)*", block["document"]["name"]
    ):
        yield "The document file name has characters that are not allowed"
    has_extras = "status" in block.get("toolResult", {}) or "cachePoint" in block
    if re.search("meta|mistral", model) and (has_extras or "reasoningContent" in block):
        yield "This model doesn't support a status, prompt caching or reasoning"


def transcript(body):
    prompt = "\n\n".join(it["text"] for it in body.get("system", []) if "text" in it)
    pairs = [("system", prompt)] if prompt else []
    for message in body["messages"]:
        for block in message["content"]:
            if "toolUse" in block:
                pairs.append(("call", block["toolUse"]["name"]))
            elif "toolResult" in block:
                pairs.append(("result", block["toolResult"]["content"][0]["text"]))
            elif "text" in block:
                pairs.append((message["role"], block["text"]))
    return pairs


def _signatures(body):
    """Each block, with the signature of all before it; last comes that of the whole request."""
    tools = body.get("toolConfig", {}).get("tools")
    digest = hashlib.sha256(json.dumps([body.get("system"), tools]).encode())
    for message in body["messages"]:
        for block in message["content"]:
            yield block, digest.hexdigest()
            if not block.keys() & {"reasoningContent", "cachePoint"}:
                digest.update(json.dumps([message["role"], block], sort_keys=True).encode())
    yield {}, digest.hexdigest()


def forgeries(body):
    return [
        "messages.0: invalid signature in a thinking block: what came before it has changed"
        for block, signature in _signatures(body)
        if "reasoningContent" in block
        and block["reasoningContent"]["reasoningText"]["signature"] != signature
    ]


def whole(reply, request, *, serial, usage):
    content = []
    if reply.thinking:
        thought = {"text": reply.thinking, "signature": list(_signatures(request))[-1][1]}
        content.append({"reasoningContent": {"reasoningText": thought}})
    content += [{"text": reply.text}] if reply.text else []
    for at, call in enumerate(reply.calls):
        id = f"call{serial:03}{at:02}" if call.id is None else call.id
        content.append({"toolUse": {"toolUseId": id, "name": call.name, "input": call.arguments}})
    stop = STOPS.get(reply.stop, reply.stop) or ("tool_use" if reply.calls else "end_turn")
    if usage[1] > request.get("inferenceConfig", {}).get("maxTokens", 4096):
        stop = "max_tokens"
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": stop,
        "usage": {"inputTokens": usage[0], "outputTokens": usage[1], "totalTokens": sum(usage)},
    }


def events(body):
    frames = [event("messageStart", role="assistant")]
    for index, block in enumerate(body["output"]["message"]["content"]):
        if call := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
            frames.append(event("contentBlockStart", contentBlockIndex=index, start=start))
            text = call["input"] if isinstance(call["input"], str) else json.dumps(call["input"])
            deltas = [{"toolUse": {"input": piece}} for piece in _pieces(text)]
        elif thought := block.get("reasoningContent", {}).get("reasoningText"):
            deltas = [{"reasoningContent": {"text": piece}} for piece in _pieces(thought["text"])]
            deltas.append({"reasoningContent": {"signature": thought["signature"]}})
        else:
            deltas = [{"text": piece} for piece in _pieces(block["text"])]
        frames += [event("contentBlockDelta", contentBlockIndex=index, delta=it) for it in deltas]
        frames.append(event("contentBlockStop", contentBlockIndex=index))
    ending = event("messageStop", stopReason=body["stopReason"])
    return [*frames, ending + event("metadata", usage=body["usage"])]


def _pieces(text):
    return [text[at : at + 8] for at in range(0, len(text), 8)]


def event(name, **fields):
    return frame({":event-type": name, ":message-type": "event"}, as_bytes(fields))


def frame(headers, data, other_headers=b""):
    head = other_headers + b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    prelude = struct.pack(">II", 16 + len(head) + len(data), len(head))
    message = prelude + crc32(prelude).to_bytes(4) + head + data
    return message + crc32(message).to_bytes(4)


def error(status, message):
    return {"message": message}


def error_event(message, kind="serviceUnavailableException"):
    headers = {":exception-type": kind, ":message-type": "exception"}
    return frame(headers, as_bytes({"message": message}))


def overflow(tokens, window):
    return "Input is too long for requested model."
