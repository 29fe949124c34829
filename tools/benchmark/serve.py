"""Times `rlx serve` beside ik_llama.cpp's llama-server, and one client beside `rlx bench`.

    python -m tools.benchmark.serve CHECKPOINT --peer PEER/build/bin --work FOLDER

Both run the checkpoint at q8, in turns. Every client streams a greedy reply to a random prompt of
its own, so that nothing comes from a cache, and rlx does not speculate. Throughput is the replies'
tokens over the time from the first request to the last token.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import numpy as np

from .convert import write_gguf
from .ours import Ours
from .peer import FIRST_GUESS, Peer, Settings, best_settings
from .process import BenchmarkError, count, note
from .workspace import PEER_TYPES, Workspace, identity, make

_HOST = "127.0.0.1"
_SWITCHES = ("-rtr", "-mqkv", "-no-fug")
_CHANGES = [{"-fa": "0"}, {"-rtr": "0"}, {"-ub": "256"}, {"-mqkv": "1"}, {"-no-fug": "1"}]


@dataclass
class Load:
    clients: int
    prompt: int
    reply: int
    vocabulary: int


def _is_healthy(port: int) -> bool:
    try:
        with closing(HTTPConnection(_HOST, port, timeout=60)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except ConnectionError:
        return False


@contextmanager
def _serving(command: list[object]) -> Iterator[int]:
    """Starts a server, and gives its port once it is ready."""
    with socket.create_server((_HOST, 0)) as probe:
        port = int(probe.getsockname()[1])
    words = [str(word) for word in [*command, "--host", _HOST, "--port", port]]
    with (
        tempfile.TemporaryDirectory() as folder,  # The peer writes a log where it runs.
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder
        ) as run,
    ):
        try:
            while not _is_healthy(port):
                if run.poll() is not None:
                    log.seek(0)
                    raise BenchmarkError(f"{words[0]} ended:\n{log.read()[-1000:]!r}")
                time.sleep(0.05)
            yield port
        finally:
            run.kill()


def _complete(port: int, load: Load, prompt: list[int]) -> None:
    request = {"prompt": prompt, "max_tokens": load.reply, "temperature": 0, "ignore_eos": True}
    request |= {"stream": True, "stream_options": {"include_usage": True}}
    with closing(HTTPConnection(_HOST, port, timeout=600)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(request))
        text = connection.getresponse().read()
    events = [json.loads(line[6:]) for line in text.split(b"\n") if line.startswith(b"data: {")]
    usage = (events[-1].get("usage") if events else None) or {}
    if (usage.get("prompt_tokens"), usage.get("completion_tokens")) != (load.prompt, load.reply):
        raise BenchmarkError(f"a reply is not of the size asked for: {text[-600:]!r}")


def _seconds(port: int, load: Load, seed: int) -> float:
    # The lowest ids are control tokens in most vocabularies.
    size = (load.clients, load.prompt)
    prompts = np.random.default_rng(seed).integers(load.vocabulary // 2, load.vocabulary - 8, size)
    with ThreadPoolExecutor(load.clients) as pool:
        start = time.perf_counter()
        list(pool.map(partial(_complete, port, load), prompts.tolist()))
        return time.perf_counter() - start


def throughput(command: list[object], load: Load) -> float:
    """Tokens a second from a fresh server, after a short request to warm it up."""
    with _serving(command) as port:
        _seconds(port, Load(1, 64, 8, load.vocabulary), seed=0)
        return load.clients * load.reply / _seconds(port, load, seed=1)


def _peer_command(peer: Peer, model: Path, load: Load, settings: Settings) -> list[object]:
    context = load.clients * (load.prompt + load.reply + 32)
    arguments: list[object] = ["-np", load.clients, "-c", context, "--log-disable"]
    # Saving states for later prompts would only cost it time here.
    arguments += ["--cache-ram", 0, "--ctx-checkpoints", 0, "--threads-http", load.clients + 2]
    arguments += ["-fa", settings["-fa"], "-ub", settings["-ub"]]
    arguments += [flag for flag in _SWITCHES if settings[flag] == "1"]
    return peer.command("server", model, *arguments)


def _compare(arguments: argparse.Namespace) -> dict[str, object]:
    work = Workspace(arguments.work.resolve())
    work.root.mkdir(parents=True, exist_ok=True)
    ours = Ours(arguments.binaries.resolve(), work, arguments.threads)
    peer = Peer(arguments.peer.resolve(), work, arguments.threads)
    checkpoint = arguments.checkpoint.resolve(strict=True)
    source, gguf = (work.gguf(checkpoint.name, precision) for precision in ("bf16", "q8"))
    if not gguf.exists():
        make(source, partial(write_gguf, checkpoint))
        make(gguf, partial(peer.quantize, PEER_TYPES["q8"], source))
        source.unlink()
    plan = ours.plan(checkpoint, "q8")

    vocabulary = ours.inspect(plan)["vocabulary_size"]
    load = Load(arguments.clients, arguments.prompt, arguments.reply, vocabulary)
    alone = Load(1, load.prompt, load.reply, vocabulary)
    serve = ours.command("serve", plan, "--no-speculation", "--slots", load.clients)

    def peer_rate(settings: Settings) -> float:
        rate = throughput(_peer_command(peer, gguf, load, settings), load)
        note(f"  The peer with {settings}: {rate:.1f} tokens a second")
        return rate

    settings = FIRST_GUESS
    if not arguments.no_search:
        search = partial(best_settings, FIRST_GUESS, _CHANGES, peer_rate)
        settings = peer.remember(["serve", identity(gguf), load], search)

    rates: dict[str, list[float]] = {"peer": [], "rlx": [], "one_client": [], "bench": []}
    for _ in range(arguments.rounds):
        rates["peer"].append(peer_rate(settings))
        rates["rlx"].append(throughput(serve, load))
        rates["one_client"].append(throughput(serve, alone))
        sizes = ["--prefill", load.prompt, "--depth", load.prompt, "--decode", load.reply - 1]
        bench = ours.report("bench", plan, *sizes, "--temperature", 0, "--repeat", 1)
        seconds = load.prompt / bench["prefill_tokens_per_second"]
        seconds += (load.reply - 1) / bench["decode_tokens_per_second"]
        rates["bench"].append(load.reply / seconds)
        note(", ".join(f"{name} {values[-1]:.1f}" for name, values in rates.items()))

    def ratio(above: str, below: str) -> float:
        return median(a / b for a, b in zip(rates[above], rates[below], strict=True))

    return vars(load) | {
        "threads": arguments.threads,
        "peer_settings": settings,
        "tokens_per_second": rates,
        "speedup": ratio("rlx", "peer"),
        "one_client_share_of_bench": ratio("one_client", "bench"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("checkpoint", type=Path, help="a Hugging Face folder")
    add("--peer", type=Path, required=True, help="where llama-server and its siblings are")
    add("--work", type=Path, required=True, help="a folder for the plan and the GGUF file")
    add("--binaries", type=Path, default=Path("build/bin"), help="where rlxc and rlx are")
    add("--clients", type=count, default=8, help="requests at once (8)")
    add("--prompt", type=count, default=512, help="tokens in each prompt (512)")
    add("--reply", type=count, default=128, help="tokens in each reply (128)")
    add("--rounds", type=count, default=3, help="turns for each engine (3)")
    add("--no-search", action="store_true", help="do not look for the peer's best settings")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)))
    try:
        print(json.dumps(_compare(parser.parse_args()), indent=1))
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
