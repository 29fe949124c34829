"""SmolLM2's published weights, from the user's Hugging Face cache or the hub.

data/smollm2-greedy.json holds what transformers 5.17 gives at f32: each prompt through the chat
template, and then 64 greedy tokens that do not stop at the end of the turn.
"""

import json
import os

import pytest
from harness import DATA, Program, evaluate, write_ids

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def online(build_dir) -> Program:
    program = Program(build_dir / "bin/rlxc", dict(os.environ))
    fetched = program.call("compile", MODEL, "--emit", "hir")
    problem = fetched.stderr.decode().partition("error: ")[2]
    if any(word in problem for word in ("http", "HTTP", "HF_", "download")):
        pytest.skip(f"{MODEL} could not be downloaded: {problem}")
    return program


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
