"""The body of a request to Gemini."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from turnfold.core.values.exchange import Request
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message

from ..portable import USER_BRIDGE, encoded, encoded_items
from ..protocol import Options
from ..quirks import Target
from ..settings import forced_tool, nested_settings
from ..shapes import Json, camel_case, other_fields, word
from ..sides import Side, bridged, in_turns
from .write import ROLES, pieces_of, tool_definition, with_tool_names

# Settings that may be given at the top level, with their names in `generationConfig`.
_GENERATION = {
    "maxTokens": "maxOutputTokens",
    "stop": "stopSequences",
    **{name: name for name in ("maxOutputTokens", "stopSequences", "temperature", "topP", "topK")},
    **{name: name for name in ("seed", "presencePenalty", "frequencyPenalty", "thinkingConfig")},
}
_BRIDGE = encoded({"text": USER_BRIDGE})
_TAKES_MEDIA_IN_RESULTS = re.compile(r"gemini-([3-9]|\d\d)")


def fields(options: Options, target: Target) -> Json:
    body = nested_settings(options.model, "generationConfig", _GENERATION)
    if options.output_schema:
        schema = parse(options.output_schema)
        body["generationConfig"] = other_fields(body["generationConfig"] or {}, ("responseSchema",))
        body["generationConfig"] |= {
            "responseMimeType": "application/json",
            "responseJsonSchema": schema,
        }
    functions = [{"functionDeclarations": [*map(tool_definition, options.tools)]}]
    tools = [*(functions if options.tools else ()), *(body.pop("tools", None) or ())]
    config = camel_case(body.pop("toolConfig", None))
    calling = camel_case(config.pop("functionCallingConfig", None))
    calling = calling or _calling(body.get("toolChoice"))
    if options.has_called and word(calling, "mode").upper() == "ANY":
        calling = other_fields(calling, ("allowedFunctionNames",)) | {"mode": "AUTO"}
    # It is refused in a request without functions, such as a summary's.
    if calling and any("functionDeclarations" in camel_case(tool) for tool in tools):
        config["functionCallingConfig"] = calling
    return body | {"toolChoice": None, "tools": tools or None, "toolConfig": config or None}


def _calling(choice: Any) -> Json:
    """The `tool_choice` of the other formats, in Gemini's terms."""
    if name := forced_tool(choice):
        return {"mode": "ANY", "allowedFunctionNames": [name]}
    mode = (word(choice) or word(choice, "type")).upper()
    return {"mode": "ANY" if mode == "REQUIRED" else mode} if mode else {}


def history(
    request: Request, system: str, messages: Sequence[Message], target: Target
) -> list[bytes]:
    """Gemini caches any prefix that it has seen, so there is no breakpoint to set."""
    nests_media = bool(_TAKES_MEDIA_IN_RESULTS.search(request.model.name))
    key = f"google {target.origin} {nests_media}"

    def encode(tool: str, message: Message) -> list[tuple[Side, bytes]]:
        pieces = pieces_of(message, tool, target, nests_media=nests_media)
        return [(side, encoded_items(parts)) for side, parts in pieces]

    pieces = (
        piece
        for message, tool in with_tool_names(messages)
        for piece in message.derive((key, tool), partial(encode, tool))
    )
    contents = [
        b'{"role":"%b","parts":[%b]}' % (ROLES[side].encode(), b",".join(parts))
        for side, parts in bridged(in_turns(pieces), _BRIDGE)
    ]
    head = b'"systemInstruction":{"parts":[{"text":%b}]},' % encoded(system) if system else b""
    return [head, b'"contents":[', b",".join(contents), b"]"]
