"""Runs rlxc and rlx as a user would, and edits checkpoints."""

import contextlib
import json
import os
import pty
import select
import subprocess
import termios
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

DATA = Path(__file__).parent.parent / "data"


@dataclass
class Program:
    path: Path
    # Kept out of failure reports, as it may hold the user's tokens.
    env: dict[str, str] = field(repr=False)

    def command(self, *args: object) -> list[str]:
        return [str(self.path), *map(str, args)]

    def call(self, *args: object, stdin: bytes = b"", **options) -> subprocess.CompletedProcess:
        options.setdefault("stdout", subprocess.PIPE)
        return subprocess.run(
            self.command(*args),
            input=stdin,
            stderr=subprocess.PIPE,
            env=self.env,
            timeout=120,
            **options,
        )

    def start(self, *args: object, **options) -> subprocess.Popen:
        streams = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return subprocess.Popen(self.command(*args), env=self.env, **(streams | options))

    def __call__(self, *args: object, **options) -> str:
        """The output of a command that must succeed."""
        done = self.call(*args, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def error(self, *args: object, status: int = 1, **options) -> str:
        """The message of a command that must fail with `status` and print no result."""
        done = self.call(*args, **options)
        assert (done.returncode, done.stdout or b"") == (status, b""), done.stderr.decode()
        _, prefix, message = done.stderr.decode().partition("error: ")
        assert prefix
        return message


class Terminal:
    """A program on a pseudo-terminal."""

    def __init__(self, program, *args, size: tuple[int, int] = (0, 0)):
        self.screen, inner = pty.openpty()
        termios.tcsetwinsize(inner, size)
        self.process = program.start(*args, stdin=inner, stdout=inner, stderr=inner)
        os.close(inner)
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)

    def type(self, text: str) -> None:
        os.write(self.screen, text.encode())

    def until(self, marker: bytes) -> bytes:
        """What the screen shows before the next `marker`."""
        while marker not in self.unread:
            assert select.select([self.screen], [], [], 60)[0], self.unread
            self.unread += os.read(self.screen, 1 << 16)
        before, _, self.unread = self.unread.partition(marker)
        return before

    def rest(self) -> bytes:
        """What the screen shows until the program ends."""
        with contextlib.suppress(OSError):  # How a pseudo-terminal reports its end.
            while select.select([self.screen], [], [], 60)[0]:
                self.unread += os.read(self.screen, 1 << 16)
        return self.unread


def isolated_env(home: Path) -> dict[str, str]:
    """An environment with none of the user's caches, tokens or proxies, and no network."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "HF_HUB_OFFLINE": "1"}


def write_ids(path: Path, ids, dtype=np.int64) -> Path:
    save_file({"input_ids": np.array(ids, dtype)}, path)
    return path


def evaluate(program: Program, plan: Path, source: Path, folder: Path, *flags: object) -> dict:
    program("eval", plan, "-i", source, "-o", folder / "out.safetensors", *flags)
    return load_file(folder / "out.safetensors")


def edit_json(path: Path, **changes: object) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_header(path: Path, change: Callable[[dict], object]) -> None:
    """Changes the header of a safetensors file, and keeps its data."""
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    change(header)
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data[end:])
