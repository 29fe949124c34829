"""`compile`, `inspect`, and the command line as a whole."""

import json
import resource
import subprocess

import pytest
from harness import DATA, edit_header, edit_json

UP = "model.layers.1.mlp.up_proj.weight"


def cut_weights(model):
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:200_000])


def lose_tensor(model):
    edit_header(model / "model.safetensors", lambda header: header.update(other=header.pop(UP)))


def transpose_tensor(model):
    edit_header(model / "model.safetensors", lambda header: header[UP]["shape"].reverse())


def retype_tensor(model):
    edit_header(model / "model.safetensors", lambda header: header[UP].update(dtype="I16"))


def configured(**changes):
    return lambda model: edit_json(model / "config.json", **changes)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (cut_weights, ["model.safetensors", "200.0 kB", "466.9 kB", "Download it again"]),
        (lose_tensor, [UP]),
        (transpose_tensor, [UP, "64", "160"]),
        (retype_tensor, ["I16"]),
        (configured(model_type="mamba", architectures=["MambaForCausalLM"]), ["mamba"]),
        (configured(hidden_act="quartic"), ["hidden_act", "quartic"]),
        (configured(rope_parameters={"rope_type": "spiral", "rope_theta": 1e4}), ["spiral"]),
        (lambda model: (model / "config.json").write_text("{,"), ["config.json", "line 1"]),
    ],
)
def test_a_failed_compile_names_the_cause_and_keeps_an_older_plan(
    rlxc, model, tmp_path, damage, words
):
    damage(model)
    out = tmp_path / "out"
    out.mkdir()
    message = rlxc.error("compile", model, "-o", out / "plan.rlx")
    assert [word for word in words if word not in message] == [], message
    assert list(out.iterdir()) == []

    (out / "plan.rlx").write_text("older")
    rlxc.error("compile", model, "-o", out / "plan.rlx")
    assert [path.read_text() for path in out.iterdir()] == ["older"]


def test_a_write_that_fails_midway_keeps_an_older_plan(rlxc, model, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    out = tmp_path / "out"
    out.mkdir()
    (out / "plan.rlx").write_text("older")
    message = rlxc.error("compile", model, "-o", out / "plan.rlx", preexec_fn=limit_file_size)
    assert "plan.rlx" in message
    assert [path.read_text() for path in out.iterdir()] == ["older"]


def test_the_same_input_gives_the_same_plan(rlxc, model, plan, tmp_path):
    again = tmp_path / "again.rlx"
    assert rlxc("compile", model, "-o", again, "--context", 256, "--threads", 1) == ""
    assert again.read_bytes() == plan.read_bytes()


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize("flags", [(), ("--emit", "hir")])
def test_the_output_cannot_replace_an_input(rlxc, model, tmp_path, name, flags):
    before = (model / name).read_bytes()
    (tmp_path / "link").symlink_to(model / name)
    for output in [model / name, tmp_path / "link"]:
        assert "would overwrite" in rlxc.error("compile", model, "-o", output, *flags)
    assert (model / name).read_bytes() == before


@pytest.mark.parametrize(
    ("stage", "word"),
    [("hir", "hir.attention"), ("fused", "hir."), ("llvm", "define "), ("asm", "ret")],
)
def test_emit_writes_text_to_a_file_or_standard_output(rlxc, model, tmp_path, stage, word):
    text = rlxc("compile", model, "--emit", stage)
    assert word in text
    assert rlxc("compile", model, "--emit", stage, "-o", tmp_path / "stage.txt") == ""
    assert (tmp_path / "stage.txt").read_text() == text


def test_inspect(rlx, plan):
    info = json.loads(rlx("inspect", plan, "--json", "--check"))
    assert (info["vocabulary_size"], info["context"], info["precision"]) == (512, 256, "bf16")
    assert info["file_bytes"] == plan.stat().st_size
    assert info["weights_checked"]
    [variant] = info["variants"]
    assert variant["runs_here"]
    assert variant["dispatches"] >= len(variant["kernels"]) > 0
    assert variant["kernels"][0]["name"] in rlx("inspect", plan)


def test_inspect_check_finds_damaged_weights(rlx, plan, tmp_path):
    data = bytearray(plan.read_bytes())
    middle = len(data) * 2 // 3
    data[middle : middle + 8192] = b"\x55" * 8192
    (tmp_path / "bad.rlx").write_bytes(data)
    assert "damaged" in rlx.error("inspect", tmp_path / "bad.rlx", "--check")


@pytest.mark.parametrize("kept", [0, 10, 1000, 200_000, -1])
def test_a_cut_off_plan_is_refused_by_every_command(rlx, plan, tmp_path, kept):
    cut = tmp_path / "cut.rlx"
    cut.write_bytes(plan.read_bytes()[:kept])
    for command, *flags in [
        ("inspect",),
        ("run", "hello"),
        ("bench",),
        ("tokenize", "--file", "-"),
        ("eval", "-i", DATA / "llama/input.safetensors", "-o", tmp_path / "out"),
    ]:
        assert "cut.rlx" in rlx.error(command, cut, *flags)


def test_a_model_where_a_plan_belongs_gets_advice(rlxc, rlx, model):
    assert "rlxc compile" in rlx.error("run", model, "hello")
    assert "rlxc compile" in rlxc.error("bench", model)
    assert "rlxc compile" in rlx.error("compile", model, "-o", "plan.rlx", status=2)
    assert "not a plan" in rlx.error("inspect", model / "model.safetensors")


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("frobnicate", "frobnicate"),
        ("compile m", "-o"),
        ("compile m -o p --precision f13", "f13"),
        ("compile m -o p --context 0", "--context"),
        ("compile m --emit nothing", "nothing"),
        ("run", "MODEL"),
        ("run m", "no prompt"),
        ("run m hello --frobnicate", "--frobnicate"),
        ("run m hello --temperature -1", "temperature"),
        ("run m hello --temperature nan", "temperature"),
        ("run m hello --top-p warm", "--top-p"),
        ("run m hello --seed -1", "--seed"),
        ("run m hello --threads 0", "--threads"),
        ("run m hello --max-tokens 99999999999", "--max-tokens"),
        ("run m hello --logit-bias 7", "ID=X"),
        ("run m hello --raw --system s", "--system"),
        ("eval p -i i", "--output"),
        ("eval p -i i -o o --chunk 0", "--chunk"),
        ("tokenize m", "--file"),
        ("tokenize m --file a --chat b", "--chat"),
        ("tokenize m --file a --render", "--render"),
        ("bench p --prefill 0 --decode 0", "nothing to measure"),
    ],
)
def test_a_wrong_command_line_exits_with_2(rlxc, tmp_path, line, word):
    assert word in rlxc.error(*line.split(), status=2, cwd=tmp_path)


def test_help_and_version(rlxc, rlx):
    assert rlxc("--version").split() == ["rlxc", rlx("--version").split()[1]]
    assert rlx.call().returncode == 2
    for command in ["run", "eval", "tokenize", "bench", "inspect"]:
        assert command in rlx("--help")
        assert f"rlx {command}" in rlx(command, "--help")
    assert "--emit" in rlxc("compile", "--help")


def test_rlx_links_no_compiler_and_no_network_library(rlx):
    libraries = subprocess.check_output(["ldd", rlx.path], text=True).lower()
    assert "libc.so" in libraries
    assert [name for name in ["llvm", "mlir", "lld", "curl"] if name in libraries] == []
    program = rlx.path.read_bytes()
    assert b"_ZN4llvm" not in program
    assert b"_ZN4mlir" not in program


def test_a_program_on_the_core_alone_is_under_a_megabyte(build_dir, tmp_path):
    program = build_dir / "tests/bin/plan-driver"
    subprocess.run(["strip", "-o", tmp_path / "stripped", program], check=True)
    assert (tmp_path / "stripped").stat().st_size < 1_000_000
