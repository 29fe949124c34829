"""Gemma 4's text model as its configs and checkpoints are published."""

import json
import shutil

import numpy as np
import pytest
from harness import DATA, edit_json, evaluate
from safetensors.numpy import save_file


def copy_of(name, tmp_path):
    return shutil.copytree(DATA / name / "model", tmp_path / "model")


def graph(rlxc, model):
    return rlxc("compile", model, "--emit", "fused")


def drop_keys(model, *keys):
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({k: config[k] for k in config.keys() - keys}))


@pytest.mark.parametrize("name", ["gemma4-edge", "gemma4-moe"])
def test_published_spelling_gives_the_same_graph(rlxc, tmp_path, name):
    model = copy_of(name, tmp_path)
    before = graph(rlxc, model)
    drop_keys(model, "per_layer_config", "rope_parameters", "hidden_activation")
    # The global layers' count of heads applies only where keys are values too.
    edit_json(model / "config.json", global_head_dim=64, num_global_key_value_heads=1)
    assert graph(rlxc, model) == before


def test_weights_of_layers_that_share_are_ignored(rlxc, rlx, tmp_path):
    def logits(model):
        rlxc("compile", model, "-o", tmp_path / "plan.rlx")
        source = DATA / "gemma4-edge/input.safetensors"
        return evaluate(rlx, tmp_path / "plan.rlx", source, tmp_path)["logits"]

    model = copy_of("gemma4-edge", tmp_path)
    data = (model / "model.safetensors").read_bytes()
    names = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).keys() - {"__metadata__"}
    spare = {
        f"model.layers.4.self_attn.{name}_proj.weight": np.ones((64, 64), np.float32)
        for name in "kv"
    }
    assert not names & spare.keys()
    save_file(spare, model / "spare.safetensors")
    (model / "model.safetensors").rename(model / "main.safetensors")
    shards = dict.fromkeys(names, "main.safetensors") | dict.fromkeys(spare, "spare.safetensors")
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert np.array_equal(logits(model), logits(DATA / "gemma4-edge/model"))


def test_layers_that_share_run_only_on_the_rows_asked_for(rlxc):
    forward = graph(rlxc, DATA / "gemma4-edge/model").partition("func.func private")[0]
    on_all_rows = ["[%arg0]" in line for line in forward.splitlines() if "@attention" in line]
    # Of six layers two share, and the last with a cache of its own needs only to fill it.
    assert on_all_rows == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("gemma4-edge", {"use_bidirectional_attention": "all"}, "supported values are vision"),
        ("gemma4-edge", {"num_kv_shared_layers": 4}, "none of its kind to share with"),
        ("gemma4-edge", {"num_kv_shared_layers": 0}, "no tensor model.layers.4.self_attn.k_proj"),
        ("gemma4-edge", {"vocab_size_per_layer_input": 8}, "not be less than vocab_size"),
        ("gemma4-edge", {"per_layer_config": {"2": {"skip": True}}}, "only in their heads"),
        ("gemma4-moe", {"top_k_experts": 9}, "from 1 to 8"),
        ("llada2", {"n_group": 3}, "equal groups"),
        ("llada2", {"num_experts_per_tok": 9}, "from 1 to 8"),
        ("llada2", {"score_function": "softmax"}, "supported values are sigmoid"),
        ("llada2", {"partial_rotary_factor": 0.1}, "an even part of a head"),
    ],
)
def test_configs_that_cannot_work(rlxc, tmp_path, name, changes, message):
    model = copy_of(name, tmp_path)
    edit_json(model / "config.json", **changes)
    assert message in rlxc.error("compile", model, "-o", tmp_path / "plan.rlx")


@pytest.mark.parametrize(
    ("suffix", "bits", "works"),
    [
        ("input_max", 0x7F80, True),  # Infinity, in bf16.
        ("input_min", 0xFF7F, True),  # The lowest finite number.
        ("input_min", 0x7F80, False),
        ("output_max", 0x7FC0, False),  # NaN
        ("layer_scalar", 0x7F80, False),
    ],
)
def test_only_the_open_end_of_a_clip_may_be_infinite(rlxc, tmp_path, suffix, bits, works):
    model = copy_of("gemma4-edge-media", tmp_path)
    data = bytearray((model / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    name, entry = next(
        item for item in json.loads(data[8:start]).items() if item[0].endswith(suffix)
    )
    at = start + entry["data_offsets"][0]
    data[at : at + 2] = bits.to_bytes(2, "little")
    (model / "model.safetensors").write_bytes(data)
    done = rlxc.call("compile", model, "-o", tmp_path / "plan.rlx")
    assert done.returncode == (0 if works else 1)
    assert (name in done.stderr.decode()) != works


def test_leftover_tower_tensors_are_ignored(rlxc, rlx, tmp_path):
    model = copy_of("gemma4-edge-media", tmp_path)
    edit_json(model / "config.json", audio_config=None)
    rlxc("compile", model, "-o", tmp_path / "plan.rlx", "--precision", "q4")
    towers = json.loads(rlx("inspect", tmp_path / "plan.rlx", "--json"))["towers"]
    assert [(tower["part"], tower["precision"]) for tower in towers] == [("vision", "q8")]
