"""`verify`: its figures against NumPy's, and the layer that it blames."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import DATA, edit_json, evaluate, write_ids

LLAMA = DATA / "llama/model"
TEXT = "The plan is read once.\nWhy is the sky blue, and 12 times 12 not 145?\n" * 6 + "End"


def log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def change_weights(model: Path, tensor: str, change) -> None:
    """Replaces the bits of a bf16 tensor with `change` of them."""
    path = model / "model.safetensors"
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    begin, end = json.loads(data[8:start])[tensor]["data_offsets"]
    bits = np.frombuffer(data, np.uint16, (end - begin) // 2, start + begin)
    bits[:] = change(bits.copy())
    path.write_bytes(data)


@pytest.mark.parametrize("second_half", [False, True])
def test_the_figures_are_those_of_the_logits(rlxc, tmp_path, second_half):
    model = shutil.copytree(DATA / "gemma3/model", tmp_path / "model")  # It wants a BOS.
    plan = tmp_path / "bf16.rlx"
    rlxc("compile", model, "-o", plan)
    # A reference that is a little off gives figures well above rounding.
    change_weights(model, "model.layers.0.mlp.down_proj.weight", lambda bits: bits & 0xFFFC)
    rlxc("compile", model, "-o", tmp_path / "f32.rlx", "--precision", "f32")
    (tmp_path / "clean.txt").write_text(TEXT)
    (tmp_path / "saved.txt").write_bytes(f"\ufeff{TEXT}\n".replace("\n", "\r\n").encode())
    ids = json.loads(rlxc("tokenize", plan, "--file", tmp_path / "clean.txt"))[:150]
    assert len(ids) == 150

    first, kl, same, surprise = 55 if second_half else 0, [], [], []
    for window in [ids[:110]] if second_half else [ids[:110], ids[:1] + ids[111:]]:
        source = write_ids(tmp_path / "ids.safetensors", window)
        p, q = (
            log_softmax(evaluate(rlxc, each, source, tmp_path)["logits"])[first:-1]
            for each in (tmp_path / "f32.rlx", plan)
        )
        kl += list((np.exp(p) * (p - q)).sum(1))
        same += list(p.argmax(1) == q.argmax(1))
        surprise += [(-p[row, t], -q[row, t]) for row, t in enumerate(window[first + 1 :])]

    flags = ["--text", tmp_path / "saved.txt", "--tokens", 150, "--window", 110, "--json"]
    report = json.loads(rlxc("verify", plan, model, *flags, *["--second-half"] * second_half))
    assert report["scored_tokens"] == len(kl)
    assert report["kl_mean"] == pytest.approx(np.mean(kl), rel=0.01)
    assert report["kl_max"] == pytest.approx(np.max(kl), rel=0.01)
    assert report["kl_p99"] == pytest.approx(np.percentile(kl, 99, method="higher"), rel=0.01)
    assert report["top1_agreement"] == pytest.approx(np.mean(same))
    perplexities = report["reference_perplexity"], report["perplexity"]
    assert perplexities == pytest.approx(np.exp(np.mean(surprise, axis=0)), rel=1e-5)
    assert report["first_divergence"] is None


def test_an_f32_plan_loses_nothing_and_no_file_is_left(rlxc, env, model, tmp_path):
    (model / "tokenizer.json").unlink()
    rlxc("compile", model, "-o", tmp_path / "f32.rlx", "--precision", "f32")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env["TMPDIR"] = str(scratch)
    report = json.loads(rlxc("verify", tmp_path / "f32.rlx", model, "--tokens", 40, "--json"))
    assert (report["scored_tokens"], report["kl_max"], report["top1_agreement"]) == (39, 0, 1)
    assert [stage["relative_error"] for stage in report["stages"]] == [0] * 4
    assert "tokenizer" in rlxc.error("verify", tmp_path / "f32.rlx", model, "--text", __file__)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("family", "tensor", "stage"),
    [
        ("llama", "model.layers.1.mlp.down_proj.weight", "layer 1"),
        ("llama", "lm_head.weight", "logits"),
        ("gemma3", "model.layers.2.self_attn.o_proj.weight", "layer 2"),
        ("gemma3", "model.layers.3.mlp.up_proj.weight", "layer 3"),
    ],
)
def test_the_first_damaged_layer_is_named(rlxc, tmp_path, family, tensor, stage):
    original = DATA / family / "model"
    model = shutil.copytree(original, tmp_path / "damaged")
    change_weights(model, tensor, np.flip)
    rlxc("compile", model, "-o", tmp_path / "damaged.rlx")
    done = rlxc.call("verify", tmp_path / "damaged.rlx", original, "--tokens", 60)
    assert done.returncode == 1
    assert f" at {stage}." in done.stderr.decode()
    [marked] = [line for line in done.stdout.decode().splitlines() if "<- diverges" in line]
    assert marked.strip().startswith(stage)


def test_numbers_that_are_not_finite_are_traced_to_their_layer(rlxc, plan, tmp_path):
    # The plan ends with the head and its norm, and before them is the last layer's down_proj.
    data = bytearray(plan.read_bytes())
    offset = len(data) - 2 * 512 * 64 - 4096
    data[offset : offset + 2] = b"\xff\xff"
    (tmp_path / "nan.rlx").write_bytes(data)
    done = rlxc.call("verify", tmp_path / "nan.rlx", LLAMA, "--tokens", 20, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["first_divergence"]) == (1, "layer 2")
    assert (report["kl_mean"], report["perplexity"], report["top1_agreement"]) == (None, None, 0)


def test_bad_requests_are_refused(rlxc, rlx, plan, model, tmp_path):
    edit_json(model / "config.json", num_hidden_layers=2)
    message = rlxc.error("verify", plan, model)
    assert "3 layers" in message and "2 layers" in message
    assert "--window" in rlxc.error("verify", plan, LLAMA, "--window", 257)
    assert "too short" in rlxc.error("verify", plan, LLAMA, "--text", "-")
    assert "UTF-8" in rlxc.error("verify", plan, LLAMA, "--text", "-", stdin=b"caf\xe9 au lait")
    assert "absent.txt" in rlxc.error("verify", plan, LLAMA, "--text", tmp_path / "absent.txt")
    assert "rlxc verify" in rlx.error("verify", plan, LLAMA, status=2)
