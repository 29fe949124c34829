"""`profile`: what it counts, the limits, and the trace."""

import json

import pytest

# The tiny Llama's multiply-adds a token: a layer's QKV, the rest of a layer, and the head.
QKV, REST, HEAD = 256 * 64, 64 * 128 + 3 * 160 * 64, 512 * 64
# And for each position that a layer's attention sees.
ATTENTION = 2 * 4 * 32


def test_the_figures_add_up_and_match_the_trace(rlx, plan, tmp_path):
    trace = tmp_path / "une trace.json"
    flags = ("--prefill", 20, "--decode", 4, "--depth", 10, "--json", "--trace", trace)
    report = json.loads(rlx("profile", plan, *flags))

    # A prompt's last layer and head do no more than its last row needs.
    prefill = 20 * 3 * QKV + (2 * 20 + 1) * REST + HEAD + (2 * sum(range(21)) + 20) * ATTENTION
    decode = 4 * (3 * (QKV + REST) + HEAD) + 3 * (11 + 12 + 13 + 14) * ATTENTION
    events = json.loads(trace.read_text())["traceEvents"]
    for name, multiply_adds in (("prefill", prefill), ("decode", decode)):
        table = report[name]
        assert table["operations"] == 2 * multiply_adds
        for key in ("calls", "bytes", "operations", "seconds"):
            assert sum(kernel[key] for kernel in table["kernels"]) == pytest.approx(table[key])
        slices = [event for event in events if event.get("cat") == name]
        assert len(slices) == table["calls"]
        assert sum(event["dur"] for event in slices) == pytest.approx(table["seconds"] * 1e6)
        assert {event["args"]["layer"] for event in slices} == {None, 0, 1, 2}

    [head] = [k for k in report["decode"]["kernels"] if k["name"] == "matmul_512x64"]
    assert 4 * 2 * HEAD < head["bytes"] < 4 * 2 * HEAD * 1.1
    peak = "read_bytes" if head["limit"] == "memory" else head["limit"] + "_operations"
    rate = head["bytes_per_second" if head["limit"] == "memory" else "operations_per_second"]
    assert head["limit_share"] == pytest.approx(rate / report["limits"][peak + "_per_second"])


def test_without_tokens_it_gives_only_the_limits(rlx, plan):
    report = json.loads(rlx("profile", plan, "--prefill", 0, "--decode", 0, "--json"))
    assert not {"prefill", "decode"} & report.keys()
    for name in ("read_bytes", "f32_operations", "int8_operations"):
        assert report["limits"][name + "_per_second"] > 0


def test_the_table_names_each_kernel(rlxc, plan):
    text = rlxc("profile", plan, "--prefill", 8, "--decode", 0, "--threads", 1)
    for kernel in json.loads(rlxc("inspect", plan, "--json"))["variants"][0]["kernels"]:
        assert f"\n{kernel['name']} " in text


def test_bad_requests_are_refused(rlx, plan, tmp_path):
    assert "--prefill" in rlx.error("profile", plan, "--prefill", 257)
    assert "overwrite" in rlx.error("profile", plan, "--prefill", 8, "--trace", plan)
    assert "absent" in rlx.error("profile", plan, "--prefill", 8, "--trace", tmp_path / "absent/t")
