"""The C API through ctypes, beside the programs. test_package.py runs it from C."""

import ctypes
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_double, c_float, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from harness import DATA, Program, evaluate, isolated_env, write_ids
from safetensors.numpy import load_file

ERROR, INVALID_ARGUMENT, CHAT_REFUSED = 1, 2, 3
LENGTH, CANCELLED = 1, 2
IMAGE = DATA / "gemma3-images/a.png"
OnText = CFUNCTYPE(c_int, c_void_p, c_size_t, c_void_p)


def structure(**fields) -> type:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Prompt = structure(
    text=c_char_p,
    media=POINTER(c_void_p),
    media_count=c_size_t,
    options=c_void_p,
    on_text=OnText,
    user=c_void_p,
)
Reply = structure(
    text=c_void_p,
    text_size=c_size_t,
    thinking=c_char_p,
    tool_calls=c_void_p,
    tool_call_count=c_size_t,
    tokens=POINTER(ctypes.c_int32),
    token_count=c_size_t,
    prompt_tokens=c_size_t,
    cached_tokens=c_size_t,
    finish_reason=c_int,
)
Tensor = structure(values=POINTER(c_float), rows=c_size_t, width=c_size_t)
Input = structure(name=c_char_p, values=c_void_p, count=c_size_t)


class Failure(Exception):
    pass


class Api:
    def __init__(self, build_dir: Path):
        self.library = ctypes.CDLL(build_dir / "lib/librlx.so")
        self.library.rlx_last_error.restype = self.library.rlx_version.restype = c_char_p
        self.made = []

    def call(self, name: str, *args) -> None:
        encoded = [str(arg).encode() if isinstance(arg, str | Path) else arg for arg in args]
        if status := self.library[f"rlx_{name}"](*encoded):
            raise Failure(status, self.library.rlx_last_error().decode())

    def make(self, kind: str, name: str, *args) -> c_void_p:
        result = c_void_p(1)
        try:
            self.call(name, *args, byref(result))
        except Failure:
            assert not result
            raise
        self.made.append((kind, result))
        return result

    def tensor(self, name: str, *args) -> np.ndarray:
        made = Tensor.from_address(self.make("tensor", name, *args).value)
        return np.ctypeslib.as_array(made.values, (made.rows, made.width))

    def options(self, model, **numbers) -> c_void_p:
        options = self.make("options", "options_new", model)
        for name, value in numbers.items():
            self.call("options_set_number", options, name, c_double(value))
        return options

    def ask(self, name: str, owner, text: str, options, media=(), cancel_at=0):
        """The reply and its text, which must be the sum of the streamed pieces."""
        pieces = []

        def on_text(piece, size, _):
            pieces.append(ctypes.string_at(piece, size).decode())
            return len(pieces) == cancel_at

        array = (c_void_p * len(media))(*media)
        prompt = Prompt(text.encode(), array, len(media), options, OnText(on_text))
        reply = Reply.from_address(self.make("reply", name, owner, byref(prompt)).value)
        assert ctypes.string_at(reply.text, reply.text_size).decode() == "".join(pieces)
        return reply, "".join(pieces)


@pytest.fixture
def api(build_dir):
    api = Api(build_dir)
    yield api
    for kind, result in api.made:  # Each model goes before what was made from it.
        api.library[f"rlx_{kind}_free"](result)


@pytest.fixture(scope="module")
def rlxc(build_dir, tmp_path_factory) -> Program:
    return Program(build_dir / "bin/rlxc", isolated_env(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="module")
def plan(rlxc, tmp_path_factory) -> Path:
    path = tmp_path_factory.mktemp("plan") / "modèle.rlx"
    folder = shutil.copytree(DATA / "gemma3-images/model", path.with_name("model"))
    template = folder / "chat_template.jinja"
    refusal = (
        "{% if messages[0].role == 'assistant' %}{{ raise_exception('Ask first') }}{% endif %}"
    )
    template.write_text(refusal + template.read_text())
    rlxc("compile", folder, "-o", path)
    return path


@pytest.fixture
def model(api, plan) -> c_void_p:
    return api.make("model", "model_load", plan, 1)


def test_sampled_text_streams_and_can_be_cancelled(api, rlxc, plan, model):
    assert api.library.rlx_version().decode() in rlxc("--version")
    options = api.options(model, max_tokens=12, temperature=1.5, top_k=20)
    api.call("options_set_seed", options, ctypes.c_uint64(7))
    session = api.make("session", "session_new", model)
    reply, text = api.ask("session_generate", session, "Once upon", options)
    flags = ("--max-tokens", 12, "--temperature", 1.5, "--top-k", 20, "--seed", 7)
    assert text.strip() == rlxc("run", plan, "--raw", "Once upon", *flags).strip()
    assert (reply.token_count, reply.finish_reason) == (12, LENGTH)

    cut, _ = api.ask("session_generate", session, "Once upon", options, cancel_at=3)
    assert cut.finish_reason == CANCELLED and 0 < cut.token_count <= 3 and cut.cached_tokens > 0
    assert cut.tokens[: cut.token_count] == reply.tokens[: cut.token_count]
    api.call("options_set_text", options, "stop", text[3:6])
    assert api.ask("session_generate", session, "Once upon", options)[1] == text.split(text[3:6])[0]


def test_a_chat_and_a_request_agree_on_a_picture(api, model):
    options = api.options(model, max_tokens=8, temperature=0)
    data = IMAGE.read_bytes()
    from_file = api.make("medium", "medium_load", model, 0, IMAGE)
    from_bytes = api.make("medium", "medium_decode", model, 0, data, c_size_t(len(data)))
    content = [{"type": "image"}, {"type": "text", "text": "What?"}]
    request = json.dumps({"messages": [{"role": "user", "content": content}]})
    chat = api.make("chat", "chat_new", model, None)
    session = api.make("session", "session_new", model)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(api.ask, "chat_send", chat, "What?", options, [from_file])
        second, _ = api.ask("session_chat", session, request, options, [from_bytes])
        first, _ = first.result()
    assert first.tokens[: first.token_count] == second.tokens[: second.token_count]
    third, _ = api.ask("chat_send", chat, "Why?", options)
    assert third.cached_tokens > 0 and third.prompt_tokens > first.prompt_tokens


def test_logits_are_those_of_eval(api, rlxc, plan, model, tmp_path):
    want = evaluate(rlxc, plan, write_ids(tmp_path / "in", [2, 40, 30]), tmp_path)["logits"]
    ids = (ctypes.c_int32 * 3)(2, 40, 30)
    assert np.array_equal(
        api.tensor("model_logits", model, ids, c_size_t(3), c_size_t(2)), want[1:]
    )


def test_an_encoder_takes_files_and_bytes(api, rlxc, tmp_path):
    rlxc("compile", DATA / "siglip-photo/model", "-o", tmp_path / "plan")
    rlxc("eval", tmp_path / "plan", "--image", IMAGE, "-o", tmp_path / "out")
    want, data = load_file(tmp_path / "out")["features"], IMAGE.read_bytes()
    encoder = api.make("model", "model_load", tmp_path / "plan", 0)
    assert np.array_equal(api.tensor("model_encode_file", encoder, IMAGE), want)
    assert np.array_equal(
        api.tensor("model_encode_bytes", encoder, data, c_size_t(len(data))), want
    )
    with pytest.raises(Failure, match="encoder"):
        api.tensor("model_logits", encoder, byref(c_int(0)), c_size_t(1), c_size_t(1))


def test_a_network_runs_by_name(api, rlxc, tmp_path):
    (tmp_path / "g.mlir").write_text("""!t = tensor<?x2xf32>
        func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !t {
          %a = hir.input %rows "a" -> !t
          %b = hir.input %rows "b" -> !t
          %square = hir.mul %a, %a : !t, !t
          %y = hir.add %square, %b : !t, !t
          return %y : !t
        }""")
    rlxc("compile", tmp_path / "g.mlir", "-o", tmp_path / "plan")
    network = api.make("model", "model_load", tmp_path / "plan", 0)
    a, b = np.arange(12, dtype=np.float32).reshape(2, 3, 2)

    def run(**named):
        inputs = [Input(name.encode(), x.ctypes.data, x.size) for name, x in named.items()]
        array = (Input * len(inputs))(*inputs)
        return api.tensor("model_run", network, array, c_size_t(len(inputs)))

    assert np.array_equal(run(b=b, a=a), a * a + b)
    for words, named in [
        ("needs the input b", dict(a=a)),
        ("no input named c", dict(a=a, b=b, c=b)),
        ("not rows of 2", dict(a=a, b=b.ravel()[:5])),
        ("b has 2 rows, but a has 3", dict(a=a, b=b[:2])),
    ]:
        with pytest.raises(Failure, match=words):
            run(**named)


def test_failures_are_codes_with_messages(api, model, tmp_path):
    options, session = api.options(model, max_tokens=1), api.make("session", "session_new", model)
    out = byref(c_void_p())
    unasked = json.dumps({"messages": [{"role": "assistant", "content": "Hi"}]}).encode()
    for status, words, *call in [
        (ERROR, "absent.rlx", "model_load", tmp_path / "absent.rlx", 0, out),
        (INVALID_ARGUMENT, "path is NULL", "model_load", None, 0, out),
        (INVALID_ARGUMENT, "result is NULL", "session_new", model, None),
        (INVALID_ARGUMENT, "model is NULL", "chat_new", None, None, out),
        (INVALID_ARGUMENT, "prompt is NULL", "session_generate", session, None, out),
        (INVALID_ARGUMENT, "heat", "options_set_number", options, "heat", c_double(1)),
        (INVALID_ARGUMENT, "whole", "options_set_number", options, "top_k", c_double(0.5)),
        (
            INVALID_ARGUMENT,
            "temperature",
            "options_set_number",
            options,
            "temperature",
            c_double(-1),
        ),
        (INVALID_ARGUMENT, "RLX_IMAGE", "medium_load", model, 3, IMAGE, out),
        (ERROR, "image", "medium_decode", model, 0, b"junk", c_size_t(4), out),
        (ERROR, "not an encoder", "model_encode_file", model, IMAGE, out),
        (ERROR, "not a network", "model_run", model, None, c_size_t(0), out),
        (ERROR, "JSON", "session_chat", session, byref(Prompt(b"{")), out),
        (CHAT_REFUSED, "Ask first", "session_chat", session, byref(Prompt(unasked)), out),
    ]:
        with pytest.raises(Failure, match=words) as caught:
            api.call(*call)
        assert caught.value.args[0] == status, words
    assert api.ask("session_generate", session, "Hi", options)[0].token_count == 1
