"""Fixtures that all Python tests share."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build_dir() -> Path:
    """The CMake build folder: RLX_BUILD_DIR, or build/ at the project's root."""
    return Path(os.environ.get("RLX_BUILD_DIR") or Path(__file__).parent.parent / "build").resolve()
