"""The chat page, in headless Chromium."""

import json
import os
import select
import shutil
import subprocess

import pytest
from harness import DATA, edit_json
from serving import Server, data_url, eventually, image, text

PICTURE = (DATA / "gemma4-unified/a.png").resolve()


class Browser:
    """Speaks the DevTools protocol, which Chromium takes on the descriptors 3 and 4."""

    def __init__(self, profile):
        flags = ["--headless", "--remote-debugging-pipe", "--disable-gpu", "--no-proxy-server"]
        flags += ["--no-sandbox", "--disable-dev-shm-usage"]  # As containers need.
        flags += ["--disable-background-networking", f"--user-data-dir={profile}"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen([*command, *flags], **pipes)
        self.unread, self.session, self.calls = b"", {}, 0
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)

    def call(self, method: str, **params) -> dict:
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                assert select.select([self.process.stdout], [], [], 60)[0]
                assert (more := os.read(self.process.stdout.fileno(), 1 << 16))
                self.unread += more
            first, _, self.unread = self.unread.partition(b"\0")
            if (answer := json.loads(first)).get("id") == self.calls:
                assert "error" not in answer
                return answer["result"]

    def get(self, selector: str, member: str = "textContent"):
        """A property of the last element that matches, or the result of a call on it."""
        code = f"[...document.querySelectorAll({json.dumps(selector)})].at(-1)?.{member}"
        return self.call("Runtime.evaluate", expression=code)["result"].get("value")

    def type(self, selector: str, words: str) -> None:
        self.get(selector, "focus()")
        self.call("Input.insertText", text=words)
        key = {"key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}
        self.call("Input.dispatchKeyEvent", type="keyDown", **key)

    def ask(self, words: str) -> str:
        self.type("#text", words)
        eventually(lambda: self.get("#text", "value") == "" and self.get("#stop", "hidden"))
        assert self.get("#error") == ""
        return self.get(".content")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.process.terminate()
    browser.process.communicate()


def test_the_policy_is_strict(server):
    policy = server.fetch("/").getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_a_chat_with_a_key_and_an_image(browser, rlxc, tmp_path):
    model = shutil.copytree(DATA / "gemma4-unified/model", tmp_path / "gemma")
    edit_json(model / "generation_config.json", do_sample=False)
    with Server(rlxc, model, "--context", 400, "--api-key", "sesame", key="sesame") as server:
        browser.call("Page.navigate", url=server.url)
        eventually(lambda: "API key" in (browser.get("#error") or ""))
        browser.type("#key", "sesame")
        eventually(lambda: browser.get("#model") == "gemma")

        field = browser.call("Runtime.evaluate", expression="document.getElementById('images')")
        browser.call(
            "DOM.setFileInputFiles", files=[str(PICTURE)], objectId=field["result"]["objectId"]
        )
        want = server.say([image(data_url(PICTURE)), text("Why")], max_tokens=None)
        assert browser.ask("Why") == want
        assert browser.get(".user img", "naturalWidth") > 0
        assert browser.get(".speed").endswith(" tokens a second")

        browser.get("#clear", "click()")
        assert browser.ask("Hello") == server.say("Hello", max_tokens=None)
        browser.type("#text", "long " * 400)
        eventually(lambda: "context" in browser.get("#error"))
        assert browser.get("#text", "value") == "long " * 400


def test_markup_streams_as_text_until_it_is_stopped(browser, rlxc, tmp_path):
    """The model can write only one token, which is markup."""
    markup = "<img src=x onerror=document.title=1>"
    model = shutil.copytree(DATA / "gemma3/model", tmp_path / "gemma")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    tokenizer["model"]["vocab"][markup] = tokenizer["model"]["vocab"].pop("<0x01>")
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    others = sorted(set(range(512)) - {tokenizer["model"]["vocab"][markup]})
    edit_json(model / "generation_config.json", suppress_tokens=others)
    edit_json(model / "config.json", max_position_embeddings=500_000)
    with Server(rlxc, model) as server:
        browser.call("Page.navigate", url=server.url)
        eventually(lambda: browser.get("#model") == "gemma" and not browser.get(".user"))
        browser.type("#text", markup)
        eventually(lambda: browser.get(".content", "textContent.slice(0, 72)") == markup * 2)
        browser.get("#stop", "click()")
        server.await_load(0)
        assert browser.get(".user") == markup
        assert (browser.get("img", "src"), browser.get("title")) == (None, "gemma")
