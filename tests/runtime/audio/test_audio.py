"""Audio files as people save them, and the frames against a reference in numpy."""

import json
import random
import struct

import numpy as np
import pytest
from media_tools import Driver, ffmpeg

ID3 = b"ID3\x04\0\0\0\0\x01\0" + bytes(128)
ID3_V1 = b"TAG" + b"A title".ljust(125, b"\0")
# ffmpeg's options, and the greatest mean error.
CODINGS = {
    "u8": ("-f wav -c:a pcm_u8", 0.01),
    "s24": ("-f wav -c:a pcm_s24le", 1e-6),
    "f64": ("-f wav -c:a pcm_f64le", 1e-7),
    "rf64": ("-f wav -rf64 always", 1e-4),
    "flac": ("-f flac", 1e-6),
    "vorbis": ("-f ogg -c:a libvorbis", 0.01),
    "opus": ("-f ogg -c:a libopus", 0.01),
    "mp3": ("-f mp3 -q:a 2", 0.01),
}


def tones(rate, seconds=1.0, channels=2):
    time = np.arange(int(rate * seconds))[:, None] / rate
    return (0.4 * np.sin(2 * np.pi * time * (220 + 170 * np.arange(channels)))).astype("<f4")


def wav(samples, rate, size=None):
    """A WAV file of floats, whose header may give another size."""
    channels, data = samples.shape[1], samples.astype("<f4").tobytes()
    size = len(data) if size is None else size
    form = struct.pack("<IHHIIHH", 16, 3, channels, rate, rate * channels * 4, channels * 4, 32)
    total = struct.pack("<I", min(size + 36, 2**32 - 1))
    return b"RIFF" + total + b"WAVEfmt " + form + b"data" + struct.pack("<I", size) + data


class Sounds(Driver):
    def __init__(self, build_dir, folder):
        super().__init__(build_dir)
        self.folder = folder

    def save(self, data):
        path = self.folder / "a sound é.bin"
        path.write_bytes(data)
        return path

    def encode(self, options, samples=None, rate=48000, streamed=False):
        source = wav(tones(rate) if samples is None else samples, rate)
        target = "pipe:1" if streamed else self.folder / "encoded"
        output = ffmpeg("-i", "pipe:0", *options.split(), target, stdin=source)
        return output if streamed else target.read_bytes()

    def read(self, data):
        rate, samples = self.output("samples", self.save(data)).split(b"\n", 1)
        return int(rate), np.frombuffer(samples, "<f4")

    def refusal(self, data):
        return self.error("samples", self.save(data))

    def features(self, command, data, kind="gemma4", **options):
        config = {"model_type": kind, "audio_config": {}}
        (self.folder / "config.json").write_text(json.dumps(config))
        (self.folder / "preprocessor_config.json").write_text(json.dumps(options))
        shape, values = self.output(command, self.save(data), self.folder).split(b"\n", 1)
        return np.frombuffer(values, "<f4").reshape([int(size) for size in shape.split()])


@pytest.fixture
def sounds(build_dir, tmp_path):
    return Sounds(build_dir, tmp_path)


@pytest.mark.parametrize("coding", CODINGS)
def test_formats_with_tags_and_cut_off(sounds, coding):
    options, tolerance = CODINGS[coding]
    data = sounds.encode(options)
    for variant in (data, ID3 + data + ID3_V1):
        rate, samples = sounds.read(variant)
        assert (rate, len(samples)) == (48000, 48000)
        assert np.abs(samples - tones(48000).mean(1)).mean() < tolerance
    for length in (30, len(data) * 3 // 4, len(data) - 20):
        sounds.refusal(data[:length])


@pytest.mark.parametrize("coding", ["s24", "rf64", "flac", "vorbis", "opus", "mp3"])
def test_files_written_to_a_pipe(sounds, coding):
    _, samples = sounds.read(sounds.encode(CODINGS[coding][0], streamed=True))
    assert 48000 <= len(samples) < 48000 + (2400 if coding == "mp3" else 1)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_wav_of_unknown_length(sounds, size):
    source = tones(8000, channels=6)
    np.testing.assert_allclose(sounds.read(wav(source, 8000, size))[1], source.mean(1), atol=1e-7)


@pytest.mark.parametrize("coding", ["vorbis", "opus", "mp3"])
def test_joined_files_are_read_to_the_end(sounds, coding):
    data = sounds.encode(CODINGS[coding][0])
    assert 96000 <= len(sounds.read(data + data)[1]) < 96000 + (5000 if coding == "mp3" else 1)
    other = sounds.encode(CODINGS[coding][0], rate=16000)
    assert "rate changes from 48000 to 16000" in sounds.refusal(data + other)


@pytest.mark.parametrize("options", ["-f mp3 -write_xing 0", "-f wav -c:a libmp3lame"])
def test_mp3_of_varying_bit_rate_without_a_length(sounds, options):
    source = np.zeros((96000, 1))
    source[:10000] = np.random.default_rng(0).uniform(-0.5, 0.5, (10000, 1))
    data = sounds.encode(options + " -q:a 0", source)
    assert len(sounds.read(data)[1]) >= 96000
    assert "cut off" in sounds.refusal(data[:-20])


@pytest.mark.parametrize("coding", ["flac", "vorbis", "opus", "mp3"])
def test_damage(sounds, coding):
    data = sounds.encode(CODINGS[coding][0], tones(48000, 4))
    for middle in (len(data) // 2, len(data) - 1500):
        sounds.refusal(data[:middle] + bytes(1000) + data[middle + 1000 :])
    rng = random.Random(0)
    for _ in range(20):
        changed = bytearray(data)
        changed[rng.randrange(rng.choice([100, len(data)]))] = rng.randrange(256)
        result = sounds.run("samples", sounds.save(changed))
        assert (result.returncode, result.stderr.count(b"\n")) in [(0, 0), (1, 1)]


def test_other_formats_are_named(sounds):
    assert "M4A or MP4 (AAC)" in sounds.refusal(sounds.encode("-f ipod"))
    assert "is AAC" in sounds.refusal(ID3 + sounds.encode("-f adts"))
    assert "WebM" in sounds.refusal(sounds.encode("-f webm"))


def test_refusals(sounds):
    good = wav(tones(8000), 8000)
    assert "unknown format" in sounds.refusal(b"some text")
    assert "no sound" in sounds.refusal(b"")
    assert "no sound" in sounds.refusal(wav(np.zeros((0, 1)), 8000))
    assert "past the length" in sounds.refusal(good + good)
    assert "past the length" in sounds.refusal(wav(tones(8000), 8000, 4000))
    assert "sample 1 is not a finite" in sounds.refusal(wav(np.array([[0], [np.inf]]), 8000))
    assert "lasts 601.0 s" in sounds.refusal(wav(np.zeros((601_000, 1)), 1000))
    assert "cannot open" in sounds.error("samples", sounds.folder / "absent.wav")


def log_mels(samples, window=320, hop=160, fft=512, mels=128, low=0, high=8000, floor=1e-3):
    padded = np.pad(samples.astype(float), (window // 2, 0))
    frames = np.lib.stride_tricks.sliding_window_view(padded, window + 1)[::hop, :-1]
    spectrum = np.abs(np.fft.rfft(frames * np.hanning(window + 1)[:-1], fft))
    corners = np.geomspace(700 + low, 700 + high, mels + 2) - 700
    bins = np.fft.rfftfreq(fft, 1 / 16000)
    bands = [np.interp(bins, corners[at : at + 3], [0, 1, 0]) for at in range(mels)]
    return np.log(spectrum @ np.transpose(bands) + floor)


def test_log_mels(sounds):
    source = np.random.default_rng(0).uniform(-1, 1, (5000, 1)).astype("<f4")
    data = wav(source, 16000)
    np.testing.assert_allclose(sounds.features("frames", data), log_mels(source[:, 0]), atol=1e-4)

    means, deviations = np.linspace(-1, 1, 40), np.linspace(1, 2, 40)
    frames = sounds.features(
        "frames",
        data,
        feature_size=40,
        frame_length_ms=25,
        hop_length_ms=5,
        fft_overdrive=True,
        min_frequency=125,
        max_frequency=7600,
        input_scale_factor=3,
        mel_floor=0.1,
        per_bin_mean=means.tolist(),
        per_bin_stddev=deviations.tolist(),
    )
    expected = log_mels(3 * source[:, 0], 400, 80, 1024, 40, 125, 7600, 0.1)
    np.testing.assert_allclose(frames, (expected - means) / deviations, atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 192000])
def test_resampling_keeps_the_time_and_drops_high_tones(sounds, rate):
    source = tones(rate, 0.5)
    if rate > 16000:
        source[:, 0] += 0.4 * np.sin(2 * np.pi * 9000 * np.arange(len(source)) / rate)
    rows = sounds.features("rows", wav(source, rate), "gemma4_unified")
    assert rows.shape == (13, 640)
    expected = tones(16000, 0.5).mean(1)
    np.testing.assert_allclose(rows.ravel()[400:7600], expected[400:7600], atol=1e-4)
    assert not rows.ravel()[8000:].any()
