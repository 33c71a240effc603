"""Gemini for the fake provider: what it refuses, and how it writes a reply."""

import json
import re

from .wire_replies import as_bytes

CONTENT_TYPE = "text/event-stream"
FIELDS = {
    *("contents", "systemInstruction", "tools", "toolConfig", "generationConfig"),
    *("safetySettings", "cachedContent", "labels", "modelArmorConfig", "serviceTier"),
}
DATA = {
    *("text", "inlineData", "fileData", "functionCall", "functionResponse"),
    *("executableCode", "codeExecutionResult", "toolCall", "toolResponse"),
}
ABOUT_DATA = {"thought", "thoughtSignature", "videoMetadata", "mediaResolution", "partMetadata"}
STOPS = {"truncated": "MAX_TOKENS", "refused": "SAFETY", None: "STOP"}


def route(path):
    """The model and whether to stream, if the path is one of this format's."""
    found = re.search(r"/models/([^/:]+):(generateContent|streamGenerateContent\?alt=sse)", path)
    return found and (found[1], found[2] != "generateContent")


def violations(body, provider, model):
    yield from (f'Unknown name "{name}"' for name in body.keys() - FIELDS)
    functions = [
        it for tool in body.get("tools", []) for it in tool.get("functionDeclarations", [])
    ]
    for function in functions:
        if not re.fullmatch(r"[A-Za-z_][\w.:-]{0,127}", function["name"], re.ASCII):
            yield f"Invalid function name {function['name']!r}"
        if function.get("parametersJsonSchema", {"type": "object"}).get("type") != "object":
            yield "the parameters must be an object"
    calling = body.get("toolConfig", {}).get("functionCallingConfig")
    if calling and not functions:
        yield "Function calling config is set without function_declarations."
    if calling and "allowedFunctionNames" in calling and calling["mode"] in ("AUTO", "NONE"):
        yield "Please set allowed_function_names only when function calling mode is ANY."
    contents = body["contents"]
    if not contents or contents[-1]["role"] != "user":
        yield "Please ensure that multiturn requests end with a user role or a function response."
    waiting, last_role = [], None
    for at, content in enumerate(contents):
        role, parts = content["role"], content["parts"]
        calls = [part for part in parts if "functionCall" in part]
        answers = [_named(part["functionResponse"]) for part in parts if "functionResponse" in part]
        if role not in ("user", "model") or not parts:
            yield f"contents[{at}]: a role of user or model, and some parts, are required"
        if answers != waiting or (answers and (role != "user" or len(answers) < len(parts))):
            yield f"contents[{at}]: the responses {answers} do not answer the calls {waiting}"
        if calls and (role, last_role) != ("model", "user"):
            yield f"contents[{at}]: a function call turn must follow a user turn or a response"
        if calls and "gemini-2" not in model and not calls[0].get("thoughtSignature"):
            yield f"contents[{at}]: Function call is missing a thought_signature"
        for part in parts:
            yield from (f"contents[{at}]: {why}" for why in _part(part, role, provider, model))
        waiting, last_role = [_named(part["functionCall"]) for part in calls], role


def _named(fields):
    return fields.get("id"), fields["name"]


def _part(part, role, provider, model):
    if len(part.keys() & DATA) != 1 or part.keys() - DATA - ABOUT_DATA:
        yield f"a part must have exactly one kind of data, not {sorted(part)}"
    if part.get("text") == "" and role == "user":
        yield "the text must not be empty"
    if not isinstance(part.get("functionCall", {}).get("args", {}), dict):
        yield "args must be an object"
    if answer := part.get("functionResponse"):
        if not isinstance(answer["response"], dict):
            yield "a response must be an object"
        if answer.get("parts") and "gemini-2" in model:
            yield "Multimodal function responses are not supported for this model."
    if "fileData" in part and provider == "vertex" and not part["fileData"].get("mimeType"):
        yield "fileData must have a mimeType"
    if part.get("inlineData", {}).get("mimeType") in ("image/gif", "application/zip"):
        yield "Unsupported MIME type"


def transcript(body):
    pairs = [("system", it["text"]) for it in body.get("systemInstruction", {}).get("parts", [])]
    for content in body["contents"]:
        for part in content["parts"]:
            if "functionCall" in part:
                pairs.append(("call", part["functionCall"]["name"]))
            elif "functionResponse" in part:
                pairs.append(("result", *part["functionResponse"]["response"].values()))
            elif part.get("text") and not part.get("thought"):
                pairs.append(({"model": "assistant"}.get(content["role"], "user"), part["text"]))
    return pairs


def forgeries(body):
    """Signatures here are not bound to what came before them."""
    return []


def whole(reply, request, *, serial, usage):
    parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    parts += [{"text": reply.text}] if reply.text else []
    stop = STOPS.get(reply.stop, reply.stop)
    first_call = len(parts)
    for call in reply.calls:
        try:
            text = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
            fields = {"name": call.name, "args": json.loads(text or "{}")}
            parts.append({"functionCall": fields | ({"id": call.id} if call.id else {})})
        except ValueError:  # Gemini parses the arguments itself
            stop = "MALFORMED_FUNCTION_CALL" if stop == "STOP" else stop
    if parts:
        parts[min(first_call, len(parts) - 1)]["thoughtSignature"] = f"c2ln{serial:04}"
    counts = {"promptTokenCount": usage[0], "candidatesTokenCount": usage[1]}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": stop}],
        "usageMetadata": counts | {"totalTokenCount": sum(usage)},
        "modelVersion": "fake",
        "responseId": f"reply_{serial}",
    }


def events(body):
    [candidate] = body["candidates"]
    pieces = []
    for part in candidate["content"]["parts"]:
        text, kind = part.get("text", ""), {"thought": True} if part.get("thought") else {}
        pieces += [kind | {"text": text[at : at + 8]} for at in range(0, len(text), 8)]
        if not text or "thoughtSignature" in part:
            pieces.append(part | {"text": ""} if text else part)
    chunks = [{"candidates": [{"content": {"role": "model", "parts": [it]}}]} for it in pieces]
    chunks.append(body | {"candidates": [{"finishReason": candidate["finishReason"]}]})
    return [b"data: %b\r\n\r\n" % as_bytes(chunk) for chunk in chunks]


def error(status, message):
    name = {400: "INVALID_ARGUMENT", 503: "UNAVAILABLE"}[status]
    return {"error": {"code": status, "message": message, "status": name}}


def error_event(message):
    return json.dumps(error(503, message), indent=2).encode() + b"\n"


def overflow(tokens, window):
    return (
        f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
    )
