"""`eval`, `bench` and `tokenize` on a plan."""

import json
import shutil

import numpy as np
import pytest
from harness import DATA, evaluate, write_ids
from safetensors.numpy import save_file


def test_both_integer_types_give_the_same_logits(rlx, plan, tmp_path):
    def logits(dtype):
        source = write_ids(tmp_path / "in", [2, 511, 0], dtype)
        return evaluate(rlx, plan, source, tmp_path)["logits"]

    assert logits(np.int32).shape == (3, 512)
    assert np.array_equal(logits(np.int32), logits(np.int64))


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"input_ids": np.array([2, 512])}, ["512 at position 1", "out of range"]),
        ({"input_ids": np.array([-1])}, ["-1", "out of range"]),
        ({"input_ids": np.array([2**32 + 5])}, [str(2**32 + 5), "out of range"]),
        ({"input_ids": np.zeros(257, np.int32)}, ["257", "256"]),
        ({"input_ids": np.zeros(0, np.int32)}, ["not empty"]),
        ({"input_ids": np.zeros((2, 3), np.int32)}, ["[2, 3]", "[T]"]),
        ({"input_ids": np.zeros(3, np.float32)}, ["F32", "I32 or I64"]),
        ({"ids": np.zeros(3, np.int32)}, ["input_ids"]),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(rlx, plan, tmp_path, tensors, words):
    save_file(tensors, tmp_path / "in.safetensors")
    message = rlx.error("eval", plan, "-i", tmp_path / "in.safetensors", "-o", tmp_path / "out")
    assert [word for word in [*words, "in.safetensors"] if word not in message] == [], message
    assert [path.name for path in tmp_path.iterdir()] == ["in.safetensors"]


def test_the_context_can_be_filled_but_not_passed(rlx, plan, tmp_path):
    source = write_ids(tmp_path / "in", range(250))
    assert len(evaluate(rlx, plan, source, tmp_path, "--generate", 7)["tokens"]) == 7
    assert "256" in rlx.error("eval", plan, "-i", source, "-o", tmp_path / "out", "--generate", 8)


def test_the_output_cannot_replace_an_input(rlx, plan, tmp_path):
    source, copy = write_ids(tmp_path / "in", [2]), shutil.copy(plan, tmp_path / "plan.rlx")
    for output in [source, copy]:
        before = output.read_bytes()
        assert "would overwrite" in rlx.error("eval", copy, "-i", source, "-o", output)
        assert output.read_bytes() == before


def test_bench(rlx, plan):
    def bench(*flags):
        return json.loads(rlx("bench", plan, "--json", "--repeat", 2, "--decode", 4, *flags))

    report = bench("--prefill", 32, "--threads", 1, "--temperature", 0.8)
    for name in ["prefill", "decode", "generate"]:
        assert len(report[f"{name}_samples"]) == 2
        assert report[f"{name}_tokens_per_second"] > 0
        assert report[f"{name}_tokens_per_second"] == np.mean(report[f"{name}_samples"])
    assert 0 < report["sampler_share"] < 1
    assert report["threads"] == 1

    deep = bench("--prefill", 0, "--depth", 200)
    [cache] = json.loads(rlx("inspect", plan, "--json"))["caches"]
    assert "prefill_tokens_per_second" not in deep
    assert deep["bytes_per_step"] - report["bytes_per_step"] == 200 * cache["bytes_per_token"]

    assert "tokens a second" in rlx("bench", plan, "--prefill", 8, "--decode", 2)
    assert "--prefill" in rlx.error("bench", plan)
    assert "--depth" in rlx.error("bench", plan, "--prefill", 0, "--depth", 200)


def test_a_plan_tokenizes_as_its_model_does(rlxc, rlx, plan):
    text = "\ufeffThe plan\r\n runs  é".encode()
    ids = rlx("tokenize", plan, "--file", "-", stdin=text)
    assert ids == rlxc("tokenize", DATA / "llama/model", "--file", "-", stdin=text)
    assert len(json.loads(ids)) > 5

    request = json.dumps({"messages": [{"role": "user", "content": "a\x1bb"}]}).encode()
    assert rlx("tokenize", plan, "--chat", "-", "--render", stdin=request) == (
        "<bos><start_of_turn>user\na\x1bb<end_of_turn>\n<start_of_turn>model\n"
    )


def test_a_full_disk_under_standard_output_is_an_error(rlx, plan):
    with open("/dev/full", "wb") as full:
        assert "standard output" in rlx.error("inspect", plan, stdout=full)
