from pathlib import Path

import pytest
from gguf_files import BLOCK_TYPES, FLOAT_TYPES, Model
from harness import Program, isolated_env


@pytest.fixture(scope="module")
def compiler(build_dir, tmp_path_factory) -> Program:
    return Program(build_dir / "bin/rlxc", isolated_env(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="module")
def every_type(tmp_path_factory) -> Path:
    """A GGUF file with a matrix of each type."""
    model = Model.seeded("llama", *BLOCK_TYPES, *FLOAT_TYPES, intermediate_size=256)
    return model.write(tmp_path_factory.mktemp("gguf") / "every-type.gguf")
