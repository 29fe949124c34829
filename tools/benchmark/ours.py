"""Drives rlxc and rlx."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .process import BenchmarkError, Finished, run, seconds_to_first_output
from .workspace import Workspace, identity


@dataclass
class Reply:
    """`tokens` counts the prompt's too."""

    tokens: int
    tokens_per_second: float
    peak_bytes: int


@dataclass
class Ours:
    binaries: Path
    work: Workspace
    threads: int

    def command(self, name: str, *arguments: object) -> list[object]:
        program = "rlxc" if name in ("compile", "verify") else "rlx"
        return [self.binaries / program, name, *arguments, "--threads", self.threads]

    def report(self, name: str, *arguments: object) -> Any:
        """What `bench`, `profile` or `verify` prints."""
        return json.loads(run(self.command(name, *arguments, "--json")).out)

    def inspect(self, plan: Path) -> Any:
        return json.loads(run([self.binaries / "rlx", "inspect", plan, "--json"]).out)

    def tokenize(self, plan: Path, text: Path) -> list[int]:
        return list(json.loads(run([self.binaries / "rlx", "tokenize", plan, "--file", text]).out))

    def limits(self, plan: Path) -> dict[str, float]:
        return dict(self.report("profile", plan, "--prefill", 0, "--decode", 0)["limits"])

    def bench(self, plan: Path, *, prefill: int = 0, decode: int = 0, depth: int = 0) -> Any:
        sizes = ["--prefill", prefill, "--decode", decode, "--depth", depth]
        return self.report("bench", plan, *sizes, "--repeat", 1)

    def _names(self, model: Path, precision: str | None, target: str) -> tuple[Path, Path, str]:
        """The plan, a file that says what it was made from, and what that should say."""
        plan = self.work.plan(f"{model.name}-{precision or 'stored'}-{target}")
        stamp = f"{identity(self.binaries / 'rlxc')} {identity(model)}"
        return plan, plan.with_suffix(".stamp"), stamp

    def compile(self, model: Path, precision: str | None, target: str = "host") -> Finished:
        plan, stamp_file, stamp = self._names(model, precision, target)
        plan.parent.mkdir(exist_ok=True)
        flags = ["--target", target, *(["--precision", precision] if precision else [])]
        finished = run(self.command("compile", model, "-o", plan, *flags))
        stamp_file.write_text(stamp)
        return finished

    def plan(self, model: Path, precision: str | None, target: str = "host") -> Path:
        """Compiles, unless this very rlxc has done so before."""
        plan, stamp_file, stamp = self._names(model, precision, target)
        if not (plan.exists() and stamp_file.exists() and stamp_file.read_text() == stamp):
            self.compile(model, precision, target)
        return plan

    def _run(self, plan: Path, prompt: str, tokens: int, *flags: object) -> list[object]:
        fixed = ["--raw", "--no-speculation", "--seed", 1]
        return self.command("run", plan, prompt, *fixed, "--max-tokens", tokens, *flags)

    def generate(self, plan: Path, prompt: str, tokens: int, *, greedy: bool) -> Reply:
        sampling = ["--temperature", 0] if greedy else []
        finished = run(self._run(plan, prompt, tokens, "--stats", *sampling))
        stats = re.search(r"prompt: (\d+) tokens.*reply: (\d+) tokens, ([\d.]+)", finished.err)
        if not stats or int(stats[2]) < tokens // 4:
            raise BenchmarkError(f"the reply of {plan} is too short to time: {finished.err}")
        return Reply(int(stats[1]) + int(stats[2]), float(stats[3]), finished.peak_bytes)

    def seconds_to_first_token(self, plan: Path, prompt: str) -> float:
        return seconds_to_first_output(self._run(plan, prompt, 1, "--temperature", 0))
