"""Times an image encoder in rlxc, PyTorch, OpenVINO and ONNX Runtime side by side.

    python -m tools.benchmark.vision WORK CHECKPOINT

It needs a Python with torch, transformers, onnx, onnxruntime, openvino and nncf. The peers' files
and the plans are kept in WORK. Every engine gets pixel values of a fixed shape and the same
threads. "float" is bf16 where a peer has it for this processor, and otherwise f32.
"""

import argparse
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from .process import BenchmarkError, count, note, run

# Gives images a second.
Engine = Callable[[], float]

_BATCHES = (1, 8)
_PAIRS = [
    ("rlxc bf16", "PyTorch bf16"),
    ("rlxc q8", "PyTorch bf16"),
    ("rlxc bf16", "PyTorch f32"),
    ("rlxc bf16", "OpenVINO float"),
    ("rlxc bf16", "ONNX Runtime float"),
    ("rlxc q8", "OpenVINO int8"),
    ("rlxc q8", "OpenVINO int8 weights"),
    ("rlxc q8", "ONNX Runtime int8"),
]


def _timed(call: Callable[[], object], batch: int) -> Engine:
    def measure() -> float:
        call()
        calls, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < 1:
            call()
            calls += 1
        time.sleep(0.3)  # Until its threads have stopped spinning.
        return calls * batch / seconds

    return measure


class Contest:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.checkpoint: Path = arguments.checkpoint
        self.binaries: Path = arguments.binaries
        self.threads: int = arguments.threads
        self.folder: Path = arguments.work / self.checkpoint.name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.torch = importlib.import_module("torch")
        self.torch.set_num_threads(self.threads)
        self.torch.set_grad_enabled(False)
        self.models = {name: self._load(name) for name in ("float32", "bfloat16")}

    def _load(self, dtype: str) -> Any:
        transformers = importlib.import_module("transformers")
        config = transformers.AutoConfig.from_pretrained(self.checkpoint)
        name = "SiglipVisionModel" if "siglip" in config.model_type else config.architectures[0]
        return getattr(transformers, name).from_pretrained(self.checkpoint, dtype=dtype).eval()

    def _file(self, name: str, write: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            note(f"Writing {path}")
            write(path)
        return path

    def _export(self, pixels: Any, path: Path) -> None:
        model = self.models["float32"]
        holder = self.torch.nn.ModuleList([model]).eval()

        def features(x: Any) -> Any:
            result = model(x)
            return result.get("logits", result.get("pooler_output"))

        holder.forward = features
        inputs = (self.torch.from_numpy(pixels),)
        self.torch.onnx.export(holder, inputs, path, input_names=["pixels"], dynamo=False)

    def _pytorch(self, pixels: Any) -> dict[str, Callable[[], object]]:
        x = self.torch.from_numpy(pixels)
        return {
            "PyTorch f32": partial(self.models["float32"], x),
            "PyTorch bf16": partial(self.models["bfloat16"], x.bfloat16()),
        }

    def _openvino(self, pixels: Any, graph: Path) -> dict[str, Callable[[], object]]:
        openvino, nncf = map(importlib.import_module, ("openvino", "nncf"))
        core = openvino.Core()

        def quantize(path: Path) -> None:
            model = nncf.quantize(
                core.read_model(graph),
                nncf.Dataset([pixels]),
                model_type=nncf.ModelType.TRANSFORMER,
                subset_size=1,
            )
            openvino.save_model(model, path)

        def compress(path: Path) -> None:  # Its inputs are then quantized as they come.
            openvino.save_model(nncf.compress_weights(core.read_model(graph)), path)

        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": self.threads}
        files = {
            "float": graph,
            "int8": self._file(f"{graph.stem}-int8.xml", quantize),
            "int8 weights": self._file(f"{graph.stem}-weights.xml", compress),
        }
        return {
            f"OpenVINO {kind}": partial(core.compile_model(path, "CPU", settings), pixels)
            for kind, path in files.items()
        }

    def _onnx_runtime(self, pixels: Any, graph: Path) -> dict[str, Callable[[], object]]:
        runtime = importlib.import_module("onnxruntime")
        quantize = importlib.import_module("onnxruntime.quantization").quantize_dynamic
        small = self._file(
            f"{graph.stem}-int8.onnx",
            lambda path: quantize(graph, path, op_types_to_quantize=["MatMul"]),
        )
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = self.threads
        return {
            f"ONNX Runtime {kind}": partial(
                runtime.InferenceSession(path, settings).run, None, {"pixels": pixels}
            )
            for kind, path in {"float": graph, "int8": small}.items()
        }

    def _ours(self, precision: str, batch: int) -> Engine:
        compile_ = [self.binaries / "rlxc", "compile", self.checkpoint, "--precision", precision]
        plan = self.folder / f"{precision}.rlx"
        run([*compile_, "-o", plan])
        command: list[object] = [self.binaries / "rlx", "bench", plan, "--json", "--batch", batch]
        command += ["--threads", self.threads, "--repeat", max(2, 8 // batch)]
        return lambda: float(json.loads(run(command).out)["images_per_second"])

    def engines(self, batch: int) -> dict[str, Engine]:
        side = self.models["float32"].config.image_size
        pixels = np.random.default_rng(1).standard_normal((batch, 3, side, side), np.float32)
        graph = self._file(f"batch{batch}.onnx", partial(self._export, pixels))
        peers = self._openvino(pixels, graph) | self._onnx_runtime(pixels, graph)
        peers |= self._pytorch(pixels)
        ours = {f"rlxc {precision}": self._ours(precision, batch) for precision in ("bf16", "q8")}
        return ours | {name: _timed(call, batch) for name, call in peers.items()}


def _compare(engines: dict[str, Engine], rounds: int) -> dict[str, object]:
    results = [{name: engine() for name, engine in engines.items()} for _ in range(rounds)]
    return {
        "images_per_second": {name: median(r[name] for r in results) for name in engines},
        "ratios": {f"{a} / {b}": median(r[a] / r[b] for r in results) for a, b in _PAIRS},
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("work", type=Path, help="a folder for the converted models")
    add("checkpoint", type=Path, help="a ViT or SigLIP folder")
    add("--binaries", type=Path, default=Path("build/bin"), help="where rlxc and rlx are")
    add("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="turns (3)")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    os.environ |= {"CI": "true", "NNCF_CI": "1"}  # Or OpenVINO and NNCF report their use.
    try:
        with redirect_stdout(sys.stderr):  # NNCF prints its progress.
            contest = Contest(arguments)
            results = {n: _compare(contest.engines(n), arguments.rounds) for n in _BATCHES}
    except (BenchmarkError, ImportError, OSError) as error:
        sys.exit(f"error: {error}")
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
