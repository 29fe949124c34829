"""Decoding and preprocessing, against Pillow."""

import io
import json
import random
import struct
import subprocess

import image_files as files
import numpy as np
import pytest
from image_files import picture, save
from PIL import Image, ImageCms, ImageOps

KINDS = ["JPEG", "PNG", "WEBP"]


class Refused(Exception):
    pass


class Driver:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def ask(self, path, *fields):
        output = self.folder / "output"
        print(path, output, *fields, sep="\t", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if answer.startswith("error: "):
            raise Refused(answer)
        shape = [int(size) for size in answer.split()]
        return np.fromfile(output, np.float32 if fields else np.uint8).reshape(shape)

    def decode(self, data, *fields):
        path = self.folder / "mön photo.txt"
        path.write_bytes(data)
        return self.ask(path, *fields)

    def preprocess(self, image, model_type, *budget, asset="image-settings", **options):
        config = {"model_type": model_type, "vision_config": {}}
        (self.folder / "config.json").write_text(json.dumps(config))
        (self.folder / "preprocessor_config.json").write_text(json.dumps(options))
        return self.decode(save(image, "PNG", compress_level=0), self.folder, asset, *budget)

    def levels(self, *arguments, **options):
        """The results before normalisation, with their channels last."""
        results = self.preprocess(*arguments, do_rescale=False, do_normalize=False, **options)
        return results.transpose(0, 2, 3, 1)

    def peak_bytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024


@pytest.fixture
def driver(build_dir, tmp_path):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(build_dir / "tests/bin/image-driver", text=True, **pipes) as process:
        yield Driver(process, tmp_path)
        assert process.communicate() == ("", "")  # No library may print.
        assert process.returncode == 0


def shown(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def assert_close(actual, expected, levels=0):
    expected = np.asarray(expected, float)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= levels


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", "RGB", {"subsampling": value}) for value in range(3)],
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"keep_rgb": True, "restart_marker_blocks": 2}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        *[("PNG", mode, {}) for mode in ["1", "L", "LA", "RGB", "RGBA"]],
        ("PNG", "L", {"transparency": picture(mode="L").getpixel((0, 0))}),
        ("PNG", "RGB", {"transparency": picture().getpixel((0, 0))}),
        *[("WEBP", m, {"lossless": value}) for m in ["RGB", "RGBA"] for value in [False, True]],
    ],
)
def test_decodes_as_pillow(driver, kind, mode, options):
    data = save(picture(mode=mode), kind, **options)
    assert_close(driver.decode(data), shown(data))
    assert_close(driver.decode(data + b"\0\0\0\x18ftypmp42" + data), shown(data))


def test_ycck(driver):
    data = bytearray(save(picture(mode="CMYK"), "JPEG"))
    plain = driver.decode(data)
    data[data.index(b"Adobe") + 11] = 2
    assert_close(driver.decode(data), shown(data))
    assert (driver.decode(data) != plain).any()


@pytest.mark.parametrize("options", [{}, {"transparency": 3}, {"transparency": b"\0\x40\x80"}])
def test_palettes(driver, options):
    data = save(picture().quantize(16), "PNG", **options)
    assert_close(driver.decode(data), shown(data))


@pytest.mark.parametrize(("mode", "colour"), [("L", 0), ("RGB", 2), ("LA", 4), ("RGBA", 6)])
def test_16_bits_interlaced(driver, mode, colour):
    image = picture(mode=mode)
    deep = (np.asarray(image, np.uint16) * 256 + 77).astype(">u2")
    data = files.png(*image.size, files.adam7(deep), 16, colour, interlaced=True)
    assert_close(driver.decode(data), shown(save(image, "PNG")))


@pytest.mark.parametrize("kind", KINDS)
def test_orientations(driver, kind):
    for orientation in range(10):
        data = save(picture(150, 70), kind, exif=files.exif(orientation, "<>"[orientation % 2]))
        assert shown(data).size == ((70, 150) if 5 <= orientation <= 8 else (150, 70))
        assert_close(driver.decode(data), shown(data))


def test_orientation_after_the_pixels(driver):
    image = picture()
    tag = files.png_chunk(b"eXIf", files.exif(6)[6:])
    data = files.png(*image.size, np.asarray(image), after=tag)
    assert_close(driver.decode(data), image.rotate(-90, expand=True))


@pytest.mark.parametrize("kind", ["MPO", "PNG", "WEBP"])
def test_first_frame(driver, kind):
    data = save(picture(), kind, save_all=True, append_images=[picture().rotate(180)])
    assert Image.open(io.BytesIO(data)).n_frames == 2
    assert_close(driver.decode(data), shown(data))


def test_frame_smaller_than_its_canvas(driver):
    expected = Image.new("RGB", (63, 41), "white")
    expected.paste(picture(), (10, 4))
    assert_close(driver.decode(files.webp_animation(63, 41, 10, 4, picture())), expected)


@pytest.mark.parametrize(
    ("kind", "mode", "profile"),
    [
        *[(kind, "RGB", files.rgb_profile(files.DISPLAY_P3)) for kind in KINDS],
        ("PNG", "RGBA", files.rgb_profile(files.DISPLAY_P3)),
        ("JPEG", "L", files.grey_profile(1.8)),
        ("PNG", "LA", files.grey_profile(1.8)),
        ("JPEG", "CMYK", files.cmyk_profile()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_colour_profiles(driver, kind, mode, profile):
    data = save(picture(mode=mode), kind, icc_profile=profile)
    stored = Image.open(io.BytesIO(data))
    expected = ImageCms.profileToProfile(
        stored.convert(mode.rstrip("A")),
        io.BytesIO(profile),
        ImageCms.createProfile("sRGB"),
        outputMode="RGB",
        # Viewers interpolate CMYK in a table too. The rest is held to the exact conversion.
        flags=ImageCms.Flags.NONE if mode == "CMYK" else ImageCms.Flags.NOOPTIMIZE,
    )
    if mode.endswith("A"):
        expected.putalpha(stored.getchannel("A"))
    actual = driver.decode(data)
    assert_close(actual, shown(save(expected, "PNG", icc_profile=None)), 1)
    assert np.abs(actual - np.asarray(shown(data), float)).max() > 10


def test_a_matrix_profile_is_within_a_level_of_lcms_for_colours_all_over(driver):
    profile = files.rgb_profile(files.DISPLAY_P3)
    stored = Image.fromarray(np.random.default_rng(1).integers(0, 256, (700, 700, 3), np.uint8))
    expected = ImageCms.profileToProfile(
        stored, io.BytesIO(profile), ImageCms.createProfile("sRGB")
    )
    actual = driver.decode(save(stored, "PNG", icc_profile=profile))
    assert np.abs(actual - np.asarray(expected, float)).max() <= 1


@pytest.mark.parametrize("kind", KINDS)
def test_srgb_and_unusable_profiles_change_nothing(driver, kind):
    built_in = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    unusable = [built_in[:200], files.grey_profile(1.8), files.cmyk_profile()]
    for profile in [built_in, files.rgb_profile(files.SRGB), *unusable]:
        data = save(picture(), kind, icc_profile=profile)
        assert_close(driver.decode(data), shown(data))


def test_quirks_of_cameras(driver):
    data = save(picture(), "JPEG")
    assert_close(driver.decode(data[:-2]), shown(data))
    assert_close(driver.decode(data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)), shown(data))


def test_pipes_and_wrong_paths(driver, build_dir, tmp_path):
    with pytest.raises(Refused, match="none.jpg: No such file"):
        driver.ask(tmp_path / "none.jpg")
    with pytest.raises(Refused, match="Is a directory"):
        driver.ask(tmp_path)
    (tmp_path / "a.png").write_bytes(save(picture(), "PNG"))
    with subprocess.Popen(["cat", tmp_path / "a.png"], stdout=subprocess.PIPE) as cat:
        pipe = cat.stdout.fileno()
        request = f"/dev/fd/{pipe}\t{tmp_path / 'output'}\n".encode()
        subprocess.run(build_dir / "tests/bin/image-driver", input=request, pass_fds=[pipe])
    assert (tmp_path / "output").read_bytes() == picture().tobytes()


SMALL_FILES = [
    *[save(picture(24, 17), kind) for kind in KINDS],
    save(picture(24, 17), "JPEG", progressive=True),
    save(picture(24, 17), "JPEG", restart_marker_blocks=1),
    save(picture(24, 17, "RGBA"), "WEBP", exif=files.exif(6), lossless=True),
]


@pytest.mark.parametrize("data", SMALL_FILES, ids=range(len(SMALL_FILES)))
def test_cut_off_anywhere(driver, data):
    for size in range(12, len(data) - 2):
        with pytest.raises(Refused, match="mön photo.txt is cut off"):
            driver.decode(data[:size])


@pytest.mark.parametrize("kind", KINDS)
def test_damage_never_ends_the_program(driver, kind):
    profile = files.rgb_profile(files.DISPLAY_P3)
    data = save(picture(), kind, exif=files.exif(6), icc_profile=profile)
    rng, refusals = random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(data)
        for end in [60, 400, len(data)]:
            damaged[rng.randrange(end)] = rng.randrange(256)
        try:
            driver.decode(damaged)
        except Refused as error:
            assert "mön photo.txt" in str(error)
            refusals += 1
    assert refusals > 0


def test_other_formats_are_named(driver):
    heif = {"HEIC": b"\0\0\0\x18ftypheic", "AVIF": b"\0\0\0\x1cftypavif"}
    for kind, data in ({k: save(picture(), k) for k in ["GIF", "TIFF", "BMP"]} | heif).items():
        with pytest.raises(Refused, match=f"is an? {kind} image.*Export"):
            driver.decode(data)
    with pytest.raises(Refused, match="is empty"):
        driver.decode(b"")
    with pytest.raises(Refused, match="is not a JPEG, PNG or WebP image"):
        driver.decode(b"<html>")


def claiming(width, height):
    """Small files whose headers give this size."""
    for options in [{}, {"progressive": True}]:
        data = save(picture(), "JPEG", **options)
        yield data.replace(struct.pack(">HH", 37, 53), struct.pack(">HH", height, width), 1)
    yield files.png(width, height, np.asarray(picture()))
    size = struct.pack("<I", width - 1 | height - 1 << 14)
    data = save(picture(), "WEBP", lossless=True)
    yield data[:21] + size + data[25:]


def test_headers_cost_no_memory(driver):
    for data in claiming(16000, 16000):
        with pytest.raises(Refused, match="16000 x 16000 pixels, past the limit of 250 megapixels"):
            driver.decode(data)
    with pytest.raises(Refused, match="100000 pixels a side"):
        driver.decode(files.png(2_000_000_000, 1, []))
    for data in claiming(16320, 12240):
        with pytest.raises(Refused, match="cannot be decoded"):
            driver.decode(data)
    assert driver.peak_bytes() < 64e6


def test_too_many_scans(driver):
    data = save(Image.new("L", (8, 8)), "JPEG", progressive=True)
    start = data.index(b"\xff\xda")
    end = data.index(b"\xff\xc4", start)
    scan = data[start : start + 9] + b"\0" + data[start + 10 : end]  # All of the DC's bits.
    with pytest.raises(Refused, match="more than 100 scans"):
        driver.decode(data[:start] + scan * 101 + b"\xff\xd9")


# Pillow keeps more bits of its weights than torchvision, which the sizes and weights here follow.
@pytest.mark.parametrize("resample", range(6))
def test_filters(driver, resample):
    for before, after in [((53, 37), (301, 41)), ((701, 333), (131, 67)), ((53, 301), (53, 17))]:
        image = picture(*before)
        [actual] = driver.levels(image, "vit", size=after[::-1], resample=resample)
        expected = np.asarray(image.resize(after, resample))
        assert_close(actual, expected, 1 if resample else 0)
        # A box's averages often lie halfway between two levels, where those bits decide.
        assert resample == Image.BOX or np.mean(actual != expected) < 0.02


def test_normalisation(driver):
    image, mean, deviation = picture(), [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
    [actual] = driver.preprocess(image, "vit", size=[37, 53], image_mean=mean, image_std=deviation)
    assert_close(actual.transpose(1, 2, 0), (np.asarray(image) / 255 - mean) / deviation, 1e-6)


@pytest.mark.parametrize(
    ("size", "resized", "corner"),
    [((100, 47), (85, 40), (26, 4)), ((9, 500), (40, 2222), (4, 1095))],
)
def test_shortest_edge_and_crop(driver, size, resized, corner):
    [actual] = driver.levels(picture(*size), "dinov2", size=40, crop_size=32)
    whole = np.asarray(picture(*size).resize(resized, Image.BICUBIC))
    assert_close(actual, whole[corner[1] :, corner[0] :][:32, :32], 1)


def test_crop_larger_than_the_image(driver):
    [actual] = driver.levels(picture(), "dinov2", do_resize=False, crop_size=[40, 50])
    assert_close(actual, picture().crop((1, -1, 51, 39)))


@pytest.mark.parametrize(
    ("size", "options", "grid", "resized"),
    [
        ((20, 10), {}, (1, 1), (32, 16)),
        ((70, 40), {}, (3, 2), (70, 40)),
        ((400, 300), {}, (4, 3), (128, 96)),
        ((30, 900), {"max_patches": 4}, (1, 4), (4, 128)),
        ((20, 10), {"resize_to_max_canvas": True}, (5, 3), (160, 80)),
    ],
)
def test_tiles(driver, size, options, grid, resized):
    image = picture(*size)
    canvas = image.resize(resized, Image.BILINEAR)
    corners = [(32 * x, 32 * y) for y in range(grid[1]) for x in range(grid[0])]
    expected = [canvas.crop((x, y, x + 32, y + 32)) for x, y in corners]
    if len(expected) > 1:
        expected.append(image.resize((32, 32), Image.BILINEAR))
    assert_close(driver.levels(image, "llama4", size=32, **options), expected, 1)


def test_tiles_are_normalised_in_bfloat16(driver):
    actual = driver.preprocess(picture(32, 32), "llama4", size=32)
    assert not (actual.view(np.uint32) & 0xFFFF).any()
    assert_close(actual[0].transpose(1, 2, 0), np.asarray(picture(32, 32)) / 127.5 - 1, 2**-8)


@pytest.mark.parametrize(
    ("size", "asset", "budget", "resized"),
    [
        ((64, 48), "image-settings", [], (228, 168)),
        ((64, 48), "image-settings", [1120], (456, 336)),
        ((64, 48), "video-settings", [], (108, 84)),
        ((1, 1), "image-settings", [], (192, 192)),
        ((900, 2), "video-settings", [], (840, 12)),
        ((2, 900), "video-settings", [], (12, 840)),
    ],
)
def test_token_budgets(driver, size, asset, budget, resized):
    [actual] = driver.levels(picture(*size), "gemma4", *budget, asset=asset, patch_size=4)
    # In two steps, since Pillow alone would do a very tall image's columns first.
    rows = picture(*size).resize((resized[0], size[1]), Image.BICUBIC)
    assert_close(actual, rows.resize(resized, Image.BICUBIC), 2)
