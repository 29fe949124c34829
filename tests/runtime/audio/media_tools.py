"""What the tests of audio and video files share."""

import shutil
import subprocess

import pytest


def ffmpeg(*arguments, stdin=None):
    """Runs ffmpeg to make a test file, and returns its output."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=stdin or b"", stdout=subprocess.PIPE, check=True).stdout


class Driver:
    """Runs media-driver, and checks that the libraries print nothing of their own."""

    def __init__(self, build_dir):
        self.path = build_dir / "tests/bin/media-driver"

    def run(self, *arguments, **options):
        command = [self.path, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, timeout=120, **options)

    def output(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert (result.returncode, result.stderr.decode()) == (0, "")
        return result.stdout

    def error(self, *arguments, **options):
        result = self.run(*arguments, **options)
        message = result.stderr.decode()
        assert (result.returncode, len(result.stdout)) == (1, 0)
        assert message.startswith("error: ") and message.count("\n") == 1, message
        assert str(arguments[1]) in message
        return message
