"""Measures rlxc beside ik_llama.cpp, whose built programs you provide.

  python -m tools.benchmark prepare WORK --peer BIN --real-gemma DIR --smollm2 DIR --text FILE
  python -m tools.benchmark run WORK --peer BIN --avx2-peer BIN
  python -m tools.benchmark report WORK/results/TIME.json --chart speed.svg

Run it from the project's root, with numpy and gguf, and with nothing else busy. WORK grows to
about 50 GB. The first run also finds the peer's best settings, and later ones reuse them.
"""

import argparse
import os
import re
import sys
import time
from fnmatch import fnmatchcase
from pathlib import Path

from . import prepare
from .chart import chart
from .checkpoints import SHAPES
from .ours import Ours
from .peer import Peer
from .process import BenchmarkError, count, note
from .results import Run
from .rows import all_rows
from .table import table, table_row
from .workspace import Workspace


def _select(names: list[str], patterns: list[str]) -> set[str]:
    chosen: set[str] = set()
    for pattern in patterns:
        if not (found := {name for name in names if fnmatchcase(f"{name}/", f"{pattern}/*")}):
            raise BenchmarkError(f"no row matches {pattern}. The rows are:\n" + "\n".join(names))
        chosen |= found
    return chosen


def _machine(threads: int) -> str:
    name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{name[1] if name else os.uname().machine}, {threads} threads"


def _prepare(options: argparse.Namespace) -> None:
    work = Workspace(options.work)
    peer = Peer(options.peer, work, options.threads)
    if options.text:
        prepare.prepare_text(work, options.text)
    for file in options.gguf:
        prepare.prepare_gguf(work, file)
    for model, folder in (("smollm2", options.smollm2), ("real-gemma", options.real_gemma)):
        if folder:
            prepare.prepare_real(work, peer, model, folder)
    for model in options.random:
        prepare.prepare_random(work, peer, model)


def _run(options: argparse.Namespace) -> None:
    work, threads = Workspace(options.work), options.threads
    avx2_peer = Peer(options.avx2_peer, work, threads) if options.avx2_peer else None
    rlxc, peer = Ours(options.bin, work, threads), Peer(options.peer, work, threads)
    rows = {row.name: row for row in all_rows(rlxc, peer, avx2_peer)}
    chosen = _select(list(rows), options.rows)
    names = [name for name in rows if name in chosen]
    if options.list:
        print("\n".join(names))
        return

    path = options.output or work.root / "results" / time.strftime("%Y%m%d-%H%M%S.json")
    run, failed, start = Run(_machine(threads)), [], time.monotonic()
    for name in names:
        if missing := rows[name].missing_inputs():
            note(f"Skipping {name}, as {missing[0]} has not been prepared")
            continue
        note(f"{name} (at {time.monotonic() - start:.0f} s)")
        try:
            run.results.append(rows[name].measure(options.rounds))
        except BenchmarkError as error:
            note(f"  {error}")
            failed.append(name)
            continue
        note("  " + table_row(run.results[-1], details=True))
        run.save(path)
    if run.results:
        print(table(run, details=False))
        note(f"Saved {path} after {time.monotonic() - start:.0f} s")
    if failed or not run.results:
        raise BenchmarkError(f"could not measure {', '.join(failed) or 'any row'}")


def _report(options: argparse.Namespace) -> None:
    run = Run.load(options.results)
    chosen = _select([result.name for result in run.results], options.rows)
    run.results = [result for result in run.results if result.name in chosen]
    if options.chart:
        options.chart.write_text(chart(run.results), "utf-8")
    print(table(run, details=options.details))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m tools.benchmark",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(required=True)
    inputs = commands.add_parser("prepare", help="write the models that both engines run")
    run = commands.add_parser("run", help="measure, save the results and print the table")
    report = commands.add_parser("report", help="print saved results, and draw them")
    for command, action in ((inputs, _prepare), (run, _run), (report, _report)):
        command.set_defaults(action=action)
    for command in (inputs, run):
        add = command.add_argument
        add("work", type=Path, help="the work folder")
        add("--peer", type=Path, required=True, help="the folder of llama-bench and its siblings")
        add("--threads", type=count, default=len(os.sched_getaffinity(0)), help="for both engines")
    for command in (run, report):
        example = "only these, such as decode, 'prefill-*/gemma-1b' or '*/q4'"
        command.add_argument("--rows", nargs="+", default=["*"], metavar="PATTERN", help=example)

    add = inputs.add_argument
    add("--random", nargs="*", choices=SHAPES, default=SHAPES, help="only these random models")
    add("--real-gemma", type=Path, help="a Hugging Face folder of Gemma 3 270M")
    add("--smollm2", type=Path, help="a Hugging Face folder of SmolLM2 135M")
    add("--gguf", type=Path, nargs="+", default=[], help="further files for both engines to run")
    add("--text", type=Path, help="at least 8,192 tokens, on which to measure KL divergence")

    add = run.add_argument
    add("--bin", type=Path, default=Path("build/bin"), help="the folder of rlxc and rlx")
    add("--avx2-peer", type=Path, help="as --peer, built for AVX2; adds the x86-64-v3 rows")
    add("--rounds", type=count, help="for every row, in place of its own number")
    add("--list", action="store_true", help="print the rows' names, and measure nothing")
    add("-o", "--output", type=Path, help="the JSON file, by default a new one in WORK/results")

    add = report.add_argument
    add("results", type=Path, help="the JSON file of a run")
    add("--chart", type=Path, help="write an SVG bar chart of the speeds here")
    add("--details", action="store_true", help="add a column with the peer's settings")
    return parser


if __name__ == "__main__":
    arguments = _parser().parse_args()
    try:
        arguments.action(arguments)
    except (BenchmarkError, OSError, UnicodeError) as failure:
        sys.exit(f"error: {failure}")
