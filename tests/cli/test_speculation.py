"""Speculation, as `run` and `bench` show it."""

import json

# One token again and again, which is as easy to guess as text gets.
REPEATING = ("--logit-bias", "300=100")


def test_run_speculates_unless_told_not_to(rlx, plan):
    command = ("run", plan, "Why", "--max-tokens", 40, "--stats", *REPEATING)
    fast, plain = rlx.call(*command), rlx.call(*command, "--no-speculation")
    assert (fast.returncode, fast.stdout) == (0, plain.stdout)
    assert b"drafted" in fast.stderr
    assert b"drafted" not in plain.stderr


def test_bench_reports_speculation_apart(rlx, plan):
    report = json.loads(rlx("bench", plan, "--prefill", 0, "--repeat", 1, "--json", *REPEATING))
    assert report["speculate_drafted_tokens"] == report["speculate_accepted_tokens"] > 32
    assert report["speculate_tokens_per_second"] > 0
    assert report["generate_tokens_per_second"] > 0
