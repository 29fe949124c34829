"""`run`: prompts, sampling flags, the terminal, and the cache of plans."""

import itertools
import json
import os
import signal
from pathlib import Path

import pytest
from harness import DATA, Terminal, edit_json, evaluate, write_ids
from tokenizers import Tokenizer

TOKENIZER = Tokenizer.from_file(str(DATA / "llama/model/tokenizer.json"))
GREEDY = ("--temperature", 0, "--max-tokens", 12)


def always(text: str) -> tuple[str, str]:
    """The flags that make the model say nothing but the one token of `text`."""
    [token] = TOKENIZER.encode(text, add_special_tokens=False).ids
    return "--logit-bias", f"{token}=1000"


def test_raw_greedy_text_is_that_of_the_tokens_from_eval(rlx, plan, tmp_path):
    ids = json.loads(rlx("tokenize", plan, "--file", "-", stdin=b"<bos>The plan"))
    source = write_ids(tmp_path / "in", ids)
    tokens = evaluate(rlx, plan, source, tmp_path, "--generate", 12)["tokens"].tolist()
    # The embedding has more rows than the tokenizer has tokens, and `run` never picks those.
    tokens = list(itertools.takewhile(lambda id: id < TOKENIZER.get_vocab_size(), tokens))
    assert len(tokens) >= 8
    text = rlx(
        "run", plan, "<bos>The plan", "--raw", "--temperature", 0, "--max-tokens", len(tokens)
    )
    assert text.rstrip("\n") == TOKENIZER.decode(tokens).rstrip("\n")


def test_a_chat_is_the_template_around_the_prompt(rlx, plan):
    turns = "<start_of_turn>system\nBe brief<end_of_turn>\n<start_of_turn>user\nWhy<end_of_turn>\n"
    raw = rlx("run", plan, f"<bos>{turns}<start_of_turn>model\n", "--raw", *GREEDY)
    assert rlx("run", plan, "Why", "--system", "Be brief", *GREEDY) == raw
    assert rlx("run", plan, "Why", *GREEDY) != raw


@pytest.mark.parametrize("piped", [b"a\nb", b"a\nb\n", b"\xef\xbb\xbfa\r\nb\r\n"])
def test_a_piped_prompt_is_the_same_however_it_was_saved(rlx, plan, piped):
    expected = rlx("run", plan, "a\nb", "--raw", *GREEDY)
    assert rlx("run", plan, "--raw", *GREEDY, stdin=piped) == expected
    assert rlx("run", plan, "-", "--raw", *GREEDY, stdin=piped) == expected


@pytest.mark.parametrize("prompt", ["eval", "[a,b]", "{}", "--help"])
def test_a_prompt_may_look_like_anything(rlx, plan, prompt):
    piped = rlx("run", plan, *GREEDY, stdin=prompt.encode())
    assert rlx("run", *GREEDY, plan, "--", prompt) == piped


def test_sampling_flags(rlx, plan):
    def reply(*flags):
        return rlx("run", plan, "Why", "--max-tokens", 12, *flags)

    def sampled(seed, *flags):
        return reply("--temperature", 3, "--seed", seed, *flags)

    assert sampled(1) == sampled(1, "--threads", 1) != sampled(2)
    for narrow in [("--top-k", 1), ("--top-p", 1e-6), ("--min-p", 1)]:
        assert sampled(1, *narrow) == reply("--temperature", 0)
    assert reply(*always("x")) == "x" * 12 + "\n"
    assert reply(*always("x"), "--presence-penalty", 2000).count("x") == 1
    assert reply(*always("x"), "--frequency-penalty", 400).count("x") == 3
    assert reply(*always("x"), "--repetition-penalty", 1e6, "--temperature", 0).count("x") == 1
    assert reply(*always("x"), "--stop", "never", "--stop", "xxx") == "\n"
    assert "512" in rlx.error("run", plan, "Why", "--logit-bias", "512=-inf")


def test_an_overlong_prompt_is_an_error_with_length_and_limit(rlx, plan):
    message = rlx.error("run", plan, "<bos>" * 300, "--raw")
    assert "300" in message
    assert "256" in message


def test_a_reply_that_fills_the_context_says_so(rlx, plan):
    done = rlx.call("run", plan, "Why", *always("x"))
    assert done.returncode == 0
    assert b"context of 256 tokens is full" in done.stderr
    assert rlx.call("run", plan, "Why", *always("x"), *GREEDY).stderr == b""


def test_a_model_without_a_template_needs_raw(rlxc, model):
    (model / "chat_template.jinja").unlink()
    assert "--raw" in rlxc.error("run", model, "Why")
    assert rlxc("run", model, "Why", "--raw", *GREEDY, *always("x")) == "x" * 12 + "\n"


def test_a_closed_pipe_ends_the_run_quietly(rlx, plan):
    reader, writer = os.pipe()
    os.close(reader)
    done = rlx.call("run", plan, "Why", *always("x"), stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_control_characters_reach_a_pipe_but_not_a_terminal(rlx, plan):
    command = ("run", plan, "Why", "--max-tokens", 2, *always("\x1b"))
    assert rlx(*command) == "\x1b\x1b\n"
    with Terminal(rlx, *command) as terminal:
        assert terminal.until(b"\r\n") == rb"\x1b\x1b"


def test_chat_on_a_terminal(rlx, plan):
    with Terminal(rlx, "run", plan, "--max-tokens", 3, "--stats", *always("x")) as terminal:

        def prompt_tokens(message):
            terminal.until(b"> ")
            terminal.type(message)
            terminal.until(b"xxx\r\nprompt: ")
            return int(terminal.until(b" tokens"))

        first = prompt_tokens("Why\n")
        assert prompt_tokens("Why\n") > first
        terminal.until(b"> ")
        terminal.type("? " * 400 + "\n")
        terminal.until(b"error: ")
        assert b"256" in terminal.until(b"> ")
        terminal.type("/clear\n")
        assert prompt_tokens("Why\n") == first
        terminal.type("\x04")
        assert terminal.process.wait(60) == 0


def test_ctrl_c_stops_the_reply_and_the_chat_goes_on(rlxc, model):
    edit_json(model / "config.json", max_position_embeddings=100_000)
    with Terminal(rlxc, "run", model, *always("x")) as terminal:
        terminal.until(b"leaves.\r\n> ")
        terminal.type("Why\n")
        terminal.until(b"xxx")
        terminal.process.send_signal(signal.SIGINT)
        assert b"is full" not in terminal.until(b"> ")
        terminal.type("/exit\n")
        assert terminal.process.wait(60) == 0


def cached_plans(env) -> list[Path]:
    return list(Path(env["HOME"], ".cache/rlxc").rglob("*.rlx"))


def test_a_model_is_compiled_once_and_again_when_it_changes(rlxc, rlx, env, model, plan):
    expected = rlx("run", plan, "Why", *GREEDY)

    def compiles(*flags):
        done = rlxc.call("run", model, "Why", *GREEDY, *flags)
        assert (done.returncode, done.stdout.decode()) == (0, expected), done.stderr
        return b"Compiling" in done.stderr

    assert compiles()
    assert not compiles()
    (model / "notes.txt").write_text("not part of the model")
    assert not compiles()

    edit_json(model / "config.json", use_cache=False)
    assert compiles()
    [cached] = cached_plans(env)
    cached.write_bytes(cached.read_bytes()[:5000])
    assert compiles()

    assert compiles("--context", 100)
    assert not compiles()
    assert len(cached_plans(env)) == 2


def test_two_runs_at_once_compile_once(rlxc, env, model):
    runs = [rlxc.start("run", model, "Why", *GREEDY) for _ in range(2)]
    outputs, logs = zip(*(run.communicate(timeout=120) for run in runs), strict=True)
    assert [run.returncode for run in runs] == [0, 0], logs
    assert outputs[0] == outputs[1]
    assert b"".join(logs).count(b"Compiling") == 1
    assert len(cached_plans(env)) == 1
