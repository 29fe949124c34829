"""Runs the programs under test, and times them from outside."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO


class BenchmarkError(Exception):
    """A failure whose message is all that the user needs."""


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def count(word: str) -> int:
    """The type of a flag that counts something."""
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word} is not a positive whole number")
    return int(word)


@dataclass
class Finished:
    out: str
    err: str
    seconds: float
    # Linux counts this process's own peak too, which must therefore stay the smaller.
    peak_bytes: int


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


@contextmanager
def _started(
    command: list[object], out: IO[bytes] | int, err: IO[bytes]
) -> Iterator[subprocess.Popen[bytes]]:
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=out, stderr=err) as process:
        yield process
    if status := process.returncode:
        raise BenchmarkError(f"{shlex.join(words)} ended with {status}:\n{_text(err)[-1000:]}")


def run(command: list[object]) -> Finished:
    # Files, as reading a pipe would take a core from the program for each token that it prints.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        with _started(command, out, err) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        return Finished(_text(out), _text(err), seconds, usage.ru_maxrss * 1024)


def seconds_to_first_output(command: list[object]) -> float:
    with tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        with _started(command, subprocess.PIPE, err) as process:
            assert process.stdout
            first = process.stdout.read(1)
            seconds = time.perf_counter() - start
            process.stdout.read()
    if not first:
        raise BenchmarkError(f"{command[0]} printed nothing")
    return seconds


def seconds_of_output(command: list[object]) -> float:
    """From the program's first write to its last, by the times of the file that it writes to."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with _started(command, out, err) as process:
            while not (first := os.fstat(out.fileno())).st_size and process.poll() is None:
                time.sleep(0.001)
        seconds = os.fstat(out.fileno()).st_mtime - first.st_mtime
    if seconds <= 0:
        raise BenchmarkError(f"{command[0]} printed too little to time")
    return seconds
