import shutil
from pathlib import Path

import pytest
from harness import DATA, Program, isolated_env


@pytest.fixture
def env(tmp_path_factory) -> dict[str, str]:
    """The environment of `rlxc` and `rlx`, which a test may change."""
    return isolated_env(tmp_path_factory.mktemp("home"))


@pytest.fixture
def rlxc(build_dir, env) -> Program:
    return Program(build_dir / "bin/rlxc", env)


@pytest.fixture
def rlx(build_dir, env) -> Program:
    return Program(build_dir / "bin/rlx", env)


@pytest.fixture
def model(tmp_path) -> Path:
    """A copy of the tiny Llama that a test may change."""
    return shutil.copytree(DATA / "llama/model", tmp_path / "mon modèle")


@pytest.fixture(scope="session")
def plan(build_dir, tmp_path_factory) -> Path:
    """The tiny Llama, with a context of 256."""
    folder = tmp_path_factory.mktemp("plan")
    compiler = Program(build_dir / "bin/rlxc", isolated_env(folder))
    compiler("compile", DATA / "llama/model", "-o", folder / "llama.rlx", "--context", 256)
    return folder / "llama.rlx"
