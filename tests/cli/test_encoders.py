"""The commands with an encoder."""

import json
import shutil

import numpy as np
import pytest
from harness import DATA, Program, edit_json, evaluate, isolated_env
from PIL import Image
from safetensors.numpy import load_file, save_file

SIZE = {"size": {"height": 32, "width": 32}}


def with_processor(case: str, folder, options: dict):
    model = shutil.copytree(DATA / case / "model", folder / case)
    (model / "preprocessor_config.json").write_text(json.dumps(options))
    return model


@pytest.fixture(scope="module")
def plans(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    compiler = Program(build_dir / "bin/rlxc", isolated_env(folder))
    for case in ("vit", "siglip"):
        compiler("compile", with_processor(case, folder, SIZE), "-o", folder / f"{case}.rlx")
    return folder / "vit.rlx", folder / "siglip.rlx"


@pytest.fixture
def photos(tmp_path):
    """More than two batches of files, and their pixel values."""
    levels = np.random.default_rng(1).integers(0, 256, (19, 32, 32, 3), np.uint8)
    files = [tmp_path / f'é "{index}".png' for index in range(len(levels))]
    for file, picture in zip(files, levels, strict=True):
        Image.fromarray(picture).save(file)
    pixels = (levels.transpose(0, 3, 1, 2) / 127.5 - 1).astype(np.float32, order="C")
    save_file({"pixel_values": pixels}, tmp_path / "pixels")
    return files


def json_lines(text: str) -> list[dict]:
    return [json.loads(line) for line in text.splitlines()]


def test_vectors_are_printed_or_saved_in_order(rlx, plans, photos, tmp_path):
    want = evaluate(rlx, plans[1], tmp_path / "pixels", tmp_path)["features"]
    done = rlx.call("run", plans[1], "--image", *photos)
    assert done.stderr == b"Encoding (19 files)\n"
    lines = json_lines(done.stdout.decode())
    assert [line["file"] for line in lines] == list(map(str, photos))
    printed = np.array([line["features"] for line in lines], np.float32)
    np.testing.assert_allclose(printed, want, atol=0.02)

    assert rlx("run", plans[1], "--image", *photos, "-o", tmp_path / "saved") == ""
    assert np.array_equal(load_file(tmp_path / "saved")["features"], printed)
    assert json_lines(rlx("run", plans[1], "--image", photos[11])) == [lines[11]]


def test_a_classifier_prints_its_likeliest_labels(rlxc, rlx, plans, photos, tmp_path):
    rlx("run", plans[0], "--image", photos[0], "-o", tmp_path / "saved")
    [scores] = load_file(tmp_path / "saved")["features"]
    best, chances = np.argsort(-scores), np.exp(scores) / np.exp(scores).sum()
    lines = [f"{100 * chances[index]:6.2f}%  LABEL_{index}\n" for index in best[:5]]
    assert rlx("run", plans[0], "--image", photos[0]) == "".join(lines)
    two = rlx("run", plans[0], "--image", *photos[:2], "--top", 1)
    assert two.startswith(f"{photos[0]}\n{lines[0]}{photos[1]}\n")

    model = with_processor("vit", tmp_path, SIZE)
    edit_json(model / "config.json", problem_type="multi_label_classification")
    [line] = json_lines(rlxc("run", model, "--image", photos[0], "--json", "--top", 99))
    got = [label["probability"] for label in line["labels"]]
    np.testing.assert_allclose(got, 1 / (1 + np.exp(-scores[best])), rtol=1e-5)


def test_a_bad_file_ends_the_run_after_those_before_it(rlx, plans, photos, tmp_path):
    photos[10].write_bytes(photos[10].read_bytes()[:500])
    done = rlx.call("run", plans[1], "--image", *photos)
    assert (done.returncode, len(done.stdout.splitlines())) == (1, 10)
    assert f"{photos[10]} is cut off" in done.stderr.decode()
    (tmp_path / "saved").write_text("older")
    rlx.error("run", plans[1], "--image", *photos, "-o", tmp_path / "saved")
    assert (tmp_path / "saved").read_text() == "older"


def test_tiles_and_rows_that_vary(rlxc, rlx, tmp_path):
    wide, square, out = tmp_path / "wide.png", tmp_path / "square.png", tmp_path / "out"
    Image.new("RGB", (64, 32), "red").save(wide)
    Image.new("RGB", (32, 32), "blue").save(square)

    def shapes(model, part, *files):
        rlxc("compile", model, "--part", part, "-o", tmp_path / "plan.rlx")
        rlx("eval", tmp_path / "plan.rlx", *files, "-o", out)
        tensors = load_file(out)
        return tensors["features"].shape, tensors["row_counts"].tolist()

    llama = with_processor("llama4-vision", tmp_path, SIZE)
    assert shapes(llama, "vision", "--image", wide, square) == ((4, 16, 64), [48, 16])
    case = DATA / "gemma4-unified"
    assert shapes(case / "model", "vision", "--image", wide, square) == ((119, 64), [55, 64])
    assert shapes(case / "model", "audio", "--audio", case / "a.wav") == ((30, 64), [30])
    [line] = json_lines(rlx("run", tmp_path / "plan.rlx", "--audio", case / "a.wav"))
    assert np.array_equal(np.float32(line["features"]), load_file(out)["features"])


def test_what_an_encoder_cannot_do_is_said(rlxc, rlx, plans, photos, tmp_path):
    vit, siglip = plans
    image = ("--image", photos[0])
    assert "for language models" in rlx.error("run", vit, "What?", *image, status=2)
    assert "--temperature" in rlx.error("run", vit, *image, "--temperature", 1, status=2)
    assert "--image" in rlx.error("run", vit, status=2)
    assert "--image" in rlx.error("run", vit, *image, "--audio", photos[0], status=2)
    assert "classifiers" in rlx.error("run", siglip, *image, "--top", 2, status=2)
    assert "overwrite" in rlx.error("run", siglip, *image, "-o", photos[0])
    assert "only language models" in rlxc.error("verify", vit, DATA / "vit/model")
    assert "preprocessor_config.json" in rlxc.error("run", DATA / "vit/model", *image)

    def refusal(pixels):
        save_file({"pixel_values": pixels}, tmp_path / "in")
        return rlx.error("eval", vit, "-i", tmp_path / "in", "-o", tmp_path / "out")

    assert "takes 32 by 32" in refusal(np.zeros((1, 3, 32, 36), np.float32))
    assert "[B, 3, H, W]" in refusal(np.zeros((3, 32, 32), np.float32))
    assert "[B, 3, H, W]" in refusal(np.zeros((0, 3, 32, 32), np.float32))
    assert "not finite" in refusal(np.full((1, 3, 32, 32), np.nan, np.float32))


def test_bench_profile_and_inspect(rlx, plans, plan):
    report = json.loads(rlx("bench", plans[0], "--batch", 3, "--repeat", 2, "--json"))
    assert (report["batch"], len(report["samples"])) == (3, 2)
    assert report["images_per_second"] == pytest.approx(np.mean(report["samples"]))
    assert "--decode" in rlx.error("bench", plans[0], "--decode", 4, status=2)
    assert "--batch" in rlx.error("bench", plan, "--batch", 4, status=2)

    table = json.loads(rlx("profile", plans[0], "--batch", 3, "--json"))["encode"]
    assert table["images"] == 3 and table["operations"] > 0

    encoder = json.loads(rlx("inspect", plans[0], "--json"))["encoder"]
    assert (encoder["height"], encoder["pooled"], encoder["feature_width"]) == (32, True, 21)
    text = rlx("inspect", plans[0])
    assert "32 x 32 pixels" in text and "Vocabulary" not in text
