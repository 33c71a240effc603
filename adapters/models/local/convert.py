"""SmolLM's published weights (safetensors, bfloat16) as a Q8_0 GGUF file for llama.cpp.

Weights are read a few rows at a time, so memory holds little more than one quantised tensor.
The input has passed its checksum, so this reads the known layouts and no others.
"""

import contextlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

_Q8_0 = gguf.GGMLQuantizationType.Q8_0

# By the source's `model_type`, which is also llama.cpp's name for the architecture: the name of
# the rule that splits text before it is tokenized.
_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "llama-bpe"}


class _Tensor(NamedTuple):
    name: str
    shape: list[int]
    shard: BinaryIO
    start: int


def convert(
    files: Mapping[str, Path], target: Path, template: str, on_bytes: Callable[[int], None]
) -> None:
    """Write `target` from the hub's `files`, by name. `on_bytes` follows the weights read."""
    config = json.loads(files["config.json"].read_bytes())
    # Both architectures name their tensors as Llama does.
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with contextlib.ExitStack() as stack:
        writer = gguf.GGUFWriter(target, config["model_type"])
        stack.callback(writer.close)
        _describe_network(writer, config, head_size)
        _describe_tokenizer(writer, config, json.loads(files["tokenizer.json"].read_bytes()))
        writer.add_chat_template(template)

        shards = [path for name, path in files.items() if name.endswith(".safetensors")]
        tensors = [
            tensor
            for path in shards
            for tensor in _read_index(stack.enter_context(path.open("rb")))
        ]
        for name, shape, _, _ in tensors:
            kind = _Q8_0 if len(shape) == 2 else gguf.GGMLQuantizationType.F32
            size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
            gguf_name = names[name.removesuffix(".weight")] + ".weight"
            writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), size, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        done = sum(path.stat().st_size for path in shards) - sum(map(_stored_size, tensors))
        for tensor in tensors:
            writer.write_tensor_data(_converted(tensor, head_size))
            done += _stored_size(tensor)
            on_bytes(done)


def _describe_network(writer: gguf.GGUFWriter, config: Mapping[str, Any], head_size: int) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head_size)


def _describe_tokenizer(
    writer: gguf.GGUFWriter, config: Mapping[str, Any], tokenizer: Mapping[str, Any]
) -> None:
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.__getitem__)
    merges = tokenizer["model"]["merges"]  # each is "a b" or, in newer files, ["a", "b"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([_token_type(added.get(token)) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _token_type(added: Mapping[str, Any] | None) -> gguf.TokenType:
    if added is None:
        return gguf.TokenType.NORMAL
    # A control token is left out of replies, where one such as <tool_call> must show.
    return gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED


def _read_index(shard: BinaryIO) -> list[_Tensor]:
    """The tensors of one safetensors file, in the order of the file."""
    index = json.loads(shard.read(int.from_bytes(shard.read(8), "little")))
    tensors = [
        _Tensor(name, entry["shape"], shard, shard.tell() + entry["data_offsets"][0])
        for name, entry in index.items()
        if name != "__metadata__"
    ]
    return sorted(tensors, key=lambda tensor: tensor.start)


def _stored_size(tensor: _Tensor) -> int:
    return 2 * math.prod(tensor.shape)


def _converted(tensor: _Tensor, head_size: int) -> NDArray[Any]:
    tensor.shard.seek(tensor.start)
    if len(tensor.shape) == 1:
        return _read_floats(tensor.shard, tensor.shape[0])
    rotary = tensor.name.endswith(("q_proj.weight", "k_proj.weight"))
    return _quantised(tensor.shard, tensor.shape, head_size, rotary=rotary)


def _quantised(
    weights: BinaryIO, shape: list[int], head_size: int, *, rotary: bool
) -> NDArray[np.uint8]:
    height, width = shape
    result = np.empty(gguf.quant_shape_to_byte_shape(shape, _Q8_0), np.uint8)
    # Rotary embeddings turn pairs of rows. The source pairs a head's first half with its second;
    # llama.cpp pairs neighbours.
    neighbours = np.arange(head_size).reshape(2, -1).T.ravel()
    for top in range(0, height, head_size):
        rows = _read_floats(weights, min(head_size, height - top) * width).reshape(-1, width)
        result[top : top + head_size] = gguf.quantize(rows[neighbours] if rotary else rows, _Q8_0)
    return result


def _read_floats(weights: BinaryIO, count: int) -> NDArray[np.float32]:
    """A bfloat16 is the upper half of a float32."""
    halves = np.frombuffer(weights.read(2 * count), "<u2")
    return (halves.astype(np.uint32) << 16).view(np.float32)
