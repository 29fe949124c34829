"""`run` and `eval` with media in prompts, and thinking."""

import json
import shutil
import subprocess
import wave

import numpy as np
import pytest
from harness import DATA, Program, Terminal, evaluate, isolated_env, write_ids
from PIL import Image

CASE = DATA / "gemma4-unified"
A, F1, F2, SOUND = (CASE / name for name in ("a.png", "f1.png", "f2.png", "a.wav"))
GREEDY = ("--temperature", 0, "--max-tokens", 16)
IMAGE, AUDIO, VIDEO = "<image_soft_token>", "<|audio|>", "<|video|>"


@pytest.fixture(scope="module")
def gemma(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gemma")
    compiler = Program(build_dir / "bin/rlxc", isolated_env(folder))
    compiler("compile", CASE / "model", "-o", folder / "gemma.rlx", "--context", 700)
    return folder / "gemma.rlx"


def turn(content: str) -> str:
    return f"<bos><start_of_turn>user\n{content}<end_of_turn>\n<start_of_turn>model\n"


def prompt_tokens(rlx, *args) -> int:
    done = rlx.call("run", *args, "--max-tokens", 0, "--stats")
    assert done.returncode == 0, done.stderr.decode()
    return int(done.stderr.split(b"prompt: ")[1].split()[0])


def test_media_keep_their_order_and_come_before_the_text(rlx, gemma):
    media = (
        "--audio",
        SOUND,
        "--image",
        A,
        "--video-frame",
        F1,
        "--video-frame",
        F2,
        "--image",
        F1,
    )
    chat = rlx("run", gemma, "Why", *media, *GREEDY)
    assert chat == rlx(
        "run", gemma, turn(f"{AUDIO}{IMAGE}{VIDEO}{IMAGE}Why"), "--raw", *media, *GREEDY
    )
    assert chat != rlx("run", gemma, "Why", *media[2:], *media[:2], *GREEDY)


def test_files_after_a_flag_are_more_of_its_kind(rlx, gemma):
    want = rlx("run", gemma, "[a, b]", "--image", A, "--image", F1, *GREEDY)
    assert rlx("run", gemma, "--image", A, F1, "[a, b]", *GREEDY) == want
    assert rlx("run", "--image", A, F1, gemma, "[a, b]", *GREEDY) == want
    assert rlx("run", gemma, "--image", A, F1, *GREEDY, stdin=b"[a, b]\n") == want
    assert rlx("run", gemma, "[a, b]", "--image", F1, A, *GREEDY) != want


def test_a_medium_can_be_a_whole_message(rlx, gemma):
    raw = rlx("run", gemma, turn(AUDIO), "--raw", "--audio", SOUND, *GREEDY)
    assert rlx("run", gemma, "--audio", SOUND, *GREEDY) == raw


def test_the_budget_of_an_image(rlx, gemma):
    plain = prompt_tokens(rlx, gemma, "a", "--image", A)
    # Of 7 by 10 tokens, and of 14 by 20.
    assert prompt_tokens(rlx, gemma, "a", "--image", A, "--image-tokens", 280) == plain + 210
    assert "70, 140, 280" in rlx.error("run", gemma, "a", "--image", A, "--image-tokens", 100)
    assert "at most 700" in rlx.error("run", gemma, "a", "--image", A, "--image-tokens", 1120)


def test_a_video_file_is_its_frames_with_their_times(rlx, gemma, tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    clip = tmp_path / "un clip.mkv"
    source = ["-framerate", "1/2", "-i", CASE / "f%d.png"]
    subprocess.run(["ffmpeg", "-v", "error", *source, "-c:v", "png", clip], check=True)
    frames = ("--video-frame", F1, F2)
    want = rlx("run", gemma, "Why", *frames, "--frame-rate", 0.5, *GREEDY)
    assert rlx("run", gemma, "Why", "--video", clip, *GREEDY) == want
    # The second frame is then at "166:40", which is one token longer than "00:00".
    late = prompt_tokens(rlx, gemma, "Why", *frames, "--frame-rate", 0.0001)
    assert late == prompt_tokens(rlx, gemma, "Why", *frames) + 1


def test_media_are_never_dropped_or_cut(rlx, gemma, plan, tmp_path):
    assert "no vision tower" in rlx.error("run", plan, "a", "--image", A)
    assert "cannot open nothing.png" in rlx.error("run", gemma, "a", "--image", "nothing.png")
    assert f"{SOUND} is not a JPEG" in rlx.error("run", gemma, "a", "--image", SOUND)
    assert f"0 of the image marker {IMAGE}" in rlx.error("run", gemma, "a", "--raw", "--image", A)
    assert "but 0 of that kind" in rlx.error("run", gemma, AUDIO, "--raw")
    with wave.open(str(tmp_path / "long.wav"), "wb") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes(bytes(2 * 8000 * 31))
    assert "at most 30 s" in rlx.error("run", gemma, "a", "--audio", tmp_path / "long.wav")
    # The file that is no image is never reached.
    assert "holds at most 700" in rlx.error("run", gemma, "a", "--image", *[A] * 40, SOUND)
    assert "at most 1024 frames" in rlx.error("run", gemma, "a", "--video-frame", *[F1] * 1025)
    rlx.error("run", gemma, "a", "--video-frame", F1, "--frame-rate", 0, status=2)
    assert "for encoders" in rlx.error("run", gemma, "a", "--top", 3, status=2)


def test_eval_needs_a_row_for_each_placeholder(rlx, gemma, tmp_path):
    files = ("-i", write_ids(tmp_path / "in", [2, *[9] * 69, 20]), "-o", tmp_path / "out")
    message = rlx.error("eval", gemma, *files, "--image", A)
    assert "69 image placeholders" in message and "70 rows" in message
    assert "0 rows" in rlx.error("eval", gemma, *files)
    assert "--input" in rlx.error("eval", gemma, *files[2:], "--image", A, status=2)
    assert not (tmp_path / "out").exists()


def test_a_placeholder_may_lie_past_the_vocabulary(rlxc, rlx, tmp_path):
    case = DATA / "gemma3-images"
    model = shutil.copytree(case / "model", tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    logits = []
    for placeholder in (9, 600):
        (model / "config.json").write_text(json.dumps(config | {"image_token_index": placeholder}))
        rlxc("compile", model, "-o", tmp_path / "plan.rlx")
        source = write_ids(tmp_path / "in", [2, *[placeholder] * 16, 20])
        logits.append(
            evaluate(rlx, tmp_path / "plan.rlx", source, tmp_path, "--image", A)["logits"]
        )
    assert np.array_equal(*logits)


def test_a_chat_on_a_terminal_attaches_files(rlx, gemma, tmp_path):
    photo = tmp_path / "ma photo.png"
    Image.open(F1).save(photo)
    with Terminal(rlx, "run", gemma, "--max-tokens", 1, "--stats", "--audio", SOUND) as terminal:

        def say(line: str, until: bytes = b"\n> ") -> bytes:
            terminal.type(line + "\n")
            return terminal.until(until)

        terminal.until(b"\n> ")
        assert b"error: cannot open" in say("/image nothing.png")
        for spelling in (photo, f"'{photo}' ", str(photo).replace(" ", "\\ ")):
            assert b"next message" in say(f"/image {spelling}")
        assert b"media: 4 encoded" in say("Why")
        say(f"/image {photo}")
        say("/detach")
        assert b"media:" not in say("Why")


def test_towers_in_inspect_bench_and_profile(rlx, gemma, plan):
    towers = json.loads(rlx("inspect", gemma, "--json"))["towers"]
    assert {(t["part"], t["encoder"]["input"]) for t in towers} == {
        ("vision", "image"),
        ("audio", "audio"),
    }
    assert "Tower         vision" in rlx("inspect", gemma)
    for part, unit in (("vision", "images"), ("audio", "sounds")):
        assert json.loads(rlx("bench", gemma, "--part", part, "--json"))[f"{unit}_per_second"] > 0
    assert json.loads(rlx("profile", gemma, "--part", "vision", "--json"))["encode"]["kernels"]
    assert "no vision tower" in rlx.error("bench", plan, "--part", "vision")
    # So many random tokens hold some placeholders.
    rlx("bench", gemma, "--prefill", 0, "--depth", 690, "--decode", 2, "--repeat", 1)


def test_thinking_goes_to_standard_error(rlxc, rlx, plan, tmp_path):
    model = shutil.copytree(DATA / "gemma3/model", tmp_path / "model")
    tokenizer = (model / "tokenizer.json").read_text()
    tokenizer = tokenizer.replace("<start_of_image>", "<think>").replace(
        "<end_of_image>", "</think>"
    )
    (model / "tokenizer.json").write_text(tokenizer)
    (model / "chat_template.jinja").write_text("a{% if enable_thinking %}<think>{% endif %}")
    rlxc("compile", model, "-o", tmp_path / "plan.rlx")
    # "q", "</think>", "z" and the end, in turn.
    script = ["--temperature", 0, "--presence-penalty", 1e5]
    for rank, token in enumerate([14 + ord("q"), 8, 14 + ord("z"), 1]):
        script += ["--logit-bias", f"{token}={10000 - 100 * rank}"]

    done = rlx.call("run", tmp_path / "plan.rlx", "a", "--think", *script)
    assert (done.stdout, done.stderr) == (b"z\n", b"q\n\n")
    done = rlx.call("run", tmp_path / "plan.rlx", "a", "--think", "--max-tokens", 1, *script)
    assert b"there is no answer" in done.stderr
    assert rlx("run", tmp_path / "plan.rlx", "a", *script) == "qz\n"
    assert "no switch for thinking" in rlx.error("run", plan, "a", "--think")
