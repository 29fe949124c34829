"""Times LLaDA2's original PyTorch code and rlxc at bf16 side by side, on the CPU.

    python -m tools.benchmark.diffusion TIDE_CHECKOUT CHECKPOINT

It needs a Python with torch, and with the transformers that the checkout's requirements.txt names.
Both engines continue the same random prompt greedily. No confidence passes a threshold of 1, so
both take exactly the given steps for each block. The peer is timed around `generate` alone, and
rlxc as a whole process, loading included.
"""

import argparse
import importlib
import itertools
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
from safetensors.numpy import load_file, save_file

from .checkpoints import read_json
from .process import BenchmarkError, count, note, run

_BLOCK = 32


@dataclass
class Job:
    prompt: list[int]
    blocks: int
    steps: int
    mask: int
    threads: int
    peer_dtype: str


@dataclass
class Timing:
    seconds: float
    tokens: list[int]


@dataclass(frozen=True)
class Settings:
    """What the peer's speed may depend on."""

    attention: str
    onednn: bool


def _time_original(
    checkout: Path, checkpoint: Path, job: Job, choices: list[Settings]
) -> tuple[Settings, Timing]:
    """Tries a step with each choice, which also warms up, and does the job with the fastest."""
    sys.path.insert(0, str(checkout))
    sys.dont_write_bytecode = True
    torch = importlib.import_module("torch")
    original = importlib.import_module("model.modeling_llada2_moe")
    torch.set_num_threads(job.threads)
    dtype = getattr(torch, job.peer_dtype)
    model = original.LLaDA2MoeModelLM.from_pretrained(checkpoint, dtype=dtype).eval()
    for _, layer in model.moe_layers:
        layer.gpu_expert_budget = 0  # Or the first block would move experts to a GPU.
    passes: list[None] = []
    model.lm_head.register_forward_hook(lambda *_: passes.append(None))

    def generate(settings: Settings, blocks: int, steps: int) -> Timing:
        model.config._attn_implementation = settings.attention
        torch.backends.mkldnn.enabled = settings.onednn
        passes.clear()
        start = time.perf_counter()
        with torch.inference_mode():
            tokens, _ = model.generate(
                torch.tensor([job.prompt]),
                gen_length=blocks * _BLOCK,
                block_length=_BLOCK,
                steps=steps,
                threshold=1.0,
                mask_id=job.mask,
                eos_id=-1,
            )
        seconds = time.perf_counter() - start
        if len(passes) != blocks * steps:
            raise BenchmarkError(f"the peer took {len(passes)} steps, not {blocks * steps}")
        return Timing(seconds, tokens[0].tolist())

    if len(choices) > 1:
        generate(choices[0], 1, 1)  # The first use of a weight is slow, whatever the settings.
    best = min(choices, key=lambda settings: generate(settings, 1, 1).seconds)
    return best, generate(best, job.blocks, job.steps)


def _time_ours(rlx: Path, plan: Path, job: Job, folder: Path) -> Timing:
    source, result = folder / "in.safetensors", folder / "out.safetensors"
    save_file({"input_ids": np.array(job.prompt, np.int64)}, source)
    command: list[object] = [rlx, "eval", plan, "-i", source, "-o", result]
    command += ["--generate", job.blocks * _BLOCK, "--block-length", _BLOCK, "--steps", job.steps]
    command += ["--threshold", 1, "--mask-id", job.mask, "--threads", job.threads]
    return Timing(run(command).seconds, load_file(result)["tokens"].tolist())


def _compare(arguments: argparse.Namespace, folder: Path) -> dict[str, object]:
    if not (arguments.checkout / "model/modeling_llada2_moe.py").exists():
        raise BenchmarkError(f"{arguments.checkout} is not a checkout of ims-kdks/TIDE")
    plan = arguments.plan or folder / "llada2.rlx"
    if not plan.exists():
        note(f"Compiling {plan}")
        rlxc = arguments.binaries / "rlxc"
        run([rlxc, "compile", arguments.checkpoint, "-o", plan, "--precision", "bf16"])
    rlx = arguments.binaries / "rlx"
    if json.loads(run([rlx, "inspect", plan, "--json"]).out)["precision"] != "bf16":
        raise BenchmarkError(f"{plan} is not a bf16 plan")

    # Any id will do for the mask, as the time does not depend on what the text means.
    mask = min(156895, read_json(arguments.checkpoint / "config.json")["vocab_size"] - 1)
    prompt = np.random.default_rng(1).integers(mask, size=256).tolist()
    job = Job(
        prompt, arguments.blocks, arguments.steps, mask, arguments.threads, arguments.peer_dtype
    )
    # The peer's mask is always bf16, which sdpa refuses beside f32.
    attentions = ("sdpa", "eager") if job.peer_dtype == "bfloat16" else ("eager",)
    choices = [Settings(*pair) for pair in itertools.product(attentions, (True, False))]
    peer, ours = [], []
    for _ in range(arguments.rounds):
        # A process of its own, so that the peer's memory and threads are gone when rlxc runs.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            task = pool.submit(
                _time_original, arguments.checkout, arguments.checkpoint, job, choices
            )
            best, timing = task.result()
        choices = [best]
        peer.append(timing)
        _time_ours(rlx, plan, job, folder)  # Brings the plan into the page cache.
        ours.append(_time_ours(rlx, plan, job, folder))
        note(f"PyTorch {peer[-1].seconds:.3f} s, rlxc {ours[-1].seconds:.3f} s")
    return {
        "prompt_tokens": len(prompt),
        "tokens": job.blocks * _BLOCK,
        "steps": job.blocks * job.steps,
        "threads": job.threads,
        "peer_settings": vars(choices[0]) | {"dtype": job.peer_dtype},
        "peer_seconds": [timing.seconds for timing in peer],
        "rlxc_seconds": [timing.seconds for timing in ours],
        "speedup": median(a.seconds / b.seconds for a, b in zip(peer, ours, strict=True)),
        "equal_tokens": int(np.sum(np.equal(peer[0].tokens, ours[0].tokens))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("checkout", type=Path, help="a checkout of ims-kdks/TIDE, which has the original code")
    add("checkpoint", type=Path, help="a LLaDA2 folder")
    add("--binaries", type=Path, default=Path("build/bin"), help="where rlxc and rlx are")
    add("--plan", type=Path, help="the checkpoint's bf16 plan, compiled there if it is absent")
    add("--blocks", type=count, default=1, help="blocks of 32 tokens to generate (1)")
    add("--steps", type=count, default=32, choices=range(1, 33), metavar="N", help="a block (32)")
    dtypes = ("bfloat16", "float32")
    add("--peer-dtype", choices=dtypes, default=dtypes[0], help="f32 can be its faster one")
    add("--rounds", type=count, default=3, help="turns for each engine (3)")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(_compare(arguments, Path(folder)), indent=1))
    except (BenchmarkError, ImportError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
