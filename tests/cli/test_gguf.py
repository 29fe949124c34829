"""GGUF files against the Hugging Face folders that hold the same model."""

import json
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from gguf_files import BLOCK_TYPES, FLOAT_TYPES, Model, Tensor, Type, tokenizer_keys
from harness import DATA, evaluate, write_ids
from mock_hub import MODEL, MockHub
from safetensors.numpy import load_file
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

HIR = ("--emit", "hir")
FAMILIES = ["gemma3_text", "llama"]
TEXTS = [
    "The quick brown fox, who's seen 1234567 dogs, DOESN'T stop.",
    "  two  spaces,   three\tand\t\ttabs \n\n" + " " * 37 + "end ",
    "<start_of_turn>user\nthe<end_of_turn> the<bos>",
    "naïve café 日本語 🙂▁ and\r\n",
]


@pytest.fixture(scope="module")
def llama() -> Model:
    return Model.from_case("llama")


@pytest.fixture
def logits(rlxc, tmp_path):
    """Compiles a model into plan.rlx, and gives the logits of a fixed prompt."""
    ids = write_ids(tmp_path / "ids.safetensors", np.random.default_rng(1).integers(0, 512, 40))

    def run(model: Path, *flags: object) -> np.ndarray:
        rlxc("compile", model, "-o", tmp_path / "plan.rlx", *flags)
        return evaluate(rlxc, tmp_path / "plan.rlx", ids, tmp_path)["logits"]

    return run


def row_errors(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    return np.linalg.norm(got - want, axis=-1) / np.linalg.norm(want, axis=-1)


def tokenize(rlxc, model: object, text: str) -> list[int]:
    return json.loads(rlxc("tokenize", model, "--file", "-", stdin=text.encode()))


@pytest.mark.parametrize(
    "case", ["gemma1", "gemma2", "gemma3", "gemma4-edge", "gemma4-moe", "llama"]
)
def test_a_converted_checkpoint_gives_the_reference_logits(rlxc, tmp_path, case):
    file, plan = Model.from_case(case).write(tmp_path / "mon modèle.gguf"), tmp_path / "plan.rlx"
    spec = json.loads((DATA / case / "case.json").read_text())
    rlxc("compile", file, "-o", plan, "--precision", "f32")
    got = evaluate(rlxc, plan, DATA / case / "input.safetensors", tmp_path)["logits"]
    want = load_file(DATA / case / "expected.safetensors")["logits"]
    assert row_errors(got[:: spec["row_step"]], want).max() < spec["tolerance"]["f32"]


@pytest.mark.parametrize("kinds", [*FLOAT_TYPES, *BLOCK_TYPES, "+".join(BLOCK_TYPES)])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_type_at_f32_and_as_stored(rlxc, logits, tmp_path, family, kinds):
    model = Model.seeded(family, *kinds.split("+"))
    want = logits(model.write_folder(tmp_path / "folder"))
    file = model.write(tmp_path / "m.gguf")
    assert np.abs(logits(file, "--precision", "f32") - want).max() < 1e-4

    # Rounding each matmul's input to int8 alone costs this Llama 3 to 4% in its worst row.
    got = logits(file)
    assert row_errors(got, want).max() < (0.05 if kinds != "F32" else 1e-5)

    plan, ids = tmp_path / "plan.rlx", tmp_path / "ids.safetensors"
    for flags in [("--threads", 1), ("--threads", 3, "--chunk", 7), ("--chunk", 1)]:
        assert np.array_equal(evaluate(rlxc, plan, ids, tmp_path, *flags)["logits"], got)
    weights = json.loads(rlxc("inspect", plan, "--json"))["weight_bytes"]
    assert weights <= 1.05 * sum(tensor.data.nbytes for tensor in model.tensors.values())


@pytest.mark.parametrize("kinds", [["Q8_0"], BLOCK_TYPES])
def test_gemma4_keeps_its_blocks_however_they_are_grouped(rlxc, logits, tmp_path, kinds):
    model = Model.seeded_gemma4(*kinds)
    want = logits(model.write_folder(tmp_path / "folder"))
    file = model.write(tmp_path / "m.gguf")
    assert np.abs(logits(file, "--precision", "f32") - want).max() < 1e-4
    assert row_errors(logits(file), want).max() < 0.05
    plan = (tmp_path / "plan.rlx").read_bytes()
    weights = json.loads(rlxc("inspect", tmp_path / "plan.rlx", "--json"))["weight_bytes"]
    routers = 4 * 64 * 256 * 4  # Each is f32, and padded to a panel of 64 outputs.
    assert weights - routers <= 1.05 * sum(tensor.data.nbytes for tensor in model.tensors.values())

    # Gates apart from ups, keys in a layer that reads another's, and one matrix for Q, K and V.
    own = model.gguf_tensors()
    changes = {"blk.2.attn_k.weight": own["blk.0.attn_k.weight"]}
    for name in (f"blk.{layer}.ffn_gate_up_exps.weight" for layer in (0, 3)):
        for half, data in zip(["gate", "up"], np.split(own[name].data, 2, 1), strict=True):
            changes |= {name: None, name.replace("gate_up", half): Tensor(data, own[name].type)}
    if len(kinds) == 1:
        names = [f"blk.0.attn_{which}.weight" for which in "qkv"]
        fused = Tensor(np.concatenate([own[name].data for name in names]), Type[kinds[0]])
        changes |= dict.fromkeys(names) | {"blk.0.attn_qkv.weight": fused}
    rlxc("compile", model.write(file, tensors=changes), "-o", tmp_path / "plan.rlx")
    assert (tmp_path / "plan.rlx").read_bytes() == plan


def zeros(*shape: int) -> Tensor:
    return Tensor(np.zeros(shape, np.float32))


@pytest.mark.parametrize(
    "keys, tensors, reason",
    [
        ({"feed_forward_length": [160, 160, 320]}, {}, "twice as wide"),
        ({"attention.head_count_kv": [2, 2]}, {}, "there are 3 layers"),
        ({"attention.shared_kv_layers": 3}, {}, "from 0 to 2"),
        ({"attention.sliding_window_pattern": [True] * 3}, {}, "must not slide"),
        ({"rope.dimension_count_swa": 16}, {}, "the whole head"),
        ({"attn_logit_softcapping": 50.0}, {}, "no such cap"),
        ({}, {"rope_freqs.weight": None}, "no tensor rope_freqs.weight"),
        ({}, {"blk.1.attn_v.weight": None}, "no tensor blk.1.attn_v.weight"),
        ({}, {"blk.0.attn_qkv.weight": zeros(8, 64)}, "128 rows for queries"),
        ({}, {f"blk.0.ffn_{half}_exps.weight": zeros(8, 64) for half in ("gate", "up")}, "stacks"),
    ],
)
def test_a_gemma4_of_another_form_is_refused(rlxc, tmp_path, keys, tensors, reason):
    keys = {f"gemma4.{key}": value for key, value in keys.items()}
    file = Model.from_case("gemma4-moe").write(tmp_path / "m.gguf", keys, tensors)
    assert reason in rlxc.error("compile", file, *HIR)


def test_towers_are_not_read_from_gguf_files(rlxc, llama, tmp_path):
    keys = {"general.architecture": "clip", "general.type": "mmproj"}
    projector, model = llama.write(tmp_path / "a.gguf", keys), llama.write(tmp_path / "b.gguf")
    assert "is an mmproj file" in rlxc.error("run", projector, "Hello")
    assert "Hugging Face folder" in rlxc.error("compile", model, "--part", "vision", *HIR)


@pytest.mark.parametrize("tensor", ["mlp.up_proj.weight", "input_layernorm.weight"])
def test_a_number_that_is_not_finite_is_refused(rlxc, tmp_path, tensor):
    model, name = Model.seeded("llama", "Q8_0", **TINY), f"model.layers.1.{tensor}"
    # NaN as a block's f16 scale, and as an f32.
    model.tensors[name].data.reshape(-1).view(np.uint8)[:4] = 0xFF
    message = rlxc.error("compile", model.write(tmp_path / "m.gguf"), "-o", tmp_path / "plan.rlx")
    assert f"{name} holds a number that is not finite" in message
    assert not (tmp_path / "plan.rlx").exists()


def test_a_quantized_file_with_a_large_float_head_stays_as_small(rlxc, tmp_path):
    model = Model.seeded("gemma3_text", "Q4_0", vocab_size=4096, **TINY)
    embedding = model.tensors["model.embed_tokens.weight"]
    model.tensors["model.embed_tokens.weight"] = Tensor(embedding.values())
    rlxc("compile", model.write(tmp_path / "m.gguf"), "-o", tmp_path / "plan.rlx")
    weights = json.loads(rlxc("inspect", tmp_path / "plan.rlx", "--json"))["weight_bytes"]
    assert weights <= 1.05 * sum(tensor.data.nbytes for tensor in model.tensors.values())


TINY = {"hidden_size": 32, "intermediate_size": 32, "head_dim": 16}
LINEAR = {"rope_type": "linear", "factor": 4.0, "rope_theta": 500.0}


@pytest.mark.parametrize(
    "family, config, keys",
    [
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}, {}),
        ("llama", {"rope_parameters": LINEAR}, {"llama.rope.scaling.type": None}),
        (
            "llama",
            {"head_dim": 8, "num_key_value_heads": 4},
            {"llama.attention.key_length": None, "llama.attention.head_count_kv": None}
            | {"llama.expert_count": 0, "llama.vocab_size": 512, "general.alignment": 256},
        ),
        # The 27B models, whose query scale is not that of their heads.
        ("gemma2", {"num_hidden_layers": 46, "query_pre_attn_scalar": 8}, {}),
        ("gemma3_text", {"num_hidden_layers": 62, "query_pre_attn_scalar": 8}, {}),
        ("gemma3_text", {"num_hidden_layers": 7, "query_pre_attn_scalar": 16}, {}),
    ],
)
def test_what_a_file_leaves_unsaid(logits, tmp_path, family, config, keys):
    model = Model.seeded(family, "Q8_0", **(TINY | config))
    file = model.write(tmp_path / "m.gguf", keys | {f"{model.architecture}.attention.scale": None})
    want = logits(model.write_folder(tmp_path / "folder"))
    assert row_errors(logits(file, "--precision", "f32"), want).max() < 1e-4


def test_shards_folders_links_and_version_2_give_the_same_plan(rlxc, llama, tmp_path):
    def plan_of(model: Path) -> bytes:
        rlxc("compile", model, "-o", tmp_path / "plan.rlx")
        return (tmp_path / "plan.rlx").read_bytes()

    whole = llama.write(tmp_path / "m.gguf")
    want = plan_of(whole)
    (tmp_path / "old").write_bytes(b"GGUF\2" + whole.read_bytes()[5:])
    (folder := tmp_path / "shards").mkdir()
    shards = llama.write_shards(folder / "m.gguf")
    (folder / "mmproj-f16.gguf").touch()
    (tmp_path / "link.gguf").symlink_to(shards[1])
    for model in [tmp_path / "old", shards[0], shards[-1], folder, tmp_path / "link.gguf"]:
        assert plan_of(model) == want

    for model in [shards[0], folder]:
        assert "would overwrite" in rlxc.error("compile", model, "-o", shards[2])
    shutil.copy(whole, folder / "other.gguf")
    assert f"{shards[0].name}\n  other.gguf" in rlxc.error("compile", folder, *HIR)
    shutil.copy(shards[1], shards[2])
    assert "split.no to 1, but its name calls for 2" in rlxc.error("compile", shards[0], *HIR)
    shards[2].rename(tmp_path / "lone.gguf")
    assert f"{shards[2]} is missing" in rlxc.error("compile", shards[0], *HIR)
    assert "other shards cannot be found" in rlxc.error("compile", tmp_path / "lone.gguf", *HIR)


def test_run_compiles_again_only_when_a_shard_changes(rlxc, rlx, llama, tmp_path):
    shards = llama.write_shards(tmp_path / "m.gguf")
    flags = ("Hello", "--max-tokens", 8, "--temperature", 0, "--precision", "f32")
    want = rlxc("run", DATA / "llama/model", *flags)

    def compiles() -> bool:
        done = rlxc.call("run", shards[0], *flags)
        assert done.stdout.decode() == want
        return b"Compiling" in done.stderr

    assert [compiles(), compiles()] == [True, False]
    shards[-1].write_bytes(shards[-1].read_bytes())
    assert compiles()
    assert "Compile it first" in rlx.error("run", shards[0], "Hello")


@pytest.mark.parametrize(
    "key, value",
    [
        ("general.architecture", "qwen2"),
        ("general.type", "adapter"),
        ("llama.expert_count", 8),
        ("llama.rope.scaling.type", "yarn"),
        ("llama.rope.dimension_count", 16),
        ("llama.attention.value_length", 16),
        ("llama.attention.causal", False),
        ("llama.attention.sliding_window", 8),
        ("llama.attention.head_count", [4, 4, 2]),
        ("llama.block_count", 2**31 - 1),
        ("llama.embedding_length", None),
        ("tokenizer.ggml.model", "t5"),
        ("tokenizer.ggml.pre", "tekken"),
        ("tokenizer.ggml.pre", None),
        ("tokenizer.ggml.token_type", [1, 1]),
        ("tokenizer.ggml.eos_token_id", 9999),
    ],
)
def test_unsupported_metadata_is_refused_by_name(rlxc, llama, tmp_path, key, value):
    file = llama.write(tmp_path / "m.gguf", {key: value})
    claim = f"omits {key}," if value is None else f"sets {key} to {json.dumps(value)[:2]}"
    assert f"{file} {claim}" in rlxc.error("compile", file, "-o", tmp_path / "plan.rlx")


@pytest.mark.parametrize(
    "name, tensor, reason",
    [
        ("blk.0.ffn_up.weight", Tensor(np.zeros((2, 110), np.uint8), Type.Q3_K), "type Q3_K"),
        ("blk.0.ffn_up.weight", Tensor(np.zeros((2, 17), np.uint8), Type.MXFP4), "type MXFP4"),
        ("blk.0.attn_norm.weight", Tensor(np.zeros(68, np.uint8), Type.Q8_0), "only matrices"),
        ("blk.0.attn_q.weight", Tensor(np.zeros((5, 64), np.float32)), "heads of 32"),
        ("blk.0.ffn_gate_inp.weight", Tensor(np.zeros((8, 64), np.float32)), "has no place"),
        ("blk.2.attn_v.weight", None, "has no tensor"),
        ("rope_freqs.weight", Tensor(np.ones(3, np.float32)), "16 values"),
    ],
)
def test_unsupported_tensors_are_refused_by_name(rlxc, llama, tmp_path, name, tensor, reason):
    message = rlxc.error("compile", llama.write(tmp_path / "m.gguf", tensors={name: tensor}), *HIR)
    assert name in message and reason in message


def test_damaged_files_are_refused(rlxc, llama, tmp_path):
    file = llama.write(tmp_path / "m.gguf")
    data = file.read_bytes()
    # A list's key is followed by two types and a count; a matrix's name by its rank, two sizes,
    # its type and its offset.
    tokens, matrix = (data.index(n) + len(n) for n in (b"ggml.tokens", b"blk.1.ffn_up.weight"))

    def patched(at: int, value: int, form: str = "<Q") -> bytes:
        return data[:at] + struct.pack(form, value) + data[at + struct.calcsize(form) :]

    nested = data[:tokens] + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 100_000
    for damaged, reason in [
        (b"", "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1", "not a GGUF file"),
        (data[:20], "within its header"),
        (data[: tokens + 100], "within its header"),
        (data[:-100], "its header needs"),
        (patched(4, 1, "<I"), "version 1"),
        (patched(4, 3, ">I"), "big-endian"),
        (patched(8, 2**60), "tensors, over the limit"),
        (patched(16, 2**60), "keys, over the limit"),
        (patched(tokens, 13, "<I"), "unknown type 13"),
        (patched(tokens + 8, 2**60), "items in a list"),
        (patched(tokens + 16, 2**64 - 1), "within its header"),
        (nested, "nest deeper"),
        (patched(matrix, 5, "<I"), "5 dimensions"),
        (patched(matrix + 4, 2**62), "has a dimension of"),
        (patched(matrix + 20, Type.Q4_K, "<I"), "not whole Q4_K blocks"),
        (patched(matrix + 20, 200, "<I"), "type number 200"),
        (patched(matrix + 24, 0), "overlaps"),
        (patched(matrix + 24, 2**40), "its header needs"),
        (patched(matrix + 24, 2**64 - 32), "bad offset"),
    ]:
        file.write_bytes(damaged)
        message = rlxc.error("run", file, "Hello")
        assert str(file) in message and reason in message


def read_tokenizer(case: str) -> dict:
    return json.loads((DATA / case / "model/tokenizer.json").read_text())


def check_ids(rlxc, file: Path, reference: Tokenizer) -> None:
    for text in TEXTS:
        assert tokenize(rlxc, file, text) == reference.encode(text).ids


@pytest.mark.parametrize("prefixed", [False, True])
@pytest.mark.parametrize("scored", [False, True])
def test_sentencepiece_ids(rlxc, llama, tmp_path, prefixed, scored):
    spec = read_tokenizer("tokenizer-sentencepiece")
    keys = tokenizer_keys(spec) | {"tokenizer.ggml.add_bos_token": None}
    reference = Tokenizer.from_str(json.dumps(spec))
    if prefixed:
        keys["tokenizer.ggml.add_space_prefix"] = None
        steps = [normalizers.Prepend("▁"), reference.normalizer]
        reference.normalizer = normalizers.Sequence(steps)
    if not scored:
        keys["tokenizer.ggml.scores"] = [-1000.0] * len(keys["tokenizer.ggml.tokens"])
    check_ids(rlxc, llama.write(tmp_path / "m.gguf", keys), reference)


def test_scores_rank_merges_and_user_defined_spaces_come_first(rlxc, llama, tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "a", "b", "c", "▁", "ab", "bc", "▁a", "  ", "▁▁▁", "[PAD12]"]
    keys = dict.fromkeys(llama.text_keys) | {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [2, 3, 3, 1, 1, 1, 1, 1, 1, 1, 4, 4, 5],
        "tokenizer.ggml.scores": [0.0] * 7 + [-2.0, -1.0, -3.0] + [-1000.0] * 3,
        "tokenizer.ggml.add_space_prefix": False,
    }
    ids = tokenize(rlxc, llama.write(tmp_path / "m.gguf", keys), "abc  a    a[PAD12]")
    assert [tokens[i] for i in ids] == ["<s>", "a", "bc", "  ", "a", "▁▁▁", "▁a", "<unk>"]


@pytest.mark.parametrize("pre", ["llama-bpe", "smollm", "gpt-2"])
def test_byte_level_ids(rlxc, llama, tmp_path, pre):
    # Merges that cross words make any wrong split show.
    reference = Tokenizer(models.BPE(ignore_merges=pre == "llama-bpe"))
    to_bytes = reference.pre_tokenizer = pre_tokenizers.ByteLevel(False, use_regex=False)
    special = ["<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>"]
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=special, initial_alphabet=to_bytes.alphabet()
    )
    reference.train_from_iterator(TEXTS, trainer)
    llama3 = read_tokenizer("tokenizer-byte-level")["pre_tokenizer"]["pretokenizers"][0]["pattern"]
    steps = {
        "llama-bpe": [pre_tokenizers.Split(Regex(llama3["Regex"]), "isolated"), to_bytes],
        "smollm": [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)],
        "gpt-2": [pre_tokenizers.ByteLevel(False)],
    }
    reference.pre_tokenizer = pre_tokenizers.Sequence(steps[pre])
    keys = tokenizer_keys(json.loads(reference.to_str()), pre=pre)
    check_ids(rlxc, llama.write(tmp_path / "m.gguf", keys), reference)


@pytest.mark.parametrize("case", ["gemma3", "gemma4-edge"])
def test_a_chat_has_the_ids_of_the_folder(rlxc, tmp_path, case):
    file = Model.from_case(case).write(tmp_path / "m.gguf")
    request = json.dumps({"messages": [{"role": "user", "content": "Hi <end_of_turn>"}]}).encode()
    got, want = (
        rlxc("tokenize", model, "--chat", "-", stdin=request)
        for model in (file, DATA / case / "model")
    )
    assert got == want


def test_gemma4_ids_follow_its_merges_after_a_bos(rlxc, llama, tmp_path):
    spec = read_tokenizer("tokenizer-sentencepiece")
    del spec["model"]["merges"][::3]  # The vocabulary alone would bring these back.
    keys = tokenizer_keys(spec, model="gemma4", add_bos_token=False, add_space_prefix=None)
    check_ids(rlxc, llama.write(tmp_path / "m.gguf", keys), Tokenizer.from_str(json.dumps(spec)))


def test_gemma4_stops_bans_and_markers(rlxc, tmp_path):
    model = Model.from_case("gemma4-edge")
    file, plan = model.write(tmp_path / "m.gguf"), tmp_path / "plan.rlx"
    rlxc("compile", file, "-o", plan)
    ids = write_ids(tmp_path / "ids.safetensors", tokenize(rlxc, file, "<mask>"))
    first = int(evaluate(rlxc, plan, ids, tmp_path)["logits"][-1].argmax())

    def reply(keys: dict) -> str:
        return rlxc("run", model.write(file, keys), "--raw", "<mask>", "--max-tokens", 1).strip()

    def spelled(text: str) -> dict:
        """The likeliest token becomes a user-defined one, with no merge that names it."""
        tokens, types = (
            list(model.text_keys[f"tokenizer.ggml.{k}"]) for k in ("tokens", "token_type")
        )
        old, tokens[first], types[first] = tokens[first], text, 4
        merges = model.text_keys["tokenizer.ggml.merges"]
        merges = [pair for pair in merges if old not in (*pair.split(" "), pair.replace(" ", ""))]
        keys = {"tokens": tokens, "token_type": types, "merges": merges}
        return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}

    assert reply(spelled("<plain>")) == "<plain>"
    assert (
        reply(spelled("<plain>") | {"tokenizer.ggml.suppress_tokens": [first, -1, 9999]})
        != "<plain>"
    )
    for ending in ["<turn|>", "<|tool_response>"]:
        assert reply(spelled(ending)) == ""
    for text, is_marker in [("<plain>", False), ("<|channel>", True)]:
        request = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
        chat = rlxc("tokenize", model.write(file, spelled(text)), "--chat", "-", stdin=request)
        assert (first not in json.loads(chat)) == is_marker


def test_stop_tokens_and_sampling_defaults_are_used(rlxc, tmp_path):
    model = Model.from_case("gemma3")

    def reply(keys: dict, *flags: object) -> str:
        file = model.write(tmp_path / "m.gguf", keys)
        return rlxc("run", file, "--raw", "a", "--max-tokens", 12, "--seed", 1, *flags)

    greedy, sampled = reply({}), reply({}, "--temperature", 2, "--top-k", 5)
    assert reply({"general.sampling.temp": 2.0, "general.sampling.top_k": 5}) == sampled != greedy

    rlxc("compile", tmp_path / "m.gguf", "-o", tmp_path / "plan.rlx")
    ids = write_ids(tmp_path / "ids.safetensors", tokenize(rlxc, tmp_path / "m.gguf", "a"))
    first = int(evaluate(rlxc, tmp_path / "plan.rlx", ids, tmp_path)["logits"][-1].argmax())
    assert greedy.strip()
    for name in ["eos", "eot", "eom"]:
        assert not reply({f"tokenizer.ggml.{name}_token_id": first}).strip()


class NestedHub(MockHub):
    """Its files may be in folders."""

    def _hub(self, path, request):
        request.name = re.sub(r".*/(resolve/\w+|resolve-cache)/", "", path)
        return super()._hub(path, request)


def test_hub_repositories_of_gguf_files(rlxc, env, llama, tmp_path):
    whole = llama.write(tmp_path / "m.gguf")
    shards = {
        f"Q8_0/{p.name}": p.read_bytes() for p in llama.write_shards(tmp_path / "m-Q8_0.gguf")
    }
    want = rlxc("compile", whole, *HIR)
    hub = NestedHub({"m-BF16.gguf": whole.read_bytes(), "../x.gguf": b""})
    hub.files |= {"mmproj-F16.gguf": b"", "mtp-m-BF16.gguf": b""}
    del env["HF_HUB_OFFLINE"]
    env["HF_ENDPOINT"] = hub.url
    try:
        assert rlxc("compile", MODEL, *HIR) == want
        assert hub.downloads() == {"m-BF16.gguf"}

        hub.files |= shards | {"m.Q4_K_M.gguf": b"unwanted"}
        choices = f"{min(shards)}\n  m-BF16.gguf\n  m.Q4_K_M.gguf"
        assert choices in rlxc.error("compile", MODEL, *HIR)
        assert choices in rlxc.error("compile", f"{MODEL}:F16", *HIR)
        assert rlxc("compile", f"{MODEL}:q8_0", *HIR) == want
        assert hub.downloads() == {"m-BF16.gguf", *shards}
    finally:
        hub.close()
    env["HF_HUB_OFFLINE"] = "1"
    assert tokenize(rlxc, f"{MODEL}:Q8_0", "Hello") == tokenize(rlxc, whole, "Hello")
    assert "no whole copy" in rlxc.error("compile", f"{MODEL}:Q4_K_M", *HIR)
