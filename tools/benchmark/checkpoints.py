"""Reads Hugging Face folders, and writes ones that have real shapes and random weights."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .process import BenchmarkError

Config = dict[str, Any]

_GEMMA: Config = {
    "model_type": "gemma3_text",
    "vocab_size": 262144,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
    "head_dim": 256,
    "query_pre_attn_scalar": 256,
    "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e6,
    "rope_local_base_freq": 1e4,
    "sliding_window": 512,
    "sliding_window_pattern": 6,
}
SHAPES: dict[str, Config] = {
    "gemma-270m": _GEMMA | {"num_hidden_layers": 18, "hidden_size": 640, "intermediate_size": 2048},
    "gemma-1b": _GEMMA | {"num_hidden_layers": 26, "hidden_size": 1152, "intermediate_size": 6912},
    "gemma4-e2b": {
        "model_type": "gemma4_text",
        "vocab_size": 262144,
        "num_hidden_layers": 35,
        "layer_types": (["sliding_attention"] * 4 + ["full_attention"]) * 7,
        "num_kv_shared_layers": 20,
        "hidden_size": 1536,
        "hidden_size_per_layer_input": 256,
        "vocab_size_per_layer_input": 262144,
        "intermediate_size": 6144,
        "use_double_wide_mlp": True,
        "num_attention_heads": 8,
        "num_key_value_heads": 1,
        "head_dim": 256,
        "global_head_dim": 512,
        "sliding_window": 512,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-6,
        "final_logit_softcapping": 30.0,
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
            "full_attention": {
                "rope_type": "proportional",
                "rope_theta": 1e6,
                "partial_rotary_factor": 0.25,
            },
        },
    },
    "llama-1b": {
        "model_type": "llama",
        "vocab_size": 128256,
        "num_hidden_layers": 16,
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "rope_theta": 5e5,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    },
}

# numpy has no bf16, so its bits are held as integers.
_ELEMENTS = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}
# How many weights are drawn at a time.
_PIECE = 1 << 22


def read_json(path: Path) -> Config:
    """An absent file is an empty object."""
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def stop_tokens(folder: Path) -> list[int]:
    files = (read_json(folder / name) for name in ("config.json", "generation_config.json"))
    return [int(token) for file in files for token in np.ravel(file.get("eos_token_id", []))]


def as_f32(values: NDArray[Any]) -> NDArray[np.float32]:
    if values.dtype == np.uint16:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32)


def as_bf16(values: NDArray[Any]) -> NDArray[np.uint16]:
    if values.dtype == np.uint16:
        return values
    bits = as_f32(values).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def map_tensors(folder: Path) -> dict[str, NDArray[Any]]:
    tensors: dict[str, NDArray[Any]] = {}
    for path in sorted(folder.glob("model*.safetensors")):
        file = np.memmap(path, mode="r")
        start = 8 + int.from_bytes(file[:8].tobytes(), "little")
        header = json.loads(file[8:start].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] not in _ELEMENTS:
                raise BenchmarkError(f"{path}: {name} is {entry['dtype']}, not F32, F16 or BF16")
            first, last = entry["data_offsets"]
            data = file[start + first : start + last].view(_ELEMENTS[entry["dtype"]])
            tensors[name] = data.reshape(entry["shape"])
    if not tensors:
        raise BenchmarkError(f"{folder} has no model.safetensors. Give a Hugging Face folder.")
    return tensors


@dataclass
class Layer:
    """The sizes of a layer. One that `shares` has no keys and values of its own."""

    head: int
    kv_heads: int
    mlp: int
    shares: bool


def layers_of(config: Config) -> list[Layer]:
    layers, count = [], config["num_hidden_layers"]
    for index in range(count):
        sizes = config | config.get("per_layer_config", {}).get(str(index), {})
        if "global_head_dim" in config and config["layer_types"][index] == "full_attention":
            sizes["head_dim"] = config["global_head_dim"]
        shares = index >= count - config.get("num_kv_shared_layers", 0)
        mlp = config["intermediate_size"] * (2 if shares and config["use_double_wide_mlp"] else 1)
        layers.append(Layer(sizes["head_dim"], sizes["num_key_value_heads"], mlp, shares))
    return layers


def _layer_shapes(config: Config, layer: Layer) -> dict[str, tuple[int, ...]]:
    hidden, head = config["hidden_size"], layer.head
    queries, keys = head * config["num_attention_heads"], head * layer.kv_heads
    shapes: dict[str, tuple[int, ...]] = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (layer.mlp, hidden),
        "mlp.up_proj": (layer.mlp, hidden),
        "mlp.down_proj": (hidden, layer.mlp),
    }
    if config["model_type"] != "llama":
        shapes |= {f"self_attn.{which}_norm": (head,) for which in "qk"}
        shapes |= {f"{which}_feedforward_layernorm": (hidden,) for which in ("pre", "post")}
    if width := config.get("hidden_size_per_layer_input"):
        shapes["per_layer_input_gate"] = (width, hidden)
        shapes["per_layer_projection"] = (hidden, width)
        shapes["post_per_layer_input_norm"] = (hidden,)
    for name in ("k_proj", "v_proj", "k_norm") if layer.shares else ():
        del shapes[f"self_attn.{name}"]
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()}
    return shapes | ({"layer_scalar": (1,)} if config["model_type"] == "gemma4_text" else {})


def tensor_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    hidden, tokens = config["hidden_size"], config["vocab_size"]
    shapes = {"embed_tokens.weight": (tokens, hidden), "norm.weight": (hidden,)}
    if width := config.get("hidden_size_per_layer_input"):
        shapes["embed_tokens_per_layer.weight"] = (tokens, width * config["num_hidden_layers"])
        shapes["per_layer_model_projection.weight"] = (width * config["num_hidden_layers"], hidden)
        shapes["per_layer_projection_norm.weight"] = (width,)
    for index, layer in enumerate(layers_of(config)):
        shapes |= {
            f"layers.{index}.{n}": shape for n, shape in _layer_shapes(config, layer).items()
        }
    return {f"model.{name}": shape for name, shape in shapes.items()}


def _gain(config: Config, name: str, size: int) -> float:
    """The value that leaves a vector's input as it is. Gemma 4's query norm holds the scale."""
    if config["model_type"] == "gemma4_text" and "q_norm" in name:
        return 1 / math.sqrt(size)
    return 0 if config["model_type"] == "gemma3_text" else 1


def _write_weights(config: Config, path: Path) -> None:
    shapes, header, end = tensor_shapes(config), {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    random = np.random.default_rng(0)
    # Drawing from a table is several times faster than drawing from the distribution.
    table = as_bf16(random.normal(0, 0.02, 1 << 16))
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            if len(shape) == 1:
                file.write(as_bf16(np.full(shape, _gain(config, name, shape[0]))).data)
                continue
            for left in range(math.prod(shape), 0, -_PIECE):
                picks = random.integers(0, len(table), min(left, _PIECE), np.uint16)
                file.write(table[picks].data)


def _byte_tokenizer(size: int) -> Config:
    """Spells all text in bytes. The rest of the vocabulary is only ever output."""
    special = ["<pad>", "<eos>", "<bos>", "<unk>"]
    tokens = [*special, *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += [f"t{index}" for index in range(len(tokens), size)]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "added_tokens": [
            {"id": index, "content": text, "special": True} | flags
            for index, text in enumerate(special)
        ],
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "byte_fallback": True,
            "vocab": {text: index for index, text in enumerate(tokens)},
            "merges": [],
        },
    }


def write_random(config: Config, folder: Path) -> None:
    folder.mkdir()
    common = {"tie_word_embeddings": True, "bos_token_id": 2, "eos_token_id": 1}
    (folder / "config.json").write_text(json.dumps(config | common, indent=2))
    (folder / "tokenizer.json").write_text(json.dumps(_byte_tokenizer(config["vocab_size"])))
    _write_weights(config, folder / "model.safetensors")
