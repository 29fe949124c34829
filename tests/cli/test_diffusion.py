"""A diffusion model through each command, and the block that fills in on a terminal."""

import json
import re
import shutil
import signal
import unicodedata

import numpy as np
import pytest
from harness import DATA, Program, Terminal, edit_json, evaluate, isolated_env, write_ids
from tokenizers import Tokenizer

SMALL = ("--block-length", 8, "--steps", 6, "--threshold", 0.5)
AWKWARD = ["x", "\n", "\t", "\x1b", "漢", "字 and more", "x\u0301", "\x9b2J"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """The tiny LLaDA2, with a token for each awkward text."""
    folder = shutil.copytree(DATA / "llada2/model", tmp_path_factory.mktemp("llada") / "model")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(AWKWARD[4:])
    tokenizer.save(str(folder / "tokenizer.json"))
    edit_json(folder / "config.json", max_position_embeddings=100_000)
    return folder


@pytest.fixture(scope="module")
def llada(build_dir, checkpoint):
    plan = checkpoint.parent / "llada.rlx"
    compiler = Program(build_dir / "bin/rlxc", isolated_env(checkpoint.parent))
    compiler("compile", checkpoint, "-o", plan)
    return plan


@pytest.fixture(scope="module")
def awkward(checkpoint):
    """The flags that make the model write the awkward tokens at random."""
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    flags = ["--temperature", 30, "--seed", 1]
    for text in AWKWARD:
        [token] = tokenizer.encode(text, add_special_tokens=False).ids
        flags += ["--logit-bias", f"{token}=1000"]
    return flags


class Screen:
    """A terminal that knows only the codes that the view may use. As on a VT100, the cursor stays
    on the last cell of a full row, and any move forgets that the row was full."""

    def __init__(self, rows: int, columns: int, output: bytes):
        self.columns, self.cells = columns, [[" "] * columns for _ in range(rows)]
        self.top = self.row = self.column = 0
        self.full, self.dim, self.saved, self.frames = False, False, (0, 0), []
        for code in re.findall(r"\x1b\[\d*[ACJKm]|\x1b[78D]|.", output.decode(), re.DOTALL):
            if code[0] in "\x1b\r\n\t":
                self.control(code)
            else:
                self.put(code)

    def text(self) -> str:
        return "\n".join("".join(row).rstrip() for row in self.cells).rstrip()

    def down(self):
        self.row += 1
        if self.row == len(self.cells):
            self.top += 1
            self.cells.append([" "] * self.columns)

    def put(self, character):
        assert unicodedata.category(character) != "Cc"
        if unicodedata.combining(character):
            self.cells[self.row][self.column - (not self.full)] += character
            return
        cells = [character, ""] if unicodedata.east_asian_width(character) == "W" else [character]
        if self.full or self.column + len(cells) > self.columns:
            self.down()
            self.column = 0
        self.cells[self.row][self.column : self.column + len(cells)] = cells
        self.full = self.column + len(cells) == self.columns
        self.column = min(self.column + len(cells), self.columns - 1)

    def control(self, code):
        if code == "\x1b7":
            self.saved = (self.row - self.top, self.column)
        if code == "\t":
            self.column = min(self.column // 8 * 8 + 8, self.columns - 1)
        if code[-1] == "m":
            self.dim = code == "\x1b[2m"
        if code in ("\x1b7", "\t") or code[-1] == "m":
            return
        self.full = False
        if code == "\r":
            self.column = 0
        elif code in ("\n", "\x1bD"):
            self.down()
        elif code == "\x1b8":
            self.frames += [self.text()] * self.dim
            self.row, self.column = self.top + self.saved[0], self.saved[1]
        elif code[-1] == "A":
            self.row = max(self.top, self.row - int(code[2:-1]))
        elif code == "\x1b[C":
            self.column = min(self.column + 1, self.columns - 1)
        else:
            self.cells[self.row][self.column :] = " " * (self.columns - self.column)
        if code == "\x1b[J":
            assert (self.row, self.column) != (self.top, 0), "tmux would keep the screen"
            for row in self.cells[self.row + 1 :]:
                row[:] = " " * self.columns


@pytest.mark.parametrize("size", [(24, 80), (5, 11), (2, 7), (1, 20)])
@pytest.mark.parametrize("editing", [(), ("--editing-threshold", 0.13)])
def test_the_block_fills_in_on_a_terminal_and_leaves_only_the_text(
    rlx, llada, awkward, size, editing
):
    command = ("run", llada, "Why", "--max-tokens", 150, *awkward, *editing)
    piped = rlx(*command)
    assert all(text in piped for text in AWKWARD)
    assert "░" not in piped
    assert "\x1b[" not in piped
    with Terminal(rlx, *command, size=size) as terminal:
        screen = Screen(*size, terminal.rest())
    plain = piped.replace("\x1b", r"\x1b").replace("\x9b", r"\u009b").replace("\n", "\r\n")
    assert screen.text() == Screen(*size, plain.encode()).text()
    if size == (24, 80):
        masks = [frame.count("░") for frame in screen.frames]
        assert any(masks[at : at + 32] == list(range(31, -1, -1)) for at in range(len(masks)))


def test_a_dumb_terminal_gets_only_the_text(rlx, env, llada, awkward):
    env["TERM"] = "dumb"
    with Terminal(rlx, "run", llada, "Why", "--max-tokens", 20, *awkward) as terminal:
        assert b"\x1b" not in terminal.rest()


@pytest.mark.parametrize("prompt", [(), ("Why",)])
def test_ctrl_c_takes_the_draft_off_the_screen(rlx, llada, awkward, prompt):
    with Terminal(rlx, "run", llada, *prompt, *awkward, size=(24, 80)) as terminal:
        if not prompt:
            terminal.type("Why\n/exit\n")
        output = terminal.until("░".encode()) + "░".encode()
        terminal.process.send_signal(signal.SIGINT)
        assert "░" not in Screen(24, 80, output + terminal.rest()).text()
        assert terminal.process.wait(60) == (-signal.SIGINT if prompt else 0)


def test_the_flags_set_the_steps(rlx, llada, awkward):
    def steps(*flags):
        # The prompt is one block, with the BOS.
        prompt = ("<bos>" + "漢" * 7, "--raw", "--block-length", 8, "--max-tokens", 16, "--stats")
        done = rlx.call("run", llada, *prompt, *awkward, *flags)
        return int(re.search(rb"diffusion: (\d+) steps", done.stderr)[1])

    assert steps() == 16
    assert steps("--steps", 3) == 6
    assert steps("--threshold", 0) == 2
    assert steps("--threshold", 0, "--editing-threshold", 0, "--max-post-steps", 3) == 8


def test_a_chunk_never_splits_a_block(rlx, llada, tmp_path):
    source = write_ids(tmp_path / "in", range(20, 41))
    whole = evaluate(rlx, llada, source, tmp_path, *SMALL)["logits"]
    for chunk in (1, 5, 12):
        logits = evaluate(rlx, llada, source, tmp_path, *SMALL, "--chunk", chunk)["logits"]
        assert np.array_equal(logits, whole)
    assert not np.array_equal(evaluate(rlx, llada, source, tmp_path)["logits"], whole)


def test_bad_flags_are_refused(rlx, llada, plan, tmp_path):
    files = ("-i", write_ids(tmp_path / "in", [20]), "-o", tmp_path / "out")
    for command in (("run", plan, "Why"), ("eval", plan, *files), ("bench", plan)):
        assert "--steps is for diffusion" in rlx.error(*command, "--steps", 4, status=2)
    run = ("run", llada, "Why")
    assert "threshold" in rlx.error(*run, "--threshold", 1.5, status=2)
    assert "1024" in rlx.error(*run, "--block-length", 1025, status=2)
    assert "--editing-threshold" in rlx.error(*run, "--max-post-steps", 1, status=2)
    assert "511" in rlx.error(*run, "--mask-id", 512)
    assert "penalty" in rlx.error(*run, "--repetition-penalty", 1.1)
    for size in ("", "G", "-1G", "4X", "4Gig", "1e3", "nan", "99999999T"):
        assert "a size" in rlx.error(*run, "--expert-budget", size, status=2)


@pytest.mark.parametrize(
    ("size", "budget"),
    [("200000", 200_000), ("0.2MB", 200_000), ("200k", 200_000), ("200 KiB", 204_800)],
)
def test_bench_counts_steps_and_hits(rlx, llada, size, budget):
    flags = ("--block-length", 8, "--steps", 4, "--threshold", 1, "--expert-budget", size)
    sizes = ("--prefill", 20, "--decode", 12, "--depth", 3, "--repeat", 1)
    report = json.loads(rlx("bench", llada, *flags, *sizes, "--json"))
    assert (report["decode_tokens"], report["generate_tokens_per_step"]) == (16, 2)
    assert report["generate_tokens_per_second"] == 2 * report["generate_steps_per_second"]
    assert report["step_seconds"] == pytest.approx(1 / report["decode_tokens_per_second"])
    assert report["prefill_tokens_per_second"] > 0
    experts = report["experts"]
    assert experts["budget"] == budget
    assert experts["hit_rate"] == experts["hits"] / (experts["hits"] + experts["misses"])


def test_a_budget_is_reported_and_changes_no_text(rlx, rlxc, checkpoint, llada, awkward):
    flags = ("Why", "--max-tokens", 20, *awkward)
    free = rlx.call("run", llada, *flags)
    assert free.stderr == b""
    tight = rlxc.call("run", checkpoint, *flags, "--expert-budget", "200K", "--refresh-interval", 2)
    assert tight.stdout == free.stdout
    assert b"hit rate" in tight.stderr
    # The cached plan is not to blame.
    refused = rlxc.call("run", checkpoint, *flags, "--expert-budget", 1)
    assert refused.returncode == 1
    assert b"Compiling" not in refused.stderr


def test_profile_holds_each_step_against_its_limit(rlx, llada):
    report = json.loads(rlx("profile", llada, "--prefill", 64, "--decode", 40, "--json"))
    decode = report["decode"]
    assert (decode["tokens"], len(decode["steps"])) == (64, 2)
    assert sum(step["bytes"] for step in decode["steps"]) == decode["bytes"]
    for step in decode["steps"]:
        assert step["limit_seconds"] >= step["bytes"] / report["limits"]["read_bytes_per_second"]
    [head] = [kernel for kernel in decode["kernels"] if "512x64" in kernel["name"]]
    assert head["operations"] == 64 * 2 * 512 * 64


def test_verify_scores_masked_tokens(rlxc, checkpoint, llada):
    report = json.loads(rlxc("verify", llada, checkpoint, "--tokens", 45, "--json"))
    assert report["scored_tokens"] == 22
    assert report["first_divergence"] is None
    assert 0 < report["kl_mean"] < 0.05


def test_inspect_tells_of_diffusion_and_experts(rlx, llada, plan):
    info = json.loads(rlx("inspect", llada, "--json"))
    assert info["diffusion"]
    assert 2 * 16 * 3 * 32 * 64 * 2 <= info["expert_bytes"] < info["weight_bytes"]
    assert "diffusion" in rlx("inspect", llada)
    assert not json.loads(rlx("inspect", plan, "--json"))["diffusion"]
