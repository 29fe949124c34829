"""Plans on processors that qemu emulates, each with no more features than its target."""

import json
import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gguf_files import Model
from harness import DATA, Program
from safetensors.numpy import load_file, save_file
from test_conformance import CASES, relative_error

V2 = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"
V3 = f"{V2},+xsave,+avx,+avx2,+fma,+f16c,+bmi1,+bmi2,+abm,+movbe"
ARM = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu"]
EMULATORS = {
    "x86-64-v2": ["qemu-x86_64", "-cpu", V2],
    "x86-64-v3": ["qemu-x86_64", "-cpu", V3],
    "cortex-a72": [*ARM, "cortex-a72"],
    "aarch64": [*ARM, "neoverse-n1"],
}
ALL_TARGETS = ",".join(EMULATORS)
# GGUF's types take seconds to compile for a target, so these stand for the rest.
GGUF_TARGETS = ["x86-64-v2", "aarch64"]
MODELS = {"f32": "gemma2", "bf16": "gemma3", "q8": "llama", "q4": "llama"}

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


@pytest.fixture(scope="module")
def emulate(build_dir):
    def run(emulator: list[str], plan: Path, ids, threads=2, chunk=10_000):
        suffix = "-aarch64" if emulator[0] == "qemu-aarch64" else ""
        driver = build_dir / f"tests/bin/plan-driver{suffix}"
        if not shutil.which(emulator[0]):
            pytest.skip(f"{emulator[0]} is not installed")
        if suffix and not driver.exists():
            pytest.skip("the AArch64 cross libraries were not installed when CMake ran")
        command = [*emulator, driver, plan, str(threads), str(chunk)]
        tokens = np.array(ids, np.int32).tobytes()
        return subprocess.run(command, input=tokens, capture_output=True, timeout=120)

    return run


def logits_on(emulate, target: str, plan: Path, ids, **options) -> np.ndarray:
    """Also checks that the plan chose the variant for `target`."""
    done = emulate(EMULATORS[target], plan, ids, **options)
    assert done.returncode == 0, done.stderr.decode()
    chosen, _, logits = done.stdout.partition(b"\n")
    assert chosen.decode() == target
    return np.frombuffer(logits, np.float32).reshape(len(ids), -1)


def steady_logits_on(emulate, target: str, plan: Path, ids) -> np.ndarray:
    """Also checks that threads and chunks, and so the routines in use, change no bit."""
    logits = logits_on(emulate, target, plan, ids)
    assert np.isfinite(logits).all()
    for threads, chunk in [(1, 1), (3, 5)]:
        again = logits_on(emulate, target, plan, ids, threads=threads, chunk=chunk)
        assert again.tobytes() == logits.tobytes(), (threads, chunk)
    return logits


@pytest.fixture(scope="module", params=MODELS)
def compiled(request, compiler, tmp_path_factory) -> tuple[str, Path]:
    precision, plan = request.param, tmp_path_factory.mktemp("plan") / "all.rlx"
    model = DATA / MODELS[precision] / "model"
    compiler("compile", model, "-o", plan, "--precision", precision, "--target", ALL_TARGETS)
    return precision, plan


@pytest.mark.parametrize("target", EMULATORS)
def test_each_precision_meets_its_tolerance(emulate, compiled, target):
    precision, plan = compiled
    name = MODELS[precision]
    ids = load_file(DATA / name / "input.safetensors")["input_ids"]
    want = load_file(DATA / name / "expected.safetensors")["logits"]
    logits, tolerance = steady_logits_on(emulate, target, plan, ids), CASES[name]["tolerance"]
    assert relative_error(logits, want, precision) <= tolerance[precision]
    if precision == "q4":
        # Its tolerance is for the weights' loss, which all variants share.
        baseline = logits_on(emulate, "x86-64-v2", plan, ids)
        assert relative_error(logits, baseline, precision) <= tolerance["q8"]


@pytest.fixture(scope="module")
def stored_and_decoded(compiler, every_type, tmp_path_factory) -> tuple[Path, Path]:
    folder = tmp_path_factory.mktemp("plans")
    compiler("compile", every_type, "-o", folder / "stored.rlx", "--target", ",".join(GGUF_TARGETS))
    flags = ["--precision", "f32", "--target", "x86-64-v2"]
    compiler("compile", every_type, "-o", folder / "decoded.rlx", *flags)
    return folder / "stored.rlx", folder / "decoded.rlx"


@pytest.mark.parametrize("target", GGUF_TARGETS)
def test_the_types_of_gguf(emulate, stored_and_decoded, target):
    (stored, decoded), ids = stored_and_decoded, range(5, 512, 30)
    want = logits_on(emulate, "x86-64-v2", decoded, ids)
    assert relative_error(steady_logits_on(emulate, target, stored, ids), want, "f32") < 0.05


def test_an_f16_checkpoint_runs_without_f16c(emulate, compiler, tmp_path):
    model, ids = Model.seeded("llama", "F16", hidden_size=64, intermediate_size=64), range(20)
    folder = model.write_folder(tmp_path / "model")
    halves = {name: tensor.values().astype(np.float16) for name, tensor in model.tensors.items()}
    save_file(halves, folder / "model.safetensors")
    results = []
    for flags in [[], ["--precision", "f32"]]:
        compiler("compile", folder, "-o", tmp_path / "plan.rlx", "--target", "x86-64-v2", *flags)
        results.append(logits_on(emulate, "x86-64-v2", tmp_path / "plan.rlx", ids))
    assert relative_error(*results, "f32") < CASES["llama"]["tolerance"]["bf16"]


@pytest.fixture(scope="module")
def llama_for(compiler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")

    def compile_once(targets: str) -> Path:
        if not (plan := folder / f"{targets}.rlx").exists():
            compiler("compile", DATA / "llama/model", "-o", plan, "--target", targets)
        return plan

    return compile_once


@pytest.mark.parametrize(
    ("target", "emulator", "feature"),
    [
        ("x86-64-v2", ["qemu-x86_64", "-cpu", "qemu64"], "sse4.2"),
        ("x86-64-v3", EMULATORS["x86-64-v2"], "avx2"),
        ("x86-64-v3", ["qemu-x86_64", "-cpu", V3.replace(",+fma", "")], "needs fma."),
        ("x86-64-v4", EMULATORS["x86-64-v3"], "avx512f"),
        ("aarch64", EMULATORS["cortex-a72"], "dotprod"),
        ("aarch64", EMULATORS["x86-64-v3"], "needs aarch64"),
        ("x86-64-v2", EMULATORS["aarch64"], "needs x86-64"),
    ],
)
def test_a_plan_that_cannot_run_names_the_feature(emulate, llama_for, target, emulator, feature):
    done = emulate(emulator, llama_for(target), [1])
    assert (done.returncode, done.stdout) == (1, b"")
    assert feature in done.stderr.decode()


def test_variants_share_the_weights_and_the_best_that_can_run_is_chosen(
    emulate, compiler, llama_for
):
    targets = ["x86-64-v2", "x86-64-v4", "x86-64-v3"]
    plan = llama_for(",".join(targets))
    for target in ["x86-64-v2", "x86-64-v3"]:
        alone = logits_on(emulate, target, llama_for(target), [5, 6, 7])
        assert logits_on(emulate, target, plan, [5, 6, 7]).tobytes() == alone.tobytes()

    info = json.loads(compiler("inspect", plan, "--json"))
    code = sum(variant["code_bytes"] for variant in info["variants"])
    single = json.loads(compiler("inspect", llama_for("x86-64-v2"), "--json"))
    assert info["weight_bytes"] == single["weight_bytes"]
    growth = (info["file_bytes"] - code) - (
        single["file_bytes"] - single["variants"][0]["code_bytes"]
    )
    assert growth < info["weight_bytes"] / 4


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="qemu-x86_64 is not installed")
def test_rlx_itself_needs_only_x86_64_v2(build_dir, compiler, llama_for):
    arguments = ["run", llama_for("x86-64-v2"), "Hi", "--max-tokens", 12, "--temperature", 0]
    emulator = Program(Path("qemu-x86_64"), compiler.env)
    assert emulator("-cpu", V2, build_dir / "bin/rlx", *arguments) == compiler(*arguments)
