"""What quantizing loses, and what it saves. These figures do not vary, so they take one round.

Each engine is compared with its own logits at f32, on the second halves of the same windows.
The peer stores its base in 16 bits and leaves out tokens less likely than e^-16. On Gemma 3 270M
that raises its figure by about 0.5% at Q8_0 and 0.1% at Q4_0.
"""

import re
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from .measure import Pair
from .peer import Peer
from .process import BenchmarkError, run
from .results import Result, Target
from .workspace import identity

_WINDOW = 512
_WINDOWS = 16


def _peer_divergences(peer: Peer, model: str) -> dict[str, Any]:
    """Both types at once, as the file of log-probabilities that they share takes gigabytes."""
    figures: dict[str, Any] = {}
    with tempfile.NamedTemporaryFile(dir=peer.work.root) as base:

        def perplexity(precision: str, *arguments: object) -> str:
            text = ["-f", peer.work.text, "--no-escape", "-c", _WINDOW, "-b", _WINDOW]
            common = [*text, "--chunks", _WINDOWS, "--kl-divergence-base", base.name]
            file = peer.work.gguf(model, precision)
            return run(peer.command("perplexity", file, *common, "--log-disable", *arguments)).out

        # The nearest that the peer comes to f32 throughout: its cached values stay f16.
        perplexity("f32", "-fa", 0, "-ctk", "f32")
        # The tokens follow an 8-byte mark and three sizes.
        tokens = np.fromfile(base.name, np.int32, _WINDOW * _WINDOWS, offset=20)
        figures["tokens"] = " ".join(map(str, tokens))
        for precision in ("q8", "q4"):
            out = perplexity(precision, "--kl-divergence")
            means = re.search(r"^Mean PPL\(base\) *: *(\S+).*^Mean +KLD: *(\S+)", out, re.M | re.S)
            if not means:
                raise BenchmarkError(f"llama-perplexity gave no KL divergence for {model}:\n{out}")
            figures |= {"base_perplexity": float(means[1]), precision: float(means[2])}
    return figures


def divergence(pair: Pair, targets: list[Target], rounds: int) -> Result:
    plan, text, count = pair.plan(), pair.peer.work.text, _WINDOW * _WINDOWS
    tokens = pair.rlxc.tokenize(plan, text)
    if len(tokens) < count:
        raise BenchmarkError(f"{text} has {len(tokens)} tokens, but {count} are needed")
    key: list[object] = ["divergence", identity(pair.source), identity(text)]
    peer = pair.peer.remember(key, lambda: _peer_divergences(pair.peer, pair.source.name))
    if peer["tokens"] != " ".join(map(str, tokens[:count])):
        raise BenchmarkError(f"the engines cut {text} into different tokens. Use another text.")
    windows = ["--tokens", count, "--window", _WINDOW, "--second-half"]
    ours = pair.rlxc.report("verify", plan, pair.source, "--text", text, *windows)
    # They agree only if both engines score the same tokens with the same model.
    bases = ours["reference_perplexity"], peer["base_perplexity"]
    detail = f"{ours['scored_tokens']} tokens scored; perplexity at f32 {bases[0]:.3f}, "
    detail += f"the peer's {bases[1]:.3f}"
    if abs(bases[0] / bases[1] - 1) > 0.01:
        raise BenchmarkError(f"the engines disagree on {pair.source}: {detail}")
    return Result("nats", targets, [ours["kl_mean"]], [peer[pair.precision]], detail=detail)


def _peer_bytes(path: Path) -> int:
    """A step reads every tensor, but only one row of an embedding that is not also the head."""
    sizes = {tensor.name: int(tensor.n_bytes) for tensor in gguf.GGUFReader(path).tensors}
    return sum(sizes.values()) - (sizes["token_embd.weight"] if "output.weight" in sizes else 0)


def bytes_read(pair: Pair, targets: list[Target], rounds: int) -> Result:
    ours = pair.rlxc.inspect(pair.plan())["weight_bytes_per_step"]
    peer = pair.peer.work.remember(["bytes", identity(pair.gguf)], lambda: _peer_bytes(pair.gguf))
    return Result("MB", targets, [ours / 1e6], [peer / 1e6])
