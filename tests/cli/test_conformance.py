"""The cases of tests/data against the reference's outputs."""

import json

import numpy as np
import pytest
from harness import DATA
from safetensors.numpy import load_file

CASES = {path.parent.name: json.loads(path.read_text()) for path in DATA.glob("*/case.json")}


def cases_of(kind: str) -> list[str]:
    return sorted(name for name, spec in CASES.items() if spec["kind"] == kind)


def relative_error(got: np.ndarray, want: np.ndarray, precision: str) -> float:
    """At f32 the worst row. Below it, rounding may spoil a row, but not a stretch of them."""
    rows = (np.linalg.norm(got - want, axis=-1) / np.linalg.norm(want, axis=-1)).ravel()
    if precision == "f32":
        return rows.max()
    stretches = np.lib.stride_tricks.sliding_window_view(rows, min(16, len(rows)))
    return max(np.median(rows), np.median(stretches, axis=1).max() / 1.5)


@pytest.mark.parametrize("precision", ["f32", "bf16", "q8", "q4"])
@pytest.mark.parametrize("name", cases_of("model"))
def test_model(rlxc, rlx, tmp_path, name, precision):
    case, spec, plan = DATA / name, CASES[name], tmp_path / "plan.rlx"
    rlxc("compile", case / "model", "-o", plan, "--precision", precision, *spec["compile_flags"])
    expected = load_file(case / "expected.safetensors")

    source, out = case / "input.safetensors", tmp_path / "out.safetensors"
    inputs = ["-i", source] if source.exists() else []

    def run(*flags):
        rlx("eval", plan, *inputs, "-o", out, *spec["eval_flags"], *flags, cwd=case)
        return load_file(out)

    key = "logits" if "logits" in expected else "features"
    result = run("--threads", 2)[key]
    rows = result[:: spec["row_step"]]
    assert rows.shape == expected[key].shape
    assert np.isfinite(result).all()
    assert relative_error(rows, expected[key], precision) <= spec["tolerance"][precision]

    for flags in [("--threads", 1), ("--threads", 3), *(("--chunk", n) for n in spec["chunks"])]:
        assert np.array_equal(run(*flags)[key].view(np.uint32), result.view(np.uint32)), flags

    if precision == "f32" and "tokens" in expected:
        want = expected["tokens"].tolist()
        assert run("--generate", len(want))["tokens"].tolist() == want
        assert run("--generate", len(want), "--chunk", 7)["tokens"].tolist() == want


@pytest.mark.parametrize("name", cases_of("tokenizer"))
def test_tokenizer(rlxc, tmp_path, name):
    spec, probe = CASES[name], tmp_path / "probe"

    def ids(flag, text):
        probe.write_bytes(text.encode())
        return json.loads(rlxc("tokenize", DATA / name / "model", flag, probe))

    for text in spec["probes"]:
        assert ids("--file", text["text"]) == text["ids"], text["text"]
    for chat in spec["chats"]:
        tokens = ids("--chat", json.dumps(chat["request"]))
        assert [token for token in tokens if token < spec["first_plain_id"]] == chat["markers"]
