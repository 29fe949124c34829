"""Access, limits, HTTP itself, clients that leave, and stopping."""

import json
import signal
import socket
from contextlib import ExitStack, closing

import openai
import pytest
from harness import Program
from serving import ENDLESS, HOST, Server, eventually, receive, refusal, with_text

TEXT = "/v1/completions"
LEFT = f'responses_total{{path="{TEXT}",status="499"}}'
SHORT = {"prompt": "a", "max_tokens": 4, "temperature": 0}


def head(*lines: str) -> bytes:
    return "\r\n".join([f"POST {TEXT} HTTP/1.1", "Host: localhost", *lines, "", ""]).encode()


def test_other_sites_are_kept_out(server, rlx, plan):
    for name in ("localhost", f"LOCALHOST:{server.port}", "[::1]:80", HOST):
        assert server.fetch("/health", headers={"Host": name}).status == 200
    for name in ("site.example", "localhost.example", f"{HOST}.example:80", ""):
        refusal(server.fetch("/", headers={"Host": name}), 403)
    assert server.fetch(TEXT, SHORT, {"Origin": server.url}).status == 200
    for origin in ("https://site.example", "null", f"http://{HOST}:1", server.url + ".example"):
        for method in ("POST", "OPTIONS"):
            response = server.fetch(TEXT, SHORT, {"Origin": origin}, method)
            refusal(response, 403)
            assert not response.getheader("Access-Control-Allow-Origin")

    site = "https://site.example"
    with Server(rlx, plan, "--allow-host", "box.example", "--allow-origin", site) as shared:
        headers = {"Host": "box.example:80", "Origin": site, "Access-Control-Request-Headers": "a"}
        for method in ("OPTIONS", "POST"):
            response = shared.fetch(TEXT, SHORT, headers, method)
            assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (
                200,
                site,
            )
            assert response.getheader("Access-Control-Allow-Headers") == "a"


@pytest.mark.parametrize("source", ["flag", "file", "environment"])
def test_the_api_key(rlx, plan, tmp_path, source):
    (tmp_path / "clé").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    flags = {"flag": ["--api-key", "sesame"], "file": ["--api-key-file", tmp_path / "clé"]}
    env = {"RLX_API_KEY": "sesame" if source == "environment" else "other"}
    with Server(Program(rlx.path, env), plan, *flags.get(source, []), key="sesame") as locked:
        assert locked.chat("a").usage
        for wrong in ("sesam", "sesamesesame", "Sesame", "other"):
            with pytest.raises(openai.AuthenticationError):
                locked.client.with_options(api_key=wrong).models.list()
        assert refusal(locked.fetch(TEXT, SHORT), 401)["code"] == "invalid_api_key"
        statuses = [locked.fetch(path).status for path in ("/", "/health", "/metrics")]
        assert statuses == [200, 200, 401]


def test_a_bad_start_is_an_error(server, rlx, plan):
    assert "one API key" in rlx.error("serve", plan, "--port", 0, "--api-key", "")
    assert "already in use" in rlx.error("serve", plan, "--port", server.port)
    assert "absent.rlx" in rlx.error("serve", "absent.rlx", "--port", 0)


def test_logs_hold_no_prompts(rlx, plan):
    with Server(rlx, plan, "--log") as logged:
        logged.chat("secret")
        logged.fetch("/secret?secret")
        logged.fetch(TEXT, b"secret")
        assert "secret" not in logged.fetch("/metrics").text
        logged.process.terminate()
        out, log = logged.process.communicate()
    assert b"secret" not in out + log
    assert b"200 /v1/chat/completions" in log and b"404 other" in log


def test_requests_that_are_not_understood(server):
    refusal(server.fetch("/v2"), 404)
    refusal(server.fetch(TEXT), 405)
    for body in (b"", b"{", b"[]", b'{"prompt": "\xff"}', b"[" * 1000 + b"]" * 1000):
        refusal(server.fetch(TEXT, body), 400)
    refusal(server.fetch(TEXT, {"prompt": [1] * 2_000_001}), 413)
    refusal(server.fetch(TEXT, {"metadata": dict.fromkeys(range(20_001))}), 413)
    refusal(server.fetch("/health", headers={"Padding": "a" * 40_000}), 431)
    for request in (b"hello there\r\n\r\n", head("Transfer-Encoding: chunked") + b"x\r\n"):
        with server.connect() as connection:
            connection.sendall(request)
            refusal(receive(connection), 400)


def test_one_connection_takes_requests_of_every_form(server):
    body = json.dumps(SHORT).encode()
    want = json.loads(server.fetch(TEXT, SHORT).text)["choices"]
    with server.connect() as connection:
        connection.sendall(head(f"Content-Length: {len(body)}", "Expect: 100-continue"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert json.loads(receive(connection).text)["choices"] == want

        streamed = json.dumps(SHORT | {"stream": True}).encode()
        connection.sendall(head(f"Content-Length: {len(streamed)}") + streamed)
        assert receive(connection).text.endswith("data: [DONE]\n\n")

        chunks = [b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b"")]
        connection.sendall(head("Transfer-Encoding: chunked") + b"".join(chunks))
        assert json.loads(receive(connection).text)["choices"] == want


def test_bodies_are_bounded_alone_and_together(rlx, plan):
    large = json.dumps(SHORT).encode().ljust(1000)
    with Server(rlx, plan, "--max-body", 1000) as small, ExitStack() as stack:
        held = [stack.enter_context(small.connect()) for _ in range(4)]
        for connection in held:
            connection.sendall(head("Content-Length: 1000", "Expect: 100-continue"))
            assert b" 100 " in connection.recv(100)
        refusal(small.fetch(TEXT, large), 429)
        stack.close()
        eventually(lambda: small.fetch(TEXT, large).status == 200)
        refusal(small.fetch(TEXT, large + b" "), 413)
        refusal(small.fetch(TEXT, large * 10_000), 413)
        eventually(lambda: small.fetch(TEXT, iter([large, b" "])).status == 413)


def test_connections_are_bounded(rlx, plan):
    with Server(rlx, plan, "--max-connections", 2) as small:
        with small.connect(), small.connect():
            refusal(small.fetch("/health"), 429)
        eventually(lambda: small.fetch("/health").status == 200)


def test_slow_and_idle_clients_are_dropped(rlx, plan):
    with Server(rlx, plan, "--timeout", 1) as strict, ExitStack() as stack:
        idle, header, body = (stack.enter_context(strict.connect()) for _ in range(3))
        header.sendall(head()[:-2])
        body.sendall(head("Content-Length: 10") + b"{")
        refusal(receive(header), 408)
        refusal(receive(body), 408)
        assert idle.recv(1) == b""


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place(rlx, plan, stream):
    with Server(rlx, plan, "--slots", 1, "--queue", 1) as small:
        running = small.send(TEXT, ENDLESS | {"stream": stream})
        small.await_load(1)
        queued = small.send(TEXT, ENDLESS | {"stream": stream})
        small.await_load(1, 1)
        with pytest.raises(openai.RateLimitError) as error:
            small.chat("a", stream=stream)
        assert error.value.response.headers["Retry-After"] == "1"
        queued.close()
        small.await_load(1, 0)
        running.close()
        small.await_load(0)
        assert small.chat("a").usage
        eventually(lambda: small.metric(LEFT) == 2)


def test_a_client_that_does_not_read_stalls_nobody_and_is_dropped(rlx, plan):
    body = json.dumps(ENDLESS | {"stream": True, "logprobs": 20}).encode()
    with Server(rlx, plan, "--timeout", 1) as strict, socket.socket() as deaf:
        want = strict.say("Hello", temperature=0)
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect((HOST, strict.port))
        deaf.sendall(head(f"Content-Length: {len(body)}") + body)

        def is_dropped() -> bool:
            assert strict.say("Hello", temperature=0) == want
            return strict.metric(LEFT) == 1

        eventually(is_dropped)
        strict.await_load(0)


def test_sigterm_drains(rlx, plan):
    with Server(rlx, plan, "--slots", 1) as leaving, leaving.connect() as idle:
        running = leaving.send(TEXT, ENDLESS)
        leaving.await_load(1)
        queued = leaving.send(TEXT, SHORT | {"stream": True})
        leaving.await_load(1, 1)
        leaving.process.terminate()
        assert idle.recv(1) == b""
        assert leaving.process.poll() is None
        running.close()
        with closing(queued):
            assert with_text(queued.getresponse()).text.endswith("data: [DONE]\n\n")
        assert leaving.process.wait(60) == 0


def test_a_second_signal_ends_it_at_once(rlx, plan):
    with (
        Server(rlx, plan) as leaving,
        leaving.connect() as idle,
        closing(leaving.send(TEXT, ENDLESS)),
    ):
        leaving.await_load(1)
        leaving.process.send_signal(signal.SIGINT)
        assert idle.recv(1) == b""
        leaving.process.terminate()
        assert leaving.process.wait(60) == -signal.SIGTERM
