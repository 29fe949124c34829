"""Writes a Gemma 3, Gemma 4 or Llama folder as a GGUF file with the same weights and tokenizer."""

import json
import re
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from .checkpoints import Config, as_bf16, as_f32, layers_of, map_tensors, read_json, stop_tokens
from .process import BenchmarkError

_ARCHITECTURES = {
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
    "gemma4_text": gguf.MODEL_ARCH.GEMMA4,
    "llama": gguf.MODEL_ARCH.LLAMA,
}
# What transformers takes where a config is silent.
_DEFAULTS = {
    "gemma3_text": {"rms_norm_eps": 1e-6, "rope_theta": 1e6, "rope_local_base_freq": 1e4},
    "gemma4_text": {"rms_norm_eps": 1e-6, "rope_theta": 1e6},
    "llama": {"rms_norm_eps": 1e-6, "rope_theta": 1e4},
}


def _head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _rope(config: Config) -> Config:
    """That of the layers which see all positions, from a config of either age."""
    rope: Config = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config["rope_theta"], **rope.get("full_attention", rope)}


def rope_divisors(rope: Config, head: int) -> NDArray[np.float32] | None:
    """The tensor rope_freqs.weight, for the kinds of RoPE that have one."""
    pairs = np.arange(0, head, 2)
    match rope.get("rope_type", rope.get("type", "default")):
        case "llama3":
            wavelengths = 2 * np.pi * rope["rope_theta"] ** (pairs / head)
            turns = rope["original_max_position_embeddings"] / wavelengths
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)
        case "proportional":
            turned = pairs + 2 <= head * rope["partial_rotary_factor"]
            return np.where(turned, 1, 1e30).astype(np.float32)
        case "default" | "linear":
            return None
        case kind:
            raise BenchmarkError(f"RoPE of the type {kind} cannot be converted")


def _head_keys(head: int, suffix: str = "") -> Config:
    names = ("attention.key_length", "attention.value_length", "rope.dimension_count")
    return {name + suffix: head for name in names}


def gemma4_keys(config: Config) -> Config:
    """What Gemma 4 has beyond Gemma 3's keys, or in their place. None stands for no key."""
    layers = layers_of(config)
    return {
        **_head_keys(layers[-1].head),
        **_head_keys(config["head_dim"], "_swa"),
        "feed_forward_length": [layer.mlp for layer in layers],
        "attention.head_count_kv": [layer.kv_heads for layer in layers],
        "attention.shared_kv_layers": config["num_kv_shared_layers"],
        "embedding_length_per_layer_input": config["hidden_size_per_layer_input"],
        "final_logit_softcapping": config["final_logit_softcapping"],
        "expert_count": config.get("num_experts"),
        "expert_used_count": config.get("top_k_experts"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
    }


def _shape_keys(config: Config) -> Config:
    rope = _rope(config)
    keys = _head_keys(_head_size(config)) | {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "rope.freq_base": float(rope["rope_theta"]),
    }
    if rope.get("rope_type", rope.get("type")) == "linear":
        keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": float(rope["factor"])}
    if config["model_type"] == "llama":
        return keys
    local = config.get("rope_parameters", {}).get("sliding_attention", {})
    slides = [kind == "sliding_attention" for kind in config.get("layer_types", [])]
    keys |= {
        "rope.freq_base_swa": float(local.get("rope_theta") or config["rope_local_base_freq"]),
        "attention.sliding_window": config["sliding_window"],
        "attention.sliding_window_pattern": slides or config.get("sliding_window_pattern", 6),
    }
    if config["model_type"] == "gemma4_text":
        return keys | gemma4_keys(config)
    return keys | {"attention.scale": config["query_pre_attn_scalar"] ** -0.5}


def tokenizer_keys(tokenizer: Config, size: int = 0) -> Config:
    """The keys under tokenizer.ggml that tokenizer.json gives, padded to any `size`."""
    model = tokenizer["model"]
    merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in model["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    tokens, kinds = [], []
    for index in range(size or max(entries) + 1):
        text, kind = entries.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED))
        is_byte = model.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", text)
        tokens.append(text)
        kinds.append(int(gguf.TokenType.BYTE if is_byte else kind))
    adds_bos = '"SpecialToken"' in json.dumps(tokenizer.get("post_processor"))
    keys: Config = {"tokens": tokens, "token_type": kinds, "add_bos_token": adds_bos}

    if not model.get("byte_fallback"):
        pre = "smollm" if '"Digits"' in json.dumps(tokenizer["pre_tokenizer"]) else "llama-bpe"
        return keys | {"model": "gpt2", "pre": pre, "merges": [" ".join(pair) for pair in merges]}
    # This kind has no list of merges: the pair whose result scores highest is joined first.
    ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
    return keys | {
        "model": "llama",
        "scores": [-float(ranks.get(text, len(merges))) for text in tokens],
        "add_space_prefix": '"Prepend"' in json.dumps(tokenizer.get("normalizer")),
        "unknown_token_id": model["vocab"][model["unk_token"]],
    }


def add_keys(writer: gguf.GGUFWriter, keys: Config, prefix: str = "") -> None:
    """Whole numbers are unsigned, and None stands for no key."""
    for key, value in keys.items():
        if type(value) is int:
            writer.add_uint32(prefix + key, value)
        elif value is not None:
            writer.add_key_value(prefix + key, value, gguf.GGUFValueType.get_type(value))


def gguf_name(names: gguf.TensorNameMap, name: str) -> str:
    """A name in GGUF always ends in the kind of tensor."""
    for own, scaled in (("scale", "ffn_gate_inp"), ("per_expert_scale", "ffn_down_exps")):
        if found := re.fullmatch(rf"model\.layers\.(\d+)\.router\.{own}", name):
            return f"blk.{found[1]}.{scaled}.scale"
    kinds = (".weight", ".bias")
    renamed = names.get_name(name if name.endswith(kinds) else f"{name}.weight", kinds)
    if renamed is None:
        raise BenchmarkError(f"GGUF has no name for the tensor {name}")
    return str(renamed)


def _add_tensors(writer: gguf.GGUFWriter, folder: Path, config: Config, f32: bool) -> None:
    is_llama = config["model_type"] == "llama"
    architecture = _ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, values in map_tensors(folder).items():
        renamed = gguf_name(names, name)
        if is_llama and re.search("[qk]_proj", name):
            # GGUF rotates neighbours, where the folder rotates the two halves of a head.
            rows = np.arange(len(values)).reshape(-1, 2, _head_size(config) // 2)
            values = values[rows.swapaxes(1, 2).ravel()]
        if config["model_type"] == "gemma3_text" and name.endswith("norm.weight"):
            values = as_f32(values) + 1
        if f32 or values.ndim == 1:
            writer.add_tensor(renamed, as_f32(values))
        else:
            writer.add_tensor(renamed, as_bf16(values), raw_dtype=gguf.GGMLQuantizationType.BF16)


def write_gguf(folder: Path, path: Path, *, f32: bool = False) -> None:
    """The matrices are bf16, or f32."""
    config = read_json(folder / "config.json")
    if config.get("model_type") not in _ARCHITECTURES:
        raise BenchmarkError(
            f"{folder} must have the config.json of a Gemma 3, Gemma 4 or Llama text model"
        )
    config = _DEFAULTS[config["model_type"]] | config
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[_ARCHITECTURES[config["model_type"]]])
    writer.add_file_type(gguf.LlamaFileType.ALL_F32 if f32 else gguf.LlamaFileType.MOSTLY_BF16)
    keys = _shape_keys(config)
    add_keys(writer, keys, f"{writer.arch}.")
    text_keys = tokenizer_keys(
        json.loads((folder / "tokenizer.json").read_bytes()), config["vocab_size"]
    )
    text_keys |= {"bos_token_id": config["bos_token_id"], "eos_token_id": stop_tokens(folder)[0]}
    add_keys(writer, text_keys, "tokenizer.ggml.")
    if (divisors := rope_divisors(_rope(config), keys["attention.key_length"])) is not None:
        writer.add_tensor("rope_freqs.weight", divisors)
    _add_tensors(writer, folder, config, f32)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
