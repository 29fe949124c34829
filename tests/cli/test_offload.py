"""Experts under a budget of memory."""

import json
import re

import pytest
from harness import DATA, evaluate, write_ids

CASE = DATA / "llada2"
FLAGS = json.loads((CASE / "case.json").read_text())["eval_flags"]


def minimum_budget(rlx, plan, folder) -> int:
    """What the error for a budget of one byte asks for."""
    files = ["-i", CASE / "input.safetensors", "-o", folder / "refused"]
    message = rlx.error("eval", plan, *files, "--expert-budget", 1)
    assert not (folder / "refused").exists()
    return int(re.search(r"the minimum is (\d+) bytes", message)[1])


@pytest.mark.parametrize("precision", ["f32", "bf16", "q8", "q4"])
def test_no_budget_changes_logits_or_tokens(rlxc, rlx, tmp_path, precision):
    plan = tmp_path / "moe.rlx"
    rlxc("compile", CASE / "model", "-o", plan, "--precision", precision)
    minimum = minimum_budget(rlx, plan, tmp_path)

    def results(*flags):
        arguments = [rlx, plan, CASE / "input.safetensors", tmp_path, *FLAGS, *flags]
        logits = evaluate(*arguments)["logits"].tobytes()
        return logits, evaluate(*arguments, "--generate", 20)["tokens"].tolist()

    expected = results()
    for budget, interval in [(minimum, 1), (7 * minimum + 1, 1), (20 * minimum, 3), ("1G", 2)]:
        assert results("--expert-budget", budget, "--refresh-interval", interval) == expected


def test_hits_grow_with_the_budget(rlxc, rlx, tmp_path):
    plan = tmp_path / "moe.rlx"
    rlxc("compile", CASE / "model", "-o", plan)
    minimum = minimum_budget(rlx, plan, tmp_path)

    def counts(experts):
        files = ["-i", CASE / "input.safetensors", "-o", tmp_path / "out"]
        done = rlx.call(
            "eval", plan, *files, *FLAGS, "--generate", 32, "--expert-budget", experts * minimum
        )
        assert done.returncode == 0, done.stderr.decode()
        return tuple(
            map(int, re.search(rb"hit rate of .*\((\d+) of (\d+)\)", done.stderr).groups())
        )

    hits, chosen = zip(*map(counts, [1, 9, 25]), strict=True)
    assert len(set(chosen)) == 1
    assert 0 == hits[0] < hits[1] < hits[2] < chosen[0]


def test_a_model_without_experts_takes_no_budget(rlx, plan, tmp_path):
    files = ["-i", write_ids(tmp_path / "in", [2]), "-o", tmp_path / "out"]
    assert "has no experts" in rlx.error("eval", plan, *files, "--expert-budget", "4G")
