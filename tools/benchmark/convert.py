"""Writes a Gemma 3 or Llama folder as a GGUF file with the same weights and tokenizer."""

import json
import re
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from .checkpoints import Config, as_bf16, as_f32, map_tensors, read_json, stop_tokens
from .process import BenchmarkError

_ARCHITECTURES = {"gemma3_text": gguf.MODEL_ARCH.GEMMA3, "llama": gguf.MODEL_ARCH.LLAMA}
# What transformers takes where a config is silent.
_DEFAULTS = {
    "gemma3_text": {"rms_norm_eps": 1e-6, "rope_theta": 1e6, "rope_local_base_freq": 1e4},
    "llama": {"rms_norm_eps": 1e-6, "rope_theta": 1e4},
}


def _head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _rope(config: Config) -> Config:
    """That of the layers which see all positions, from a config of either age."""
    rope: Config = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config["rope_theta"], **rope.get("full_attention", rope)}


def _llama3_divisors(rope: Config, head: int) -> NDArray[np.float32]:
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, head, 2) / head)
    turns = rope["original_max_position_embeddings"] / wavelengths
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)


def _add_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    head, rope = _head_size(config), _rope(config)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head)
    writer.add_rope_freq_base(rope["rope_theta"])
    match rope.get("rope_type", rope.get("type", "default")):
        case "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(rope["factor"])
        case "llama3":
            writer.add_tensor("rope_freqs.weight", _llama3_divisors(rope, head))
        case kind if kind != "default":
            raise BenchmarkError(f"RoPE of the type {kind} cannot be converted")


def _add_gemma_attention(writer: gguf.GGUFWriter, config: Config) -> None:
    local = config.get("rope_parameters", {}).get("sliding_attention", {})
    writer.add_rope_freq_base_swa(local.get("rope_theta") or config["rope_local_base_freq"])
    writer.add_attention_scale(config["query_pre_attn_scalar"] ** -0.5)
    writer.add_sliding_window(config["sliding_window"])
    slides = [kind == "sliding_attention" for kind in config.get("layer_types", [])]
    writer.add_sliding_window_pattern(slides or config.get("sliding_window_pattern", 6))


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Config) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    model = tokenizer["model"]
    merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in model["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    tokens, kinds = [], []
    for index in range(config["vocab_size"]):
        text, kind = entries.get(index, (f"[PAD{index}]", gguf.TokenType.UNUSED))
        is_byte = model.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", text)
        tokens.append(text)
        kinds.append(gguf.TokenType.BYTE if is_byte else kind)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)

    if model.get("byte_fallback"):
        # This kind has no list of merges: the pair whose result scores highest is joined first.
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(text, len(merges))) for text in tokens])
        writer.add_add_space_prefix('"Prepend"' in json.dumps(tokenizer.get("normalizer")))
        writer.add_unk_token_id(model["vocab"][model["unk_token"]])
    else:
        splits_digits = '"Digits"' in json.dumps(tokenizer["pre_tokenizer"])
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm" if splits_digits else "llama-bpe")
        writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(stop_tokens(folder)[0])
    writer.add_add_bos_token('"SpecialToken"' in json.dumps(tokenizer.get("post_processor")))


def _add_tensors(writer: gguf.GGUFWriter, folder: Path, config: Config, f32: bool) -> None:
    is_llama = config["model_type"] == "llama"
    architecture = _ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, values in map_tensors(folder).items():
        renamed = names.get_name(name, [".weight", ".bias"])
        if renamed is None:
            raise BenchmarkError(f"{folder}: GGUF has no name for the tensor {name}")
        if is_llama and re.search("[qk]_proj", name):
            # GGUF rotates neighbours, where the folder rotates the two halves of a head.
            rows = np.arange(len(values)).reshape(-1, 2, _head_size(config) // 2)
            values = values[rows.swapaxes(1, 2).ravel()]
        if not is_llama and name.endswith("norm.weight"):
            values = as_f32(values) + 1
        if f32 or values.ndim == 1:
            writer.add_tensor(renamed, as_f32(values))
        else:
            writer.add_tensor(renamed, as_bf16(values), raw_dtype=gguf.GGMLQuantizationType.BF16)


def write_gguf(folder: Path, path: Path, *, f32: bool = False) -> None:
    """The matrices are bf16, or f32."""
    config = read_json(folder / "config.json")
    if config.get("model_type") not in _ARCHITECTURES:
        raise BenchmarkError(f"{folder} must have the config.json of a Gemma 3 or Llama text model")
    config = _DEFAULTS[config["model_type"]] | config
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[_ARCHITECTURES[config["model_type"]]])
    writer.add_file_type(gguf.LlamaFileType.ALL_F32 if f32 else gguf.LlamaFileType.MOSTLY_BF16)
    _add_shape(writer, config)
    if config["model_type"] == "gemma3_text":
        _add_gemma_attention(writer, config)
    _add_tokenizer(writer, folder, config)
    _add_tensors(writer, folder, config, f32)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
