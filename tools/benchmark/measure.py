"""The kinds of timing. In each round the peer, the machine's limits and rlxc take a turn.

Read bandwidth can swing by half from one second to the next, so decoding is measured in many
short rounds, with the limits between the two engines. Ratios and shares are taken within a round.
A round that straddles a swing errs high or low, and the median drops it. The bandwidth is the best
of a dozen passes, while the decode rate is a mean, so the share errs low if anything.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .ours import Ours
from .peer import Peer, flags
from .results import RATE, Result, Target

_SHORT_PROMPT = "The lighthouse keeper climbed the stairs at dusk, and"
_PROMPT = (
    "A history of the harbour, chapter three. By the spring of that year the new breakwater was "
    "half built, and the town had begun to argue about who should pay for the rest. The fishermen "
    "said that it sheltered only the grain ships. The merchants answered that"
)
_DECODED_TOKENS = 16
_DEEP_TOKENS = 64
_GENERATED_TOKENS = 96


@dataclass
class Pair:
    """One model, as each engine takes it. A precision of None keeps the stored values."""

    rlxc: Ours
    peer: Peer
    source: Path
    precision: str | None
    gguf: Path
    target: str = "host"

    def plan(self) -> Path:
        return self.rlxc.plan(self.source, self.precision, self.target)


def _least_seconds(kernels: list[Any], limits: dict[str, float]) -> float:
    """What the kernels of a profile would take if each ran at the limit that binds it."""
    return sum(
        float(kernel["bytes"]) / limits["read_bytes_per_second"]
        if kernel["limit"] == "memory"
        else float(kernel["operations"]) / limits[f"{kernel['limit']}_operations_per_second"]
        for kernel in kernels
    )


def prefill(pair: Pair, targets: list[Target], rounds: int, *, tokens: int = 512) -> Result:
    plan = pair.plan()
    settings = pair.peer.settings(pair.gguf, "prefill" if tokens <= 512 else "long prefill")
    profile = pair.rlxc.report("profile", plan, "--prefill", tokens, "--decode", 0, "--repeat", 1)
    result = Result(RATE, targets, detail=" ".join(flags(settings)))
    for _ in range(rounds):
        result.peer.append(pair.peer.rate(pair.gguf, settings, prefill=tokens))
        result.limits.append(limits := pair.rlxc.limits(plan))
        rate = pair.rlxc.bench(plan, prefill=tokens)["prefill_tokens_per_second"]
        result.ours.append(rate)
        result.shares.append(_least_seconds(profile["prefill"]["kernels"], limits) * rate / tokens)
    return result


def decode(pair: Pair, targets: list[Target], rounds: int) -> Result:
    plan, settings = pair.plan(), pair.peer.settings(pair.gguf, "decode")
    result = Result(RATE, targets, detail=" ".join(flags(settings)))
    for _ in range(rounds):
        result.peer.append(pair.peer.rate(pair.gguf, settings, decode=_DECODED_TOKENS))
        result.limits.append(limits := pair.rlxc.limits(plan))
        report = pair.rlxc.bench(plan, decode=_DECODED_TOKENS)
        result.ours.append(report["decode_tokens_per_second"])
        result.shares.append(report["decode_bytes_per_second"] / limits["read_bytes_per_second"])
    return result


def deep_decode(pair: Pair, targets: list[Target], rounds: int, *, depth: int) -> Result:
    """It has no share: filling the cache puts many seconds between it and any limit."""
    plan, settings = pair.plan(), pair.peer.settings(pair.gguf, "deep decode")
    result = Result(RATE, targets, detail=" ".join(flags(settings)))
    for _ in range(rounds):
        result.peer.append(pair.peer.rate(pair.gguf, settings, decode=_DEEP_TOKENS, depth=depth))
        report = pair.rlxc.bench(plan, decode=_DEEP_TOKENS, depth=depth)
        result.ours.append(report["decode_tokens_per_second"])
    return result


def generate(pair: Pair, targets: list[Target], rounds: int, *, greedy: bool) -> Result:
    plan, settings = pair.plan(), pair.peer.settings(pair.gguf, "decode")
    result = Result(RATE, targets, detail=" ".join(flags(settings)))
    for _ in range(rounds):
        result.peer.append(
            pair.peer.generate(pair.gguf, pair.source, _PROMPT, _GENERATED_TOKENS, greedy=greedy)
        )
        reply = pair.rlxc.generate(plan, _PROMPT, _GENERATED_TOKENS, greedy=greedy)
        result.ours.append(reply.tokens_per_second)
    return result


def sampler_share(pair: Pair, targets: list[Target], rounds: int) -> Result:
    reports = [pair.rlxc.bench(pair.plan(), decode=_DECODED_TOKENS) for _ in range(rounds)]
    return Result("%", targets, [100 * report["sampler_share"] for report in reports])


def first_token(pair: Pair, targets: list[Target], rounds: int) -> Result:
    plan, result = pair.plan(), Result("ms", targets, detail="--no-warmup -c 512")
    for _ in range(1 + rounds):
        result.peer.append(1000 * pair.peer.seconds_to_first_token(pair.gguf, _SHORT_PROMPT))
        result.ours.append(1000 * pair.rlxc.seconds_to_first_token(plan, _SHORT_PROMPT))
    # The first round only brings the files into the page cache.
    del result.peer[0], result.ours[0]
    return result


def compile_time(pair: Pair, targets: list[Target], rounds: int) -> Result:
    runs = [pair.rlxc.compile(pair.source, pair.precision) for _ in range(rounds)]
    return Result("s", targets, [finished.seconds for finished in runs])


def spare_memory(pair: Pair, targets: list[Target], rounds: int) -> Result:
    """The peak resident memory of a run, less the plan's size and the keys and values in use."""
    plan, result = pair.plan(), Result("MB", targets)
    info = pair.rlxc.inspect(plan)
    for _ in range(rounds):
        reply = pair.rlxc.generate(plan, " ".join([_PROMPT] * 3), _DECODED_TOKENS, greedy=True)
        cache = sum(
            cache["bytes_per_token"] * min(cache["window"] or reply.tokens, reply.tokens)
            for cache in info["caches"]
        )
        result.ours.append((reply.peak_bytes - info["file_bytes"] - cache) / 1e6)
        result.detail = (
            f"peak {reply.peak_bytes / 1e6:.0f} MB, plan {info['file_bytes'] / 1e6:.0f} MB, "
            f"cache {cache / 1e6:.0f} MB for {reply.tokens} tokens"
        )
    return result
