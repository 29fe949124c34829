"""Drives the built programs of ik_llama.cpp, and finds its best settings."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .checkpoints import read_json, stop_tokens
from .process import BenchmarkError, note, run, seconds_of_output, seconds_to_first_output
from .workspace import Workspace, identity

# Flags of llama-bench and their values.
Settings = dict[str, str]

FIRST_GUESS = {"-rtr": "1", "-fa": "1", "-mqkv": "0", "-no-fug": "0", "-ub": "512"}
_SWITCHES = [{"-rtr": "0"}, {"-fa": "0"}, {"-mqkv": "1"}, {"-no-fug": "1"}]
_ATTENTION = [{"-fa": "0"}, {"-fa": "1"}]
_CACHES = [{"-ctk": "q8_0"}, {"-ctk": "q8_0", "-ctv": "q8_0"}, {"-ctk": "bf16", "-ctv": "bf16"}]


@dataclass
class _Search:
    """Each of `changes` is tried on a short `trial`, starting from the best for another work."""

    trial: dict[str, int]
    changes: list[Settings]
    start: str | None = None


_SEARCHES = {
    "prefill": _Search({"prefill": 512}, [*_SWITCHES, {"-ub": "256"}]),
    "long prefill": _Search({"prefill": 1024}, [{"-fa": "1"}, {"-ub": "1024"}], "prefill"),
    "decode": _Search({"decode": 16}, _SWITCHES),
    "deep decode": _Search({"decode": 32, "depth": 4096}, [*_ATTENTION, *_CACHES], "decode"),
}


def best_settings(
    start: Settings, changes: list[Settings], rate: Callable[[Settings], float]
) -> Settings:
    """Timings are noisy, so a change is kept only if it wins twice."""
    best, best_rate = start, rate(start)
    for change in changes:
        other = best | change
        try:
            if other == best or rate(other) <= best_rate:
                continue
        except BenchmarkError:
            continue  # Not every build and model has every setting.
        best_rate, other_rate = rate(best), rate(other)
        if other_rate > best_rate:
            best, best_rate = other, other_rate
    return best


def flags(settings: Settings) -> list[str]:
    return [word for pair in settings.items() for word in pair]


def _sampling_flags(folder: Path) -> list[object]:
    """The checkpoint's defaults, with no stage that it does not ask for."""
    defaults = read_json(folder / "generation_config.json")
    if not defaults.get("do_sample"):
        return ["--temp", 0]
    stages = ["top_k", *(name for name in ("top_p", "min_p") if name in defaults), "temperature"]
    return [
        *("--samplers", ";".join(stages), "--temp", defaults.get("temperature", 1)),
        *("--top-k", defaults.get("top_k", 50), "--top-p", defaults.get("top_p", 1)),
        *("--min-p", defaults.get("min_p", 0)),
        *("--repeat-penalty", defaults.get("repetition_penalty", 1)),
    ]


@dataclass
class Peer:
    binaries: Path
    work: Workspace
    threads: int

    def command(self, program: str, model: Path, *arguments: object) -> list[object]:
        return [self.binaries / f"llama-{program}", "-m", model, "-t", self.threads, *arguments]

    def remember(self, key: list[object], compute: Callable[[], Any]) -> Any:
        build = identity(self.binaries / "llama-bench")
        return self.work.remember([*key, build, self.threads], compute)

    def quantize(self, kind: str, source: Path, path: Path) -> None:
        run([self.binaries / "llama-quantize", source, path, kind, self.threads])

    def rate(
        self, model: Path, settings: Settings, *, prefill: int = 0, decode: int = 0, depth: int = 0
    ) -> float:
        """Tokens a second, for either a prefill or decoding."""
        sizes: list[object] = ["-p", prefill, "-n", 0 if depth else decode]
        sizes += ["-gp", f"{depth},{decode}"] if depth else []
        command = self.command("bench", model, *sizes, *flags(settings), "-r", 1, "-o", "json")
        return float(json.loads(run(command).out)[0]["avg_ts"])

    def settings(self, model: Path, work: str) -> Settings:
        """The best for one of _SEARCHES."""
        search = _SEARCHES[work]

        def find() -> Settings:
            start = self.settings(model, search.start) if search.start else FIRST_GUESS
            note(f"  Finding the peer's best settings for {work} of {model.name}")
            return best_settings(
                start, search.changes, lambda settings: self.rate(model, settings, **search.trial)
            )

        return dict(self.remember([work, identity(model)], find))

    def _cli(self, model: Path, prompt: str, tokens: int, *arguments: object) -> list[object]:
        # It clears its whole context at the start, so that is kept small.
        fixed = ["-c", 512, "--seed", 1, "--no-display-prompt", "--log-disable"]
        return self.command("cli", model, "-p", prompt, "-n", tokens, *fixed, *arguments)

    def generate(
        self, model: Path, folder: Path, prompt: str, tokens: int, *, greedy: bool
    ) -> float:
        """Tokens a second after the first. The peer's own figure leaves its sampler out."""
        settings = self.settings(model, "decode")
        arguments: list[object] = ["-fa", settings["-fa"]]
        arguments += [flag for flag in ("-rtr", "-mqkv", "-no-fug") if settings[flag] == "1"]
        arguments += ["--temp", 0] if greedy else _sampling_flags(folder)
        for token in set(stop_tokens(folder)):
            arguments += ["--logit-bias", f"{token}-inf"]
        return (tokens - 1) / seconds_of_output(self._cli(model, prompt, tokens, *arguments))

    def seconds_to_first_token(self, model: Path, prompt: str) -> float:
        """With the file mapped, nothing repacked and no warm-up run."""
        return seconds_to_first_output(self._cli(model, prompt, 1, "--temp", 0, "--no-warmup"))
