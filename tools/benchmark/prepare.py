"""Fills the work folder with the inputs of both engines. What is there already is kept."""

from functools import partial
from pathlib import Path

from .checkpoints import SHAPES, map_tensors, write_random
from .convert import write_gguf
from .peer import Peer
from .process import BenchmarkError
from .workspace import PEER_TYPES, Workspace, make

# No row needs the peer's other files of these, which would take 12 GB.
_ONLY_Q8 = {"gemma4-e2b"}


def _link(link: Path, target: Path) -> None:
    target = target.resolve(strict=True)
    if link.resolve() == target:
        return
    if link.is_symlink():
        raise BenchmarkError(f"{link} was prepared from {link.resolve()}. Use a new work folder.")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)


def _write_peer_files(
    work: Workspace, peer: Peer, model: str, quantized: tuple[str, ...] = ("q8", "q4")
) -> None:
    source = work.gguf(model, "bf16")
    make(source, partial(write_gguf, work.folder(model)))
    for precision in quantized:
        make(work.gguf(model, precision), partial(peer.quantize, PEER_TYPES[precision], source))


def prepare_random(work: Workspace, peer: Peer, model: str) -> None:
    make(work.folder(model), partial(write_random, SHAPES[model]))
    if model not in _ONLY_Q8:
        _write_peer_files(work, peer, model)
    elif not work.gguf(model, "q8").exists():
        _write_peer_files(work, peer, model, ("q8",))
        work.gguf(model, "bf16").unlink()


def prepare_real(work: Workspace, peer: Peer, model: str, folder: Path) -> None:
    map_tensors(folder)  # A wrong folder must not be linked.
    _link(work.folder(model), folder)
    make(work.gguf(model, "f32"), partial(write_gguf, folder, f32=True))
    _write_peer_files(work, peer, model)


def prepare_gguf(work: Workspace, file: Path) -> None:
    _link(work.given / file.name, file)


def prepare_text(work: Workspace, file: Path) -> None:
    """The engines differ on byte-order marks, CRLF and last newlines, so the copy has none."""
    text = file.read_text("utf-8-sig").rstrip("\n").encode()
    if not work.text.exists() or work.text.read_bytes() != text:
        work.root.mkdir(parents=True, exist_ok=True)
        work.text.write_bytes(text)
