"""The work folder.

models/NAME/          Hugging Face folders: random ones, and links to real ones
gguf/NAME-TYPE.gguf   The same weights for the peer
given/                Links to further GGUF files
text.txt              The text on which KL divergence is measured
plans/                What rlxc compiled
cache.json            The peer's best settings, and its figures that cannot vary
results/              One JSON file a run
"""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .checkpoints import read_json
from .process import note

# The peer's type for each of our precisions.
PEER_TYPES = {"f32": "F32", "bf16": "BF16", "q8": "Q8_0", "q4": "Q4_0"}


def identity(path: Path) -> str:
    """Changes when the file, or a file in the folder, does."""
    files = path.iterdir() if path.is_dir() else [path]
    return f"{path.resolve()}@{max(file.stat().st_mtime_ns for file in files)}"


def make(path: Path, write: Callable[[Path], object]) -> None:
    """Writes a file or folder unless it is there. It appears whole or not at all."""
    if path.exists():
        return
    note(f"Writing {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    if partial.is_dir():
        shutil.rmtree(partial)
    write(partial)
    partial.rename(path)


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(value, indent=1) + "\n")
    partial.rename(path)


@dataclass
class Workspace:
    root: Path

    @property
    def text(self) -> Path:
        return self.root / "text.txt"

    @property
    def given(self) -> Path:
        return self.root / "given"

    def folder(self, model: str) -> Path:
        return self.root / "models" / model

    def gguf(self, model: str, precision: str) -> Path:
        return self.root / "gguf" / f"{model}-{PEER_TYPES[precision]}.gguf"

    def plan(self, name: str) -> Path:
        return self.root / "plans" / f"{name}.rlx"

    def remember(self, key: list[object], compute: Callable[[], Any]) -> Any:
        path, name = self.root / "cache.json", " ".join(map(str, key))
        if name not in read_json(path):
            value = compute()  # It may remember something itself.
            write_json(path, read_json(path) | {name: value})
        return read_json(path)[name]
