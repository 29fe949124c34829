"""The benchmark's inputs, method and reports. Nothing here depends on a speed, or on the peer."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import DATA, Program, evaluate, isolated_env
from safetensors.numpy import load_file
from test_conformance import CASES, relative_error

from tools.benchmark import checkpoints, process
from tools.benchmark.convert import write_gguf
from tools.benchmark.peer import best_settings
from tools.benchmark.results import RATE, Result, Run, Target
from tools.benchmark.workspace import Workspace, make

TINY = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 128, "vocab_size": 512}


@pytest.fixture
def rlxc(build_dir, tmp_path) -> Program:
    return Program(build_dir / "bin/rlxc", isolated_env(tmp_path))


def benchmark(*arguments: object) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", "tools.benchmark", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=DATA.parent.parent)


@pytest.mark.parametrize(
    ("case", "f32"),
    [
        ("gemma3", False),
        ("gemma3-old-config", True),
        ("gemma4-edge", False),
        ("gemma4-moe", True),
        ("llama", False),
    ],
)
def test_a_converted_folder_gives_the_reference_logits(rlxc, tmp_path, case, f32):
    write_gguf(DATA / case / "model", tmp_path / "model.gguf", f32=f32)
    rlxc("compile", tmp_path / "model.gguf", "--precision", "f32", "-o", tmp_path / "plan.rlx")
    got = evaluate(rlxc, tmp_path / "plan.rlx", DATA / case / "input.safetensors", tmp_path)
    want = load_file(DATA / case / "expected.safetensors")
    assert relative_error(got["logits"], want["logits"], "f32") < CASES[case]["tolerance"]["f32"]

    text = b"The ferry leaves at 6:15,\n\nand caf\xc3\xa9s open then."
    ids = [
        rlxc("tokenize", model, "--file", "-", stdin=text)
        for model in (DATA / case / "model", tmp_path / "model.gguf")
    ]
    assert ids[0] == ids[1]


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("gemma-270m", 268_098_176),
        ("gemma-1b", 999_885_952),
        ("gemma4-e2b", 4_628_569_379),
        ("llama-1b", 1_235_814_400),
    ],
)
def test_the_shapes_are_the_real_ones(model, parameters):
    shapes = checkpoints.tensor_shapes(checkpoints.SHAPES[model])
    assert sum(np.prod(shape) for shape in shapes.values()) == parameters


def test_bf16_rounds_to_the_nearest_even():
    values = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -2.5], np.float32)
    rounded = checkpoints.as_f32(checkpoints.as_bf16(values))
    assert rounded.tolist() == [1, 1 + 2**-6, 1 + 2**-7, -2.5]


@pytest.mark.parametrize("model", ["gemma-1b", "llama-1b"])
def test_a_run_measures_saves_and_skips(build_dir, tmp_path, model):
    """A stand-in for llama-bench reports fixed rates, and the best of them without repacking."""
    work, peer = Workspace(tmp_path / "mon travail"), tmp_path / "llama-bench"
    work.folder(model).parent.mkdir(parents=True)
    checkpoints.write_random(checkpoints.SHAPES[model] | TINY, work.folder(model))
    precision = "bf16" if model == "gemma-1b" else "q4"
    make(work.gguf(model, precision), lambda path: write_gguf(work.folder(model), path))
    script = 'case "$*" in *"-rtr 0"*) r=8 ;; *) r=4 ;; esac; echo "[{\\"avg_ts\\": $r}]"'
    peer.write_text(f"#!/bin/sh\n{script}\n")
    peer.chmod(0o755)

    name, saved = f"prefill-512/{model}/{precision}", tmp_path / "run.json"
    options = ["--peer", tmp_path, "--bin", build_dir / "bin", "--rounds", 1, "-o", saved]
    done = benchmark("run", work.root, *options, "--rows", name, "kl/smollm2")
    assert done.returncode == 0, done.stderr
    assert "Skipping kl/smollm2/q4" in done.stderr
    (result,) = Run.load(saved).results
    assert (result.name, result.peer) == (name, [8])
    assert "-rtr 0" in result.detail
    assert result.ours[0] > 0 and result.shares[0] > 0
    assert benchmark("report", saved).stdout == done.stdout


def test_a_setting_must_win_twice_and_may_fail():
    rates = {"plain": iter([10, 10, 10]), "lucky": iter([12, 9]), "good": iter([11, 11])}

    def rate(settings):
        if settings["-x"] == "broken":
            raise process.BenchmarkError("unsupported")
        return next(rates[settings["-x"]])

    changes = [{"-x": name} for name in ("plain", "lucky", "broken", "good")]
    assert best_settings({"-x": "plain"}, changes, rate) == {"-x": "good"}


def test_an_input_appears_whole_or_not_at_all(tmp_path):
    def fail(path: Path):
        path.mkdir()
        raise OSError("the disk is full")

    with pytest.raises(OSError):
        make(tmp_path / "model", fail)
    assert not (tmp_path / "model").exists()
    make(tmp_path / "model", Path.mkdir)
    make(tmp_path / "model", fail)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_failing_program_is_reported_with_its_message():
    with pytest.raises(process.BenchmarkError, match="ended with 3:\nno room"):
        process.run(["sh", "-c", "echo no room >&2; exit 3"])


def test_the_table_and_chart_judge_round_by_round(tmp_path):
    targets = [Target("ratio", "≥", 1.5), Target("share", "≥", 0.9)]
    # The machine is slow in three of our turns and two of the peer's.
    ours, peer = [80, 80, 80, 120, 120], [50, 50, 75, 75, 75]
    decode = Result(RATE, targets, ours, peer, [0.8] * 5, name="decode/a", label="Decode <a>")
    slow = Result(RATE, [Target("ratio", ">", 1)], [7], [7], name="decode/b", label="Decode b")
    seconds = Result("s", [Target("ours", "≤", 20)], [4.5], name="compile/a", label="Compile")
    Run("A processor", [decode, slow, seconds]).save(tmp_path / "run.json")

    done = benchmark("report", tmp_path / "run.json", "--chart", tmp_path / "chart.svg")
    assert done.stdout.splitlines()[2:5] == [
        "| Decode <a> | tokens/s | 80.0 | 75.0 | 1.60 (1.60–1.60) | 80% (80%–80%) | 5 "
        "| ≥ 1.5×, ≥ 90% | met, **short** |",
        "| Decode b | tokens/s | 7.00 | 7.00 | 1.00 |  | 1 | > 1× | **short** |",
        "| Compile | s | 4.50 |  |  |  | 1 | ≤ 20 s | met |",
    ]
    bars = ElementTree.parse(tmp_path / "chart.svg").findall("{*}rect")
    assert [bar.get("class") for bar in bars] == ["met", "short"]
    assert float(bars[0].get("width")) / float(bars[1].get("width")) == pytest.approx(1.6)
    assert "Decode" not in benchmark("report", tmp_path / "run.json", "--rows", "compile").stdout


def test_bad_input_is_named(tmp_path):
    (tmp_path / "other.json").write_text(json.dumps({"results": 1}))
    for arguments, message in [
        (["report", tmp_path / "other.json"], "does not hold the results"),
        (["run", tmp_path, "--peer", tmp_path, "--rows", "prefil"], "no row matches prefil"),
        (["run", tmp_path, "--peer", tmp_path], "could not measure any row"),
        (["prepare", tmp_path, "--peer", tmp_path, "--smollm2", tmp_path], "no model.safetensors"),
    ]:
        done = benchmark(*arguments)
        assert (done.returncode, done.stdout) == (1, "")
        assert message in done.stderr and "Traceback" not in done.stderr
