"""The table: each row's work, models and targets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path

from . import measure, quality
from .measure import Pair
from .ours import Ours
from .peer import Peer
from .results import Result, Target
from .workspace import PEER_TYPES

_MODELS = {
    "gemma-270m": "Gemma 3 270M",
    "gemma-1b": "Gemma 3 1B",
    "gemma4-e2b": "Gemma 4 E2B",
    "llama-1b": "Llama 3.2 1B",
    "real-gemma": "real Gemma 3 270M",
    "smollm2": "SmolLM2 135M",
}
_GEMMAS = ("gemma-270m", "gemma-1b")
_REAL = ("real-gemma", "smollm2")
_ALL = ("bf16", "q8", "q4")
_QUANTIZED = ("q8", "q4")
_AHEAD = Target("ratio", ">", 1)


def _times(ratio: float) -> Target:
    return Target("ratio", "≥", ratio)


@dataclass
class Work:
    name: str
    label: str
    measure: Callable[[Pair, list[Target], int], Result]
    rounds: int
    needs: list[Path] = field(default_factory=list)


@dataclass
class Row:
    work: Work
    subject: str
    subject_label: str
    pair: Pair
    targets: list[Target]

    @property
    def name(self) -> str:
        return f"{self.work.name}/{self.subject}"

    def missing_inputs(self) -> list[Path]:
        inputs = [self.pair.source, self.pair.gguf, *self.work.needs]
        return [path for path in inputs if not path.exists()]

    def measure(self, rounds: int | None) -> Result:
        result = self.work.measure(self.pair, self.targets, rounds or self.work.rounds)
        return replace(result, name=self.name, label=f"{self.work.label}, {self.subject_label}")


def all_rows(rlxc: Ours, peer: Peer, avx2_peer: Peer | None) -> Iterator[Row]:
    files = peer.work

    def row(work: Work, model: str, precision: str, *targets: Target) -> Row:
        pair = Pair(rlxc, peer, files.folder(model), precision, files.gguf(model, precision))
        label = f"{_MODELS[model]}, {precision}"
        return Row(work, f"{model}/{precision}", label, pair, list(targets))

    # These come first: later rows reuse the plans, and make this process's own memory grow.
    compiling = Work("compile", "Compile", measure.compile_time, 1)
    memory = Work("memory", "Memory beyond plan and cache", measure.spare_memory, 1)
    for work, most in ((compiling, 20), (memory, 100)):
        for precision in _ALL:
            yield row(work, "gemma-1b", precision, Target("ours", "≤", most))

    prefill = Work("prefill-512", "Prefill 512", measure.prefill, 3)
    for model, precision in product(_GEMMAS, _ALL):
        yield row(prefill, model, precision, _times(1.1 if precision == "bf16" else 2))
    # One round of the larger model takes minutes, and so evens out the machine's swings itself.
    for (model, rounds), precision in product(zip(_GEMMAS, (3, 1), strict=True), _QUANTIZED):
        work = Work("prefill-4096", "Prefill 4,096", partial(measure.prefill, tokens=4096), rounds)
        yield row(work, model, precision, _times(2))

    same_file = replace(prefill, name="prefill-gguf", label="Prefill 512 of the same GGUF")
    ggufs = {path: path.stem for path in sorted(files.given.glob("*"))}
    for model, precision in (("gemma-270m", "q8"), ("gemma-270m", "q4"), ("gemma-1b", "q4")):
        ggufs[files.gguf(model, precision)] = f"{_MODELS[model]}, {PEER_TYPES[precision]}"
    for path, label in ggufs.items():
        yield Row(same_file, path.stem, label, Pair(rlxc, peer, path, None, path), [_times(1.6)])

    decode = Work("decode", "Decode", measure.decode, 9)
    for model, precision in product(_GEMMAS, _ALL):
        lead = _times(1.5) if (model, precision) == ("gemma-1b", "q4") else _AHEAD
        yield row(decode, model, precision, lead, Target("share", "≥", 0.9))

    yield row(prefill, "gemma4-e2b", "q8", _times(3))
    yield row(decode, "gemma4-e2b", "q8", _AHEAD, Target("share", "≥", 0.9))

    for kind, precision in product(("greedy", "sampled"), _ALL):
        generate = partial(measure.generate, greedy=kind == "greedy")
        work = Work(f"generate-{kind}", f"Generate, {kind}", generate, 5)
        yield row(work, "real-gemma", precision, _times(1.7 if precision == "q8" else 2))
    sampler = Work("sampler", "Sampler's part of a step", measure.sampler_share, 3)
    for precision in _ALL:
        yield row(sampler, "real-gemma", precision, Target("ours", "≤", 3))

    deep = Work("depth-8192", "Decode at depth 8,192", partial(measure.deep_decode, depth=8192), 3)
    yield row(deep, "gemma-270m", "q8", _AHEAD)

    both = (prefill, replace(decode, rounds=5))
    if avx2_peer:
        for work, precision in product(both, _QUANTIZED):
            work = replace(work, name=f"avx2-{work.name}", label=f"{work.label} with AVX2")
            plain = row(work, "gemma-270m", precision, _AHEAD)
            yield replace(plain, pair=replace(plain.pair, peer=avx2_peer, target="x86-64-v3"))
    others = (("smollm2", "q8"), ("smollm2", "q4"), ("llama-1b", "q4"))
    for work, (model, precision) in product(both, others):
        yield row(work, model, precision, _AHEAD)

    start = Work("first-token", "Start to first token", measure.first_token, 7)
    for model, precision in product(_REAL, _ALL):
        yield row(start, model, precision, Target("ratio", "≤", 0.5))

    divergence = Work("kl", "Mean KL divergence", quality.divergence, 1, [files.text])
    reading = Work("bytes", "Weights read a token", quality.bytes_read, 1)
    for model, precision in product(_REAL, _QUANTIZED):
        most_loss = Target("ratio", "≤", 1.1 if precision == "q8" else 1)
        yield row(divergence, model, precision, most_loss)
        yield row(reading, model, precision, Target("ratio", "≤", 1))
