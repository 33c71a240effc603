"""SmolLM2's published weights (safetensors, bfloat16) as a Q8_0 GGUF file for llama.cpp.

Weights are read a few rows at a time, so memory holds little more than one quantised tensor.
The input has passed its checksum, so this reads one known layout and no other.
"""

import contextlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import gguf
import numpy as np
from numpy.typing import NDArray

_Q8_0 = gguf.GGMLQuantizationType.Q8_0


def convert(
    files: Mapping[str, Path], target: Path, template: str, on_bytes: Callable[[int], None]
) -> None:
    """Write `target` from the hub's `files`, by name. `on_bytes` follows the weights read."""
    config = json.loads(files["config.json"].read_bytes())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with (
        files["model.safetensors"].open("rb") as weights,
        contextlib.closing(gguf.GGUFWriter(target, "llama")) as writer,
    ):
        _describe_network(writer, config, head_size)
        _describe_tokenizer(writer, config, json.loads(files["tokenizer.json"].read_bytes()))
        writer.add_chat_template(template)

        tensors = _read_index(weights)
        for name, _, shape in tensors:
            kind = _Q8_0 if len(shape) == 2 else gguf.GGMLQuantizationType.F32
            size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
            gguf_name = names[name.removesuffix(".weight")] + ".weight"
            writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), size, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        for name, start, shape in tensors:
            weights.seek(start)
            if len(shape) == 2:
                rotary = name.endswith(("q_proj.weight", "k_proj.weight"))
                writer.write_tensor_data(_quantised(weights, shape, head_size, rotary=rotary))
            else:
                writer.write_tensor_data(_read_floats(weights, shape[0]))
            on_bytes(weights.tell())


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
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    control = {added["content"] for added in tokenizer["added_tokens"] if added["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _read_index(weights: BinaryIO) -> list[tuple[str, int, list[int]]]:
    """Each tensor's name, position and shape, in the order of the file."""
    index = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
    tensors = [
        (name, weights.tell() + entry["data_offsets"][0], entry["shape"])
        for name, entry in index.items()
        if name != "__metadata__"
    ]
    return sorted(tensors, key=lambda tensor: tensor[1])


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
