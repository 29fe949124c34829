"""A stand-in for the Hugging Face hub and its storage, on loopback."""

import hashlib
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

MODEL = "tiny/model"


@dataclass
class Request:
    server: str
    method: str
    name: str
    token: str | None
    range: str | None


class MockHub:
    """Serves `files` as MODEL. As on the real hub, large files are redirects to another host."""

    def __init__(self, files: dict[str, bytes]):
        self.files = files
        self.requests: list[Request] = []
        self.commit = "a" * 40
        self.gate: str | None = None  # The token that opens the files.
        self.down = False
        self.ignores_ranges = False
        self.etag: str | None = None
        self.surplus = b""
        self.cuts: list[int] = []  # After how many bytes the next transfers from storage break.
        self.servers = [
            self._serve("127.0.0.1", self._hub),
            self._serve("127.0.0.2", self._storage),
        ]
        self.url, self.storage_url = (
            "http://{}:{}".format(*s.server_address) for s in self.servers
        )

    def close(self) -> None:
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def downloads(self) -> set[str]:
        return {r.name for r in self.requests if r.method == "GET" and r.name in self.files}

    def _serve(self, host: str, answer) -> ThreadingHTTPServer:
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                name = unquote(re.sub(r"^/(.*/resolve/[^/]*/|api/resolve-cache/)?", "", self.path))
                token, span = self.headers["Authorization"], self.headers["Range"]
                request = Request(answer.__name__.strip("_"), self.command, name, token, span)
                hub.requests.append(request)
                if hub.down:
                    return
                status, headers, body = answer(self.path, request)
                self.send_response(status)
                for key, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(key, str(value))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer((host, 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def _hub(self, path: str, request: Request):
        if path == f"/api/models/{MODEL}/revision/main":
            siblings = [{"rfilename": name} for name in self.files]
            return 200, {}, json.dumps({"sha": self.commit, "siblings": siblings}).encode()
        if not path.startswith((f"/{MODEL}/resolve/", "/api/resolve-cache/")):
            return 401, {}, b"Invalid username or password."
        if self.gate and request.token != f"Bearer {self.gate}":
            return 401, {"X-Error-Code": "GatedRepo"}, b"Access is restricted."
        if request.name not in self.files:
            return 404, {"X-Error-Code": "EntryNotFound"}, b"Entry not found"

        data = self.files[request.name]
        etag = f'"{self.etag or hashlib.sha256(data).hexdigest()}"'
        headers = {"X-Repo-Commit": self.commit}
        if path.startswith("/api/resolve-cache/"):
            return 200, headers | {"ETag": f"W/{etag}"}, data
        headers["X-Linked-Etag"] = etag
        if request.name.endswith(".safetensors"):
            location = f"{self.storage_url}/{request.name}"
            return 302, headers | {"Location": location, "X-Linked-Size": len(data)}, b"Found"
        return 307, headers | {"Location": f"/api/resolve-cache/{request.name}"}, b"Moved"

    def _storage(self, path: str, request: Request):
        data = self.files[request.name] + self.surplus
        status, headers = 200, {"ETag": '"of-the-storage"'}
        if request.range and not self.ignores_ranges:
            start = int(request.range.removeprefix("bytes=").removesuffix("-"))
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            status, data = 206, data[start:]
        headers["Content-Length"] = len(data)
        if self.cuts and request.method == "GET":
            data = data[: self.cuts.pop(0)]
        return status, headers, data
