"""What providers refuse, written from their rules and without any of turnfold's own code.

`violations(dialect, body, provider=...)` lists what is wrong with a request; a valid one gives [].
"""

import base64
import json
import re
from collections import Counter
from functools import partial

from . import bedrock, gemini

NATIVE = {"google": gemini, "bedrock": bedrock}
TEMPLATES = {"mistral", "gemini", "ollama", "llamacpp", "vllm", "local"}
MISTRAL_FIELDS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "stream", "stop", "n"),
    *("max_tokens", "temperature", "top_p", "random_seed", "response_format", "safe_prompt"),
    *("presence_penalty", "frequency_penalty", "prompt_mode", "reasoning_effort"),
    "prompt_cache_key",
}
MISTRAL_MESSAGE_FIELDS = {"role", "content", "tool_calls", "tool_call_id", "name", "prefix"}
THINKING = ("thinking", "redacted_thinking")
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def violations(dialect, body, provider=None, model=""):
    """`model` is for the formats that name it in the path."""
    checks = {"anthropic": _anthropic, "openai": _chat, "openai-responses": _responses}
    check = checks.get(dialect) or partial(NATIVE[dialect].violations, model=model)
    is_azure = provider in ("azure", "azure-chat")
    provider = "openai" if is_azure or provider == "openai-chat" else provider
    if is_azure and dialect == "openai" and any(it.get("type") == "file" for it in _objects(body)):
        return ["Invalid Value: 'file'. This model does not support file content types."]
    try:
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        found = [] if "model" in body or dialect in NATIVE else ["model is required"]
        return found + list(check(body, provider or dialect))
    except UnicodeError:
        return ["the body holds a lone surrogate"]
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        return [f"malformed request: {error!r}"]


def _name(name):
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        yield f"invalid tool name {name!r}"


def _tool(name, schema):
    yield from _name(name)
    if schema and (schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}):
        yield f"tools.0: the schema of {name} must be one object at the top level"


def _objects(value):
    """Every object inside some JSON."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item)


def _openai_tool(name, schema):
    yield from _tool(name, schema)
    for each in _objects(schema):
        if each.get("type") == "array" and not isinstance(each.get("items"), dict):
            yield f"Invalid schema for function {name!r}: array schema missing items"


def _claude_limits(body):
    objects = list(_objects(body))
    if sum(bool(each.get("cache_control")) for each in objects) > 4:
        yield "a maximum of 4 blocks with cache_control may be provided"
    images = [
        each["source"] for each in objects if each.get("type") == "image" and "source" in each
    ]
    heads = [base64.b64decode(image.get("data", "")[:32]) for image in images]
    sides = [int.from_bytes(it[at : at + 4]) for it in heads if b"PNG" in it for at in (16, 20)]
    if max(sides, default=0) > 8000:
        yield "messages.0.content.0.image.source: image dimensions exceed max allowed: 8000 pixels"
    if any(len(image.get("data", "")) > 5 * 2**20 for image in images):
        yield "messages.0.content.0.image.source.base64: image exceeds 5 MB maximum"
    for image, head in zip(images, heads, strict=True):
        if head.startswith(b"\xff\xd8") and image["media_type"] != "image/jpeg":
            yield "messages.0.content.0.image.source: Image does not match the provided media type"
    if len(images) > 100 or (len(images) > 20 and max(sides, default=0) > 2000):
        yield "image dimensions exceed max allowed size for many-image requests: 2000 pixels"


def _arguments(text):
    try:
        valid = isinstance(json.loads(text), dict)
    except (ValueError, TypeError):
        valid = False
    if not valid:
        yield f"arguments are not the text of a JSON object: {text!r}"


def _repeats(ids):
    yield from (f"the id {id!r} is not unique" for id, n in Counter(ids).items() if n > 1)


def blocks_of(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _merged(messages):
    """Anthropic reads the messages of one side that follow each other as one."""
    merged = []
    for message in messages:
        joins = merged and merged[-1]["role"] == message["role"]
        if joins and merged[-1]["content"] and message["content"]:
            message = message | {"content": blocks_of(merged.pop()) + blocks_of(message)}
        merged.append(message)
    return merged


def _anthropic(body, provider):
    if not isinstance(body.get("max_tokens"), int):
        yield "max_tokens is required"
    yield from _claude_limits(body)
    for tool in body.get("tools", []):
        if "input_schema" in tool or "type" not in tool:
            yield from _tool(tool["name"], tool["input_schema"])
            yield from bedrock.claude_keys(tool["input_schema"])
    messages = body["messages"]
    if not messages or messages[0]["role"] != "user":
        yield "the first message must be the user's"
    ids, waiting, server_calls = [], [], set()
    for at, message in enumerate(_merged(messages)):
        role, blocks = message["role"], blocks_of(message)
        kinds = [block["type"] for block in blocks]
        if role not in ("user", "assistant"):
            yield f"messages.{at}: unexpected role {role!r}"
        if not blocks:
            yield f"messages.{at}: empty content"
        answers = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(answers) != sorted(waiting) or (answers and role != "user"):
            yield f"messages.{at}: the results {answers} do not answer the calls {waiting}"
        if any(kind != "tool_result" for kind in kinds[: len(answers)]):
            yield f"messages.{at}: results must come before other content"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        ids += waiting
        if waiting and role != "assistant":
            yield f"messages.{at}: only the assistant calls tools"
        if role == "user" and server_calls and not answers:
            yield f"messages.{at}: the server calls {sorted(server_calls)} have no result"
        if kinds and kinds[-1] in THINKING and at < len(messages) - 1:
            yield f"messages.{at}: the final block cannot be thinking"
        for block in blocks:
            yield from (f"messages.{at}: {why}" for why in _anthropic_block(block, server_calls))
    if waiting:
        yield f"the calls {waiting} have no results"
    yield from _repeats(ids)
    if messages and messages[-1]["role"] == "assistant" and "server_tool_use" not in kinds:
        yield "the last message must be the user's, unless a server turn is paused"


def _anthropic_block(block, server_calls):
    kind = block["type"]
    if kind == "text" and not block["text"].strip():
        yield "text blocks must not be blank"
    elif kind == "thinking" and not block.get("signature"):
        yield "thinking needs its signature"
    elif kind in ("reasoning", "function_call", "image_url", "input_text", "output_text"):
        yield f"{kind} is another format's block"
    elif kind == "image" and block["source"].get("media_type", "image/png") not in IMAGE_TYPES:
        yield "unsupported image type"
    elif kind == "tool_use":
        yield from _name(block["name"])
        if not re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]):
            yield f"invalid id {block['id']!r}"
        if not isinstance(block["input"], dict):
            yield "input must be an object"
    elif kind == "tool_result":
        content = block.get("content")
        if block.get("is_error") and not content:
            yield "an error result needs content"
        for inner in content if isinstance(content, list) else []:
            yield from _anthropic_block(inner, server_calls)
    elif kind == "server_tool_use":
        server_calls.add(block["id"])
    elif kind.endswith("_tool_result") and kind != "mcp_tool_result":
        if block["tool_use_id"] not in server_calls:
            yield "a server result has no call"
        server_calls.discard(block["tool_use_id"])


def _chat(body, provider):
    if body.get("tools") == []:
        yield "tools must not be empty"
    if "tool_choice" in body and provider == "openai" and not body.get("tools"):
        yield "tool_choice needs tools"
    if "stream_options" in body and not body.get("stream"):
        yield "stream_options needs stream"
    if provider == "openai" and "max_tokens" in body:
        yield "unsupported parameter max_tokens: use max_completion_tokens"
    reasons = (
        str(body.get("model")).startswith("gpt-5.6") and body.get("reasoning_effort") != "none"
    )
    if provider == "openai" and reasons and body.get("tools"):
        yield "Function tools with reasoning_effort are not supported: use /v1/responses"
    if provider == "mistral":
        yield from (
            f"extra inputs are not permitted: {key}" for key in body.keys() - MISTRAL_FIELDS
        )
    for tool in body.get("tools") or []:
        if "function" in tool:
            yield from _openai_tool(tool["function"]["name"], tool["function"].get("parameters"))
            if "claude" in body["model"]:
                yield from bedrock.claude_keys(tool["function"].get("parameters", {}))
    if provider == "groq" and body.get("tools") and "response_format" in body:
        yield "json mode cannot be combined with tool/function calling"
    messages = body["messages"]
    ids, waiting = [], []
    for at, message in enumerate(messages):
        yield from (f"messages[{at}]: {why}" for why in _chat_message(message, provider))
        if message["role"] != "tool":
            if waiting:
                yield f"messages[{at}]: the calls {waiting} have no results"
            waiting = [call["id"] for call in message.get("tool_calls") or []]
            ids += waiting
        elif message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            yield f"messages[{at}]: the result {message['tool_call_id']!r} answers no call"
    if waiting:
        yield f"the calls {waiting} have no results"
    yield from _repeats(ids)
    if not messages or messages[-1]["role"] == "assistant":
        yield "the last message must be the user's or a tool's"
    if provider in TEMPLATES:
        yield from _alternation([message["role"] for message in messages])


def _chat_message(message, provider):
    role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
    if role not in ("system", "developer", "user", "assistant", "tool"):
        yield f"unexpected role {role!r}"
    if calls == []:
        yield "tool_calls must not be empty"
    if not content and not calls and (role != "tool" or content is None):
        yield "empty content"
    if "is_error" in message:
        yield "there is no error flag"
    if provider == "mistral" and (unknown := message.keys() - MISTRAL_MESSAGE_FIELDS):
        yield f"extra inputs are not permitted: {sorted(unknown)}"
    allowed = {"text", "refusal", "thinking"} if role == "assistant" else {"text"}
    if role == "user":
        allowed |= {"image_url", "file", "document_url", "input_audio"}
    for part in content if isinstance(content, list) else []:
        if part["type"] not in allowed or part.keys() & {"signature", "item"}:
            yield f"a {role} message cannot hold {part['type']}"
    for call in calls or []:
        if not re.fullmatch(r"[A-Za-z0-9]{9}" if provider == "mistral" else r".{1,40}", call["id"]):
            yield f"invalid id {call['id']!r}"
        yield from _name(call["function"]["name"])
        yield from _arguments(call["function"]["arguments"])


def _alternation(roles):
    may_follow = {
        None: ("system", "user"),
        "system": ("user",),
        "user": ("assistant",),
        "assistant": ("user", "tool"),
        "tool": ("tool", "assistant"),
    }
    for before, role in zip([None, *roles], roles, strict=False):
        if role not in may_follow.get(before, ()):
            yield f"roles must alternate: {role} cannot follow {before}"


def _responses(body, provider):
    for tool in body.get("tools") or []:
        if tool["type"] == "function":
            yield from _openai_tool(tool["name"], tool.get("parameters"))
    for name in body.keys() & {"max_tokens", "max_completion_tokens", "reasoning_effort"}:
        yield f"unknown parameter {name}: it is one of Chat Completions"
    items = body["input"]
    if not items:
        yield "input must not be empty"
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    ids, waiting = [], []
    for at, item in enumerate(items):
        kind = item.get("type", "message")
        if kind == "function_call":
            if not 0 < len(item["call_id"]) <= 64:
                yield f"input[{at}]: invalid id {item['call_id']!r}"
            yield from _name(item["name"])
            yield from _arguments(item["arguments"])
            waiting.append(item["call_id"])
            ids.append(item["call_id"])
        elif kind == "function_call_output":
            if item["call_id"] in waiting:
                waiting.remove(item["call_id"])
            elif not body.get("previous_response_id"):
                yield f"input[{at}]: the output {item['call_id']!r} answers no call"
            if not isinstance(item["output"], str | list):
                yield f"input[{at}]: output must be text or a list"
        elif kind == "reasoning":
            after = items[at + 1] if at + 1 < len(items) else {"role": "user"}
            if after.get("role", "assistant") != "assistant" or "output" in after.get("type", ""):
                yield f"input[{at}]: reasoning was provided without its required following item"
        elif kind == "message":
            if waiting and item["role"] != "assistant":
                yield f"input[{at}]: the calls {waiting} have no outputs"
            yield from (f"input[{at}]: {why}" for why in _responses_message(item))
        elif kind in (*THINKING, "tool_use", "tool_result"):
            yield f"input[{at}]: {kind} is another format's item"
    if waiting:
        yield f"the calls {waiting} have no outputs"
    yield from _repeats(ids)


def _responses_message(item):
    if item["role"] not in ("system", "developer", "user", "assistant"):
        yield f"unexpected role {item['role']!r}"
    is_reply = item["role"] == "assistant"
    if not item["content"] and not is_reply:
        yield "empty content"
    allowed = (
        ("output_text", "refusal") if is_reply else ("input_text", "input_image", "input_file")
    )
    for part in item["content"] if isinstance(item["content"], list) else []:
        if part["type"] not in allowed:
            yield f"a {item['role']} message cannot hold {part['type']}"
