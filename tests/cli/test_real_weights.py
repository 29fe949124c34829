"""The published weights of SmolLM2 and ViT, from the user's Hugging Face cache or the hub.

data/smollm2-greedy.json holds what transformers 5.17 gives at f32: each prompt through the chat
template, and then 64 greedy tokens that do not stop at the end of the turn.
data/vit-base-scores.json holds its class scores for data/siglip-photo/a.png.
"""

import json
import os

import numpy as np
import pytest
from harness import DATA, Program, evaluate, write_ids
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VIT = "google/vit-base-patch16-224"


def with_download(build_dir, model: str) -> Program:
    program = Program(build_dir / "bin/rlxc", dict(os.environ))
    fetched = program.call("compile", model, "--emit", "hir")
    problem = fetched.stderr.decode().partition("error: ")[2]
    if any(word in problem for word in ("http", "HTTP", "HF_", "download")):
        pytest.skip(f"{model} could not be downloaded: {problem}")
    return program


@pytest.fixture(scope="module")
def online(build_dir) -> Program:
    return with_download(build_dir, MODEL)


def test_greedy_tokens_at_f32_are_those_of_transformers(online, rlx, tmp_path):
    plan = tmp_path / "plan.rlx"
    online("compile", MODEL, "-o", plan, "--precision", "f32")
    for case in json.loads((DATA / "smollm2-greedy.json").read_text()):
        request = json.dumps({"messages": [{"role": "user", "content": case["prompt"]}]})
        ids = json.loads(rlx("tokenize", plan, "--chat", "-", stdin=request.encode()))
        assert ids == case["prompt_ids"]
        source = write_ids(tmp_path / "in.safetensors", ids)
        tokens = evaluate(rlx, plan, source, tmp_path, "--generate", 64)["tokens"]
        assert tokens.tolist() == case["tokens"]
    plan.unlink()


@pytest.mark.parametrize(("precision", "limit"), [("bf16", 0.002), ("q8", 0.01), ("q4", 0.3)])
def test_each_precision_answers_and_stays_near_f32(online, rlx, tmp_path, precision, limit):
    plan = tmp_path / "plan.rlx"
    online("compile", MODEL, "-o", plan, "--precision", precision)
    assert "Paris" in rlx("run", plan, "What is the capital of France?", "--max-tokens", 40)
    assert json.loads(online("verify", plan, MODEL, "--json"))["kl_mean"] < limit
    plan.unlink()


@pytest.mark.parametrize(("precision", "least"), [("f32", 0.9999), ("bf16", 0.999), ("q8", 0.99)])
def test_vit_scores_a_file_as_transformers_does(build_dir, rlx, tmp_path, precision, least):
    plan, image = tmp_path / "plan.rlx", ("--image", DATA / "siglip-photo/a.png")
    with_download(build_dir, VIT)("compile", VIT, "-o", plan, "--precision", precision)
    want = json.loads((DATA / "vit-base-scores.json").read_text())
    assert rlx("run", plan, *image, "--top", 1).endswith(f"%  {want['label']}\n")
    rlx("run", plan, *image, "-o", tmp_path / "scores")
    [got] = load_file(tmp_path / "scores")["features"]
    assert got @ want["scores"] / np.linalg.norm(got) / np.linalg.norm(want["scores"]) >= least
    plan.unlink()
