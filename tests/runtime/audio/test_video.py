"""Video files. Each frame of a test video shows its own number as twelve bars."""

import io
import os
import shutil

import numpy as np
import pytest
from media_tools import Driver, ffmpeg

BITS = 12
H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p"


def number_of(image):
    bars = image[image.shape[0] // 2, :, 1].reshape(BITS, -1).mean(1) > 128
    return int(bars @ 2 ** np.arange(BITS))


class Videos(Driver):
    def __init__(self, build_dir, folder):
        super().__init__(build_dir)
        self.folder = folder

    def make(self, name, count, options=H264, rate=25):
        bars = (np.arange(count)[:, None, None] >> np.arange(BITS) & 1).astype(np.uint8) * 255
        source = f"-f rawvideo -pix_fmt gray -s {8 * BITS}x32 -r {rate} -i pipe:0"
        pixels = bars.repeat(8, 2).repeat(32, 1).tobytes()
        ffmpeg(*source.split(), *options.split(), self.folder / name, stdin=pixels)
        return self.folder / name

    def read(self, path, count, **options):
        output = io.BytesIO(self.output("video", path, count, **options))
        images, times = [], []
        while line := output.readline().split():
            shape = int(line[0]), int(line[1]), 3
            images.append(np.frombuffer(output.read(np.prod(shape)), np.uint8).reshape(shape))
            times.append(float(line[2]))
        return images, times

    def check(self, path, count, expected, rate=25, first=0, **options):
        images, times = self.read(path, count, **options)
        assert [number_of(image) - first for image in images] == list(expected)
        np.testing.assert_allclose(times, np.array(expected) / rate, rtol=0.02)


@pytest.fixture
def videos(build_dir, tmp_path):
    return Videos(build_dir, tmp_path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", H264),
        ("a.mkv", H264),
        ("a.ts", H264),
        ("a.avi", H264),
        ("a.flv", H264),
        ("a.webm", "-c:v libvpx -live 1"),
        ("a.mpg", "-q:v 2"),
        ("a.ogv", "-q:v 8"),
        ("a.wmv", "-q:v 2 -g 1"),  # This encoder garbles the bars in predicted frames.
        ("a.gif", ""),
    ],
)
def test_frames_are_evenly_spaced(videos, name, options):
    videos.check(videos.make(name, 75, options), 8, [0, 9, 18, 28, 37, 46, 56, 65])


def test_a_short_video_gives_all_its_frames_whatever_its_name(videos):
    path = videos.make("a.mp4", 5)
    for name in ["-y é.mp4", "concat:a|b %d.m3u8"]:
        shutil.copy(path, videos.folder / name)
        videos.check(name, 32, range(5), cwd=videos.folder)


def test_a_frame_on_the_second_is_not_before_it(videos):
    assert videos.read(videos.make("a.mp4", 210, rate=30), 7)[1] == list(range(7))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_long_video_is_not_decoded_from_the_start(videos, name):
    path = videos.make(name, 1003, H264 + " -g 50")
    log, wrapper = videos.folder / "calls", videos.folder / "ffmpeg"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >>"{log}"\nexec "{shutil.which("ffmpeg")}" "$@"\n')
    wrapper.chmod(0o755)
    env = {**os.environ, "PATH": f"{videos.folder}:{os.environ['PATH']}"}
    videos.check(path, 3, [0, 334, 668], env=env)
    assert [" -ss " in call for call in log.read_text().splitlines()] == [True] * 3


def test_a_variable_rate_repeats_no_frame(videos):
    path = videos.make("a.mkv", 20, H264 + " -vf setpts=N*N -fps_mode passthrough")
    videos.check(path, 5, [0, 4, 8, 12, 16], rate=20 / (362 / 25))


def test_a_trimmed_video_starts_where_it_was_trimmed(videos):
    ffmpeg("-ss", 1, "-i", videos.make("a.mp4", 65), "-c", "copy", videos.folder / "b.mp4")
    videos.check(videos.folder / "b.mp4", 4, [0, 10, 20, 30], first=25)


def test_frames_that_change_size(videos):
    parts = [videos.make("a.h264", 10), videos.make("b.h264", 10, H264 + " -s 192x64")]
    joined = b"".join(part.read_bytes() for part in parts)
    ffmpeg("-f", "h264", "-i", "pipe:0", "-c", "copy", videos.folder / "c.avi", stdin=joined)
    images, _ = videos.read(videos.folder / "c.avi", 5)
    assert [number_of(image) for image in images] == [0, 4, 8, 2, 6]
    assert {image.shape for image in images} == {(32, 96, 3)}


def test_frames_are_turned_and_stretched(videos):
    path = videos.make("a.mp4", 6, H264 + " -vf setsar=2")
    assert videos.read(path, 1)[0][0].shape == (32, 192, 3)
    # The track's matrix, as a phone held upright writes it: a quarter turn clockwise.
    upright, turned = (
        np.array([a, b, 0, -b, a], ">i4").tobytes() for a, b in [(65536, 0), (0, 65536)]
    )
    head, track = path.read_bytes().split(b"tkhd")
    path.write_bytes(head + b"tkhd" + track.replace(upright, turned, 1))
    images, _ = videos.read(path, 6)
    assert images[0].shape == (192, 32, 3)
    assert [number_of(np.rot90(image)) for image in images] == list(range(6))


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", ""), ("a.mp4", " -movflags faststart"), ("a.mkv", ""), ("a.flv", "")],
)
def test_cut_off_files(videos, name, options):
    path = videos.make(name, 200, H264 + options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert "Copy or export it again" in videos.error("video", path, 2)


def test_playlists_are_not_followed(videos):
    part, path = videos.make("a.ts", 5), videos.folder / "list.mp4"
    path.write_text("ffconcat version 1.0\nfile a.ts\n")
    assert "Playlists are not followed" in videos.error("video", path, 2, cwd=videos.folder)
    path.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{part}\n#EXT-X-ENDLIST\n")
    videos.error("video", path, 2)


def test_refusals(videos):
    path = videos.folder / "a.mp4"
    assert "cannot open" in videos.error("video", path, 2)
    assert "not a regular file" in videos.error("video", videos.folder, 2)
    path.write_text("some text")
    assert "from 1 to 1024" in videos.error("video", path, 0)
    assert "Install ffmpeg" in videos.error("video", path, 2, env={"PATH": str(videos.folder)})
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", videos.folder / "sound.mp4")
    assert "cannot be read as a video" in videos.error("video", path, 2)
    assert "no video frames" in videos.error("video", videos.folder / "sound.mp4", 2)
    large = videos.make("b.mp4", 1024, H264 + " -vf scale=192:128,setsar=100")
    assert "but the limit is 4" in videos.error("video", large, 1024)
