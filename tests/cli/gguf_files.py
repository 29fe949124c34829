"""Writes a model both as a Hugging Face folder and, with the `gguf` package, as a GGUF file."""

import itertools
import json
import math
from dataclasses import dataclass, field
from pathlib import Path

import gguf
import numpy as np
import safetensors
from gguf import GGMLQuantizationType as Type
from harness import DATA
from safetensors.numpy import save_file

from tools.benchmark import checkpoints, convert

FLOAT_TYPES = ["F32", "F16", "BF16"]
BLOCK_TYPES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL"]
# For the types that the package cannot quantize: where each f16 of a block is, and its relative
# size. A base of that size centres the weights.
SCALES = {"Q4_K": {0: 1, 2: 7.5}, "Q5_K": {0: 1, 2: 15.5}, "Q6_K": {208: 1}, "IQ4_NL": {0: 1}}


@dataclass
class Tensor:
    """Rows as GGUF stores them, but in the order of Hugging Face."""

    data: np.ndarray
    type: Type = Type.F32

    def values(self) -> np.ndarray:
        return gguf.dequantize(self.data, self.type)


def random_matrix(random: np.random.Generator, rows: int, columns: int, name: str) -> Tensor:
    kind, spread = Type[name], columns**-0.5
    if name not in SCALES:
        values = random.normal(0, spread, (rows, columns)).astype(np.float32)
        return Tensor(gguf.quantize(values, kind), kind)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows * columns // weights, size), np.uint8)
    variety = random.uniform(0.5, 1.5, (len(blocks), 1))

    def with_scale(scale: float) -> Tensor:
        for at, factor in SCALES[name].items():
            blocks[:, at : at + 2] = (variety * scale * factor).astype(np.float16).view(np.uint8)
        return Tensor(blocks.reshape(rows, -1), kind)

    return with_scale(spread / with_scale(1).values().std())


def tokenizer_keys(tokenizer: dict, **changes: object) -> dict:
    """What a converter keeps of tokenizer.json."""
    keys = convert.tokenizer_keys(tokenizer)
    keys |= {f"{name}_token_id": keys["tokens"].index(f"<{name}>") for name in ("bos", "eos")}
    if changes.get("model") == "gemma4":
        keys["merges"] = [" ".join(pair) for pair in tokenizer["model"]["merges"]]
        keys["scores"] = [-1000.0] * len(keys["tokens"])
    return {f"tokenizer.ggml.{key}": value for key, value in (keys | changes).items()}


@dataclass
class Model:
    config: dict
    tensors: dict[str, Tensor]
    text_keys: dict = field(default_factory=dict)

    @classmethod
    def from_case(cls, case: str) -> "Model":
        """One of the bf16 checkpoints in tests/data."""
        folder = DATA / case / "model"
        tensors = {}
        for name, entry in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
            data = np.frombuffer(entry["data"], np.uint8).reshape(*entry["shape"][:-1], -1)
            tensor = Tensor(data, Type[entry["dtype"]])
            tensors[name] = tensor if data.ndim > 1 else Tensor(tensor.values())
        kind = {"model": "gemma4"} if case.startswith("gemma4") else {}
        keys = tokenizer_keys(json.loads((folder / "tokenizer.json").read_text()), **kind)
        keys["tokenizer.chat_template"] = (folder / "chat_template.jinja").read_text()
        return cls(json.loads((folder / "config.json").read_text()), tensors, keys)

    @classmethod
    def seeded(cls, model_type: str, *types: str, **changes: object) -> "Model":
        """Matrices take the `types` in turn. The config says only what GGUF files usually do."""
        config = {
            "model_type": model_type,
            "vocab_size": 512,
            "hidden_size": 256,
            "intermediate_size": 768,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 64,
            "max_position_embeddings": 128,
            "rms_norm_eps": 1e-6,
            "tie_word_embeddings": model_type != "llama",
        }
        norms = ["input", "post_attention"]
        if model_type in ("gemma2", "gemma3_text"):
            config |= {"sliding_window": 16, "query_pre_attn_scalar": 64}
            norms += ["pre_feedforward", "post_feedforward"]
        config |= changes
        hidden, mlp, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
        queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
        random, tensors = np.random.default_rng(0), {}

        def vector(name: str, size: int, mean: float = model_type == "llama") -> None:
            tensors[name] = Tensor(random.normal(mean, 0.2, size).astype(np.float32))

        def matrix(name: str, rows: int, columns: int, bias: bool = False) -> None:
            kind = types[sum(t.data.ndim == 2 for t in tensors.values()) % len(types)]
            tensors[f"{name}.weight"] = random_matrix(random, rows, columns, kind)
            if bias:
                vector(f"{name}.bias", rows, 0)

        matrix("model.embed_tokens", config["vocab_size"], hidden)
        vector("model.norm.weight", hidden)
        if not config["tie_word_embeddings"]:
            matrix("lm_head", config["vocab_size"], hidden)
        for layer in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
            for name in norms:
                vector(f"{layer}.{name}_layernorm.weight", hidden)
            for name in "qk" if model_type == "gemma3_text" else "":
                vector(f"{layer}.self_attn.{name}_norm.weight", head)
            shapes = [(queries, hidden), (keys, hidden), (keys, hidden), (hidden, queries)]
            for name, shape in zip("qkvo", shapes, strict=True):
                matrix(f"{layer}.self_attn.{name}_proj", *shape, "attention_bias" in config)
            shapes = [(mlp, hidden), (mlp, hidden), (hidden, mlp)]
            for name, shape in zip(["gate", "up", "down"], shapes, strict=True):
                matrix(f"{layer}.mlp.{name}_proj", *shape, "mlp_bias" in config)
        return cls(config, tensors)

    @classmethod
    def seeded_gemma4(cls, *types: str) -> "Model":
        """Both kinds in one: per-layer inputs, shared keys, keys as values, and experts."""
        config = checkpoints.SHAPES["gemma4-e2b"] | {
            "vocab_size": 512,
            "vocab_size_per_layer_input": 512,
            "hidden_size": 256,
            "intermediate_size": 256,
            "num_hidden_layers": 4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "num_kv_shared_layers": 2,
            "num_attention_heads": 4,
            "head_dim": 64,
            "global_head_dim": 128,
            "sliding_window": 16,
            "attention_k_eq_v": True,
            "enable_moe_block": True,
            # With all of them chosen, rounding cannot change a route.
            "num_experts": 3,
            "top_k_experts": 3,
            "moe_intermediate_size": 256,
        }
        shapes = checkpoints.tensor_shapes(config)
        del shapes["model.layers.1.self_attn.v_proj.weight"]
        norms = ["post_feedforward_layernorm_1", "post_feedforward_layernorm_2"]
        experts = {f"{name}.weight": (256,) for name in [*norms, "pre_feedforward_layernorm_2"]}
        experts |= {"experts.gate_up_proj": (3, 512, 256), "experts.down_proj": (3, 256, 256)}
        experts |= {"router.proj.weight": (3, 256), "router.scale": (256,)}
        experts |= {"router.per_expert_scale": (3,)}
        shapes |= {f"model.layers.{i}.{n}": shape for i in range(4) for n, shape in experts.items()}

        random, kinds, tensors = np.random.default_rng(0), itertools.cycle(types), {}
        for name, shape in shapes.items():
            if len(shape) == 1:
                scale = shape[0] ** -0.5 if "q_norm" in name else 1
                tensors[name] = Tensor(random.normal(scale, 0.2 * scale, shape).astype(np.float32))
                continue
            kind = "F32" if "router" in name else next(kinds)
            matrix = random_matrix(random, math.prod(shape[:-1]), shape[-1], kind)
            tensors[name] = Tensor(matrix.data.reshape(*shape[:-1], -1), matrix.type)
        return cls(config, tensors)

    @property
    def architecture(self) -> str:
        return self.config["model_type"].removesuffix("_text")

    def write_folder(self, folder: Path) -> Path:
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(self.config))
        save_file({n: t.values() for n, t in self.tensors.items()}, folder / "model.safetensors")
        return folder

    def keys(self) -> dict:
        config, rope = self.config, self.config.get("rope_parameters", {})
        overall = rope.get("full_attention", rope)
        keys = {
            "block_count": config["num_hidden_layers"],
            "context_length": config["max_position_embeddings"],
            "embedding_length": config["hidden_size"],
            "feed_forward_length": config["intermediate_size"],
            "attention.head_count": config["num_attention_heads"],
            "attention.head_count_kv": config["num_key_value_heads"],
            "attention.key_length": config["head_dim"],
            "attention.value_length": config["head_dim"],
            "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
            "attention.sliding_window": config.get("sliding_window"),
            "attn_logit_softcapping": config.get("attn_logit_softcapping"),
            "final_logit_softcapping": config.get("final_logit_softcapping"),
            "rope.dimension_count": config["head_dim"],
            "rope.freq_base": overall.get("rope_theta"),
            "rope.freq_base_swa": rope.get("sliding_attention", {}).get("rope_theta"),
        }
        if overall.get("rope_type") == "linear":
            keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": overall["factor"]}
        if "layer_types" in config:
            slides = [kind == "sliding_attention" for kind in config["layer_types"]]
            keys["attention.sliding_window_pattern"] = slides
        if config.get("query_pre_attn_scalar", config["head_dim"]) != config["head_dim"]:
            keys["attention.scale"] = config["query_pre_attn_scalar"] ** -0.5
        if self.architecture == "gemma4":
            keys |= convert.gemma4_keys(config)
        return {f"{self.architecture}.{key}": value for key, value in keys.items()} | self.text_keys

    def gguf_tensors(self) -> dict[str, Tensor]:
        head, tensors = checkpoints.layers_of(self.config)[-1].head, {}
        names = gguf.get_tensor_name_map(
            gguf.MODEL_ARCH[self.architecture.upper()], self.config["num_hidden_layers"]
        )
        for name, tensor in self.tensors.items():
            data = tensor.data
            if self.architecture not in ("llama", "gemma4") and name.endswith("norm.weight"):
                data = data + 1
            if self.architecture == "llama" and ("q_proj" in name or "k_proj" in name):
                halves = np.arange(len(data)).reshape(-1, 2, head // 2)
                data = data[halves.transpose(0, 2, 1).ravel()]
            tensors[convert.gguf_name(names, name)] = Tensor(data, tensor.type)
        rope = self.config.get("rope_parameters", {})
        if (divisors := convert.rope_divisors(rope.get("full_attention", rope), head)) is not None:
            tensors["rope_freqs.weight"] = Tensor(divisors)
        return tensors

    def write(
        self, path: Path, keys: dict | None = None, tensors: dict | None = None, **options: object
    ) -> Path:
        """`keys` and `tensors` replace those of the model, and None removes one."""
        keys, tensors = self.keys() | (keys or {}), self.gguf_tensors() | (tensors or {})
        writer = gguf.GGUFWriter(
            path, keys.pop("general.architecture", self.architecture), **options
        )
        if alignment := keys.pop("general.alignment", None):
            writer.add_custom_alignment(alignment)
        convert.add_keys(writer, keys)
        for name, tensor in tensors.items():
            if tensor is not None:
                writer.add_tensor(name, tensor.data, raw_dtype=tensor.type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def write_shards(self, path: Path) -> list[Path]:
        """Three or more, of which the first holds only the metadata."""
        self.write(path, split_max_tensors=16, small_first_shard=True)
        return sorted(path.parent.glob(f"{path.stem}-*-of-*.gguf"))
