"""Installs the build, moves it, and builds and runs the examples against it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import DATA, Program, evaluate, isolated_env
from safetensors.numpy import load_file

LIBC = {"libc", "libm", "libgcc_s", "libstdc++", "ld-linux-x86-64", "ld-linux-aarch64"}


def run(*command: object, **options) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def loaded_by(program: Path) -> dict[str, str]:
    return dict(re.findall(r"(\S+?)\.so\S* => (.*) \(", run("ldd", program)))


def install(build_dir: Path, folder: Path, *components: str) -> Path:
    for component in components:
        run("cmake", "--install", build_dir, "--prefix", folder / "first", "--component", component)
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory) -> Path:
    return install(build_dir, tmp_path_factory.mktemp("prefix"), "runtime", "compiler")


@pytest.fixture(scope="module")
def examples(prefix, tmp_path_factory) -> Path:
    """Built by the system's own compiler, from the installed sources."""
    folder = tmp_path_factory.mktemp("examples")
    source = prefix / "share/doc/rlx/examples"
    flags = [f"-DCMAKE_{language}_FLAGS=-Wall -Wextra -Werror" for language in ("C", "CXX")]
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    run("cmake", "--build", folder, "--parallel", 2)
    return folder


@pytest.fixture
def rlxc(prefix, tmp_path) -> Program:
    return Program(prefix / "bin/rlxc", isolated_env(tmp_path))


@pytest.fixture
def rlx(prefix, tmp_path) -> Program:
    return Program(prefix / "bin/rlx", isolated_env(tmp_path))


def test_chats_in_c_and_cpp_answer_as_the_program_does(rlxc, rlx, examples, tmp_path):
    plan, image = tmp_path / "model.rlx", DATA / "gemma3-images/a.png"
    rlxc("compile", DATA / "gemma3-images/model", "-o", plan)
    ask = ("run", plan, "Hello", "--temperature", 0, "--max-tokens", 100)
    want = rlx(*ask).strip()
    assert want
    assert Program(examples / "chat", {})(plan, stdin=b"Hello\n").strip() == want
    in_c = Program(examples / "chat-c", {})
    assert in_c(plan, "Hello").strip() == want
    assert in_c(plan, "Hello", image).strip() == rlx(*ask, "--image", image).strip()
    for program, rest in [(Program(examples / "chat", {}), ()), (in_c, ("Hello",))]:
        assert "is not a plan" in program.error(image, *rest)


def test_images_are_embedded(rlxc, rlx, examples, tmp_path):
    plan, images = tmp_path / "model.rlx", [DATA / f"gemma3-images/{name}.png" for name in "ab"]
    rlxc("compile", DATA / "siglip-photo/model", "-o", plan)
    rlx("eval", plan, "--image", images[0], "--image", images[1], "-o", tmp_path / "out")
    a, b = load_file(tmp_path / "out")["features"]
    lines = run(examples / "embed-images", plan, *images).splitlines()
    want = [1, a @ b / np.linalg.norm(a) / np.linalg.norm(b)]
    assert [float(line.split()[0]) for line in lines] == pytest.approx(want, abs=1e-5)


def test_the_builder_and_the_text_give_the_same_network(prefix, rlxc, rlx, examples, tmp_path):
    source = prefix / "share/doc/rlx/examples"
    run(sys.executable, source / "make_weights.py", cwd=tmp_path)
    weights, inputs = tmp_path / "weights.safetensors", tmp_path / "inputs.safetensors"
    w = load_file(weights)

    def scores(features, prior):
        hidden = np.maximum(features @ w["fc1.weight"].T + w["fc1.bias"], 0)
        return hidden @ w["fc2.weight"].T + prior

    define = Program(examples / "define-network", {})
    define(weights, tmp_path / "built.rlx")
    rlxc("compile", source / "network.mlir", "--weights", weights, "-o", tmp_path / "text.rlx")
    for plan in [tmp_path / "built.rlx", tmp_path / "text.rlx"]:
        got = evaluate(rlx, plan, inputs, tmp_path)["scores"]
        np.testing.assert_allclose(got, scores(**load_file(inputs)), atol=1e-5)
    printed = np.loadtxt(run(examples / "run-tensors", tmp_path / "built.rlx").splitlines())
    want = scores(np.array([[1, 2, 3, 4], [-1, 0, 1, 0]]), np.array([[0, 0, 0], [1, 0, -1]]))
    np.testing.assert_allclose(printed, want, atol=1e-3)
    assert "no tensor fc1.weight" in define.error(inputs, tmp_path / "bad.rlx")


def test_programs_load_only_what_they_need(prefix, examples):
    core = loaded_by(examples / "run-tensors")
    assert set(core) - LIBC == {"librlx_core", "libfmt"}
    assert Path(core["librlx_core"]).is_relative_to(prefix)
    for program in [prefix / "bin/rlx", examples / "chat", examples / "chat-c"]:
        assert not {"libLLVM", "libMLIR", "libcurl"} & set(loaded_by(program))


def test_the_runtime_stands_alone(build_dir, tmp_path):
    prefix = install(build_dir, tmp_path, "runtime")
    for header in (prefix / "include").rglob("*.h"):
        for name in re.findall(r'#include [<"](.*)[>"]', header.read_text()):
            assert re.fullmatch(r"[a-z_]+|std\w+\.h", name) or (prefix / "include" / name).exists()

    shutil.copy(prefix / "share/doc/rlx/examples/chat.c", tmp_path)
    project = """cmake_minimum_required(VERSION 3.25)
        project(user C)
        find_package(rlx REQUIRED ${WANTED})
        add_executable(chat chat.c)
        target_link_libraries(chat PRIVATE rlx::rlx)"""
    (tmp_path / "CMakeLists.txt").write_text(project)
    configure = ["cmake", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"]
    run(*configure, cwd=tmp_path)
    run("cmake", "--build", "out", cwd=tmp_path)
    done = subprocess.run([*configure, "-DWANTED=compiler"], cwd=tmp_path, capture_output=True)
    assert done.returncode != 0 and b"The compiler is not installed" in done.stderr


def test_packages_keep_llvm_with_the_compiler(build_dir, tmp_path):
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    for name, needs_llvm in [("rlx", False), ("rlxc", True)]:
        (package,) = tmp_path.glob(f"{name}_*.deb")
        depends = run("dpkg-deb", "--field", package, "Depends")
        assert "libfmt" in depends
        assert ("libllvm" in depends) == ("libmlir" in depends) == needs_llvm
        assert ("rlx (= " in depends) == needs_llvm
        assert f"./usr/bin/{name}" in run("dpkg-deb", "--contents", package).split()
        (archive,) = tmp_path.glob(f"{name}-*.tar.gz")
        assert f"bin/{name}" in run("tar", "tf", archive).split()
