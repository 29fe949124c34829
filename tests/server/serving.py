"""Starts servers on loopback, and talks to them."""

import base64
import json
import socket
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

import openai
from harness import Program

HOST = "127.0.0.1"
# A reply that goes on for minutes, on a plan with a long context.
ENDLESS = {"prompt": "a", "max_tokens": 10**6, "ignore_eos": True, "temperature": 1, "seed": 1}


class Server:
    def __init__(self, program: Program, model: Path, *flags: object, key: str = "none"):
        self.process = program.start("serve", model, "--port", 0, "--threads", 1, *flags)
        self.banner = self.process.stdout.readline().decode()
        assert f" at http://{HOST}:" in self.banner, self.process.communicate()
        self.url = self.banner.split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key,
            max_retries=0,
            timeout=60,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.communicate()

    def chat(self, content, **fields):
        """Unless `content` is a list of messages, it is that of the only one."""
        whole = isinstance(content, list) and "role" in content[0]
        messages = content if whole else [{"role": "user", "content": content}]
        fields = {"model": "any", "max_tokens": 16} | fields
        return self.client.chat.completions.create(messages=messages, **fields)

    def say(self, content, **fields) -> str:
        return self.chat(content, **fields).choices[0].message.content

    def connect(self) -> socket.socket:
        return socket.create_connection((HOST, self.port), timeout=60)

    def send(self, path: str, body=None, headers=None, method=None) -> HTTPConnection:
        connection = HTTPConnection(HOST, self.port, timeout=60)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def fetch(self, *args, **options) -> HTTPResponse:
        """The response, with its body as `text`."""
        with closing(self.send(*args, **options)) as connection:
            return with_text(connection.getresponse())

    def metric(self, name: str) -> float:
        lines = self.fetch("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"rlx_{name}"))

    def await_load(self, running: int, queued: int = 0) -> None:
        wanted = (running, queued)
        eventually(
            lambda: (self.metric("replies_running"), self.metric("replies_queued")) == wanted
        )


def with_text(response: HTTPResponse) -> HTTPResponse:
    response.text = response.read().decode()
    return response


def receive(connection: socket.socket) -> HTTPResponse:
    response = HTTPResponse(connection)
    response.begin()
    return with_text(response)


def refusal(response: HTTPResponse, status: int) -> dict:
    assert response.status == status, response.text
    error = json.loads(response.text)["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return error


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def data_url(path: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def image(url: str, **options) -> dict:
    return {"type": "image_url", "image_url": {"url": url, **options}}


def text(words: str) -> dict:
    return {"type": "text", "text": words}


def script(*tokens: str | int) -> dict:
    """The fields that make a tiny Gemma write these distinct ids or ASCII characters in turn."""
    ids = [14 + ord(token) if isinstance(token, str) else token for token in tokens]
    biases = {token: 10000 - 100 * rank for rank, token in enumerate(ids)}
    return {"temperature": 0, "presence_penalty": 1e5, "logit_bias": biases}
