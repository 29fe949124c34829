"""The generated code for processors that qemu does not emulate. It is read and linked, not run."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from gguf_files import BLOCK_TYPES
from harness import DATA

# The registers, and the instructions that multiply bf16 and bytes.
TARGETS = {
    "znver4": ("zmm", "vdpbf16ps", "vpdpbusd"),
    "znver5": ("zmm", "vdpbf16ps", "vpdpbusd"),
    "sapphirerapids": ("zmm", "vdpbf16ps", "vpdpbusd"),
    "cascadelake": ("zmm", "vfmadd", "vpdpbusd"),
    "x86-64-v4": ("zmm", "vfmadd", "vpmaddubsw"),
    "alderlake": ("ymm", "vfmadd", "vpdpbusd"),
}
# GGUF's types are slow to compile, so they get one target for each way of multiplying bytes.
BUILDS = [(target, "gguf") for target in ("znver4", "x86-64-v4", "alderlake")]
BUILDS += [(target, precision) for precision in ("q4", "q8", "bf16") for target in TARGETS]
ENCODINGS = {
    "bf16": ["bf16"],
    "q8": ["q8"],
    "q4": ["q4", "q6"],
    "gguf": [name.lower() for name in BLOCK_TYPES],
}


@pytest.fixture(scope="module")
def assembly(compiler, every_type, tmp_path_factory) -> dict[tuple[str, str], Path]:
    folder = tmp_path_factory.mktemp("assembly")

    def emit(build: tuple[str, str]) -> Path:
        (target, precision), path = build, folder / f"{'-'.join(build)}.s"
        llama = [DATA / "llama/model", "--precision", precision]
        model = [every_type] if precision == "gguf" else llama
        compiler("compile", *model, "--target", target, "--emit", "asm", "-o", path)
        return path

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(BUILDS, pool.map(emit, BUILDS), strict=True))


def inner_loops(text: str, routine: str, instruction: str) -> list[list[str]]:
    """The instructions of each loop that has `instruction`, and no such loop inside it."""
    body = re.search(rf"^{re.escape(routine)}:\n(.*?)^\.Lfunc_end", text, re.M | re.S)
    assert body, f"there is no routine {routine}"
    lines, labels, loops, last_end = body[1].splitlines(), {}, [], -1
    for end, line in enumerate(lines):
        if line.endswith(":"):
            labels[line[:-1]] = end
        elif (jump := re.match(r"\tj\w+\t(\S+)", line)) and labels.get(jump[1], -1) > last_end:
            loop = [line for line in lines[labels[jump[1]] : end] if re.match(r"\t[a-z{]", line)]
            if any(instruction in line for line in loop):
                loops.append(loop)
                last_end = end
    return loops


@pytest.mark.parametrize(("target", "precision"), BUILDS)
def test_inner_loops_use_the_dot_instruction_and_rarely_spill(assembly, target, precision):
    text, (register, for_bf16, for_bytes) = assembly[target, precision].read_text(), TARGETS[target]
    instruction = for_bf16 if precision == "bf16" else for_bytes
    # Without VNNI, 16-bit sums fill the registers, and each of a tile's 24 may wait on the stack.
    allowed = 2 * 24 if instruction == "vpmaddubsw" else 0
    for routine in (
        f"{name}.{kind}" for name in ENCODINGS[precision] for kind in ("bulk6", "stream1")
    ):
        loops = inner_loops(text, routine, instruction)
        assert loops, f"{routine} has no loop with {instruction}"
        for loop in loops:
            dots = [line for line in loop if instruction in line]
            spills = [line for line in loop if "(%rsp)" in line and re.search("%[xyz]mm", line)]
            print(
                target, routine, len(loop), "instructions", len(dots), "dots", len(spills), "spills"
            )
            assert all(f"%{register}" in line for line in dots), routine
            assert len(spills) <= allowed, routine


@pytest.mark.parametrize(("target", "precision"), BUILDS)
def test_the_code_imports_nothing(assembly, tmp_path, target, precision):
    flags = ["--target=x86_64-linux-gnu", "-fuse-ld=lld", "-shared", "-nostdlib", "-Wl,-z,defs"]
    command = ["clang-22", *flags, assembly[target, precision], "-o", tmp_path / "kernels.so"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
