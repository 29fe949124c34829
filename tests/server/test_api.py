"""The endpoints, through the official client."""

import base64
import json
import math
import shutil
import socket
from typing import Literal

import numpy as np
import openai
import pydantic
import pytest
from harness import DATA
from openai.types import CompletionCreateParams
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat import CompletionCreateParams as ChatParams
from serving import Server, data_url, image, refusal, script, text

CASE = DATA / "gemma4-unified"
GREEDY = ("--temperature", 0, "--max-tokens", 16)
HELLO = [{"role": "user", "content": "Hello"}]


def printed(reply: str) -> str:
    """As `rlx run` prints it."""
    return reply.removesuffix("\n") + "\n"


def test_a_reply_is_that_of_run(server, rlx, plan):
    reply = server.chat([{"role": "developer", "content": "Be brief"}, *HELLO], temperature=0)
    ChatCompletion.model_validate(reply.to_dict())
    want = rlx("run", plan, "Hello", "--system", "Be brief", *GREEDY)
    assert printed(reply.choices[0].message.content) == want
    assert (reply.model, reply.choices[0].finish_reason) == ("tiny", "length")
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + 16
    assert server.say([text("Hel"), text("lo")], seed=1) == server.say("Hello", seed=1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", 0.5),
        ("top_p", 0.5),
        ("top_k", 3),
        ("min_p", 0.3),
        ("presence_penalty", -2),
        ("frequency_penalty", -2),
        ("repetition_penalty", 0.5),
        ("seed", 2),
    ],
)
def test_sampling_is_that_of_run(server, rlx, plan, name, value):
    usual = {"temperature": 2, "top_k": 0, "top_p": 1, "seed": 1, "max_tokens": 64}
    fields = usual | {name: value}
    flags = [word for key in fields for word in (f"--{key.replace('_', '-')}", fields[key])]
    reply = server.say("Hello", extra_body=fields)
    assert printed(reply) == rlx("run", plan, "Hello", *flags)
    assert reply != server.say("Hello", extra_body=usual)


def test_a_stream_adds_up_to_the_reply(server):
    fields = {"temperature": 1, "seed": 5, "n": 3, "logprobs": True, "top_logprobs": 2}
    whole = server.chat("Hello", **fields)
    *chunks, last = server.chat(
        "Hello", stream=True, stream_options={"include_usage": True}, **fields
    )
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict())
    for choice in whole.choices:
        own = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert own[0].delta.role == "assistant"
        assert "".join(piece.delta.content or "" for piece in own) == choice.message.content
        assert [piece.finish_reason for piece in own if piece.finish_reason] == [
            choice.finish_reason
        ]
        places = [place for piece in own if piece.logprobs for place in piece.logprobs.content]
        assert places == choice.logprobs.content
    assert len({choice.message.content for choice in whole.choices}) == 3
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)


def test_where_a_reply_ends(server):
    abc = script(*"abcdef", 1)
    reply = server.chat("a", **abc)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("abcdef", "stop")
    assert server.say("a", stop="de", **abc) == "abc"
    assert server.say("a", stop=["x", "bc"], **abc) == "a"
    assert server.say("a", max_tokens=3, **abc) == "abc"
    assert server.say("a", max_completion_tokens=2, **abc) == "ab"


def test_logprobs(server):
    reply = server.chat("Hello", temperature=0, logprobs=True, top_logprobs=20)
    assert len(reply.choices[0].logprobs.content) == 16
    for place in reply.choices[0].logprobs.content:
        values = [token.logprob for token in place.top_logprobs]
        assert (len(values), values[0]) == (20, place.logprob)
        assert values == sorted(values, reverse=True) and sum(map(math.exp, values)) < 1.0001
    places = server.chat("a", logprobs=True, max_tokens=2, **script(*"xy")).choices[0].logprobs
    assert [(place.token, place.bytes) for place in places.content] == [("x", [120]), ("y", [121])]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # The client says so of this endpoint.
def test_completions(server, rlx, plan):
    def complete(prompt, **fields):
        fields.setdefault("temperature", 0)
        return server.client.completions.create(model="any", prompt=prompt, **fields)

    once = complete("Once").choices[0].text
    assert printed(once) == rlx("run", plan, "Once", "--raw", *GREEDY)
    ids = json.loads(rlx("tokenize", plan, "--file", "-", stdin=b"Once"))
    assert complete(ids).choices[0].text == once
    twice = complete("Twice").choices[0].text
    both = complete(["Once", "Twice"], n=2, echo=True)
    assert [choice.text for choice in both.choices] == ["Once" + once] * 2 + ["Twice" + twice] * 2
    pieces = complete([ids], stream=True, echo=True)
    assert "".join(chunk.choices[0].text for chunk in pieces) == "Once" + once
    lists = complete("a", logprobs=1, max_tokens=3, **script(*"xyz")).choices[0].logprobs
    assert (lists.tokens, lists.text_offset) == (list("xyz"), [0, 1, 2])
    assert lists.top_logprobs[1]["y"] == lists.token_logprobs[1] < 0


def test_a_second_turn_computes_only_what_is_new(server):
    first = [{"role": "user", "content": "Tell me a story. " * 20}]
    before = server.chat(first, **script(*"xyz", 1))
    second = [*first, before.choices[0].message, {"role": "user", "content": "Go on"}]
    usage = server.chat(second).usage
    assert before.usage.prompt_tokens <= usage.prompt_tokens_details.cached_tokens
    assert usage.prompt_tokens_details.cached_tokens < usage.prompt_tokens


@pytest.mark.parametrize(
    "switch",
    [
        {"reasoning_effort": "high"},
        {"enable_thinking": True},
        {"chat_template_kwargs": {"enable_thinking": True}},
    ],
)
def test_thinking_has_its_own_field(server, media_server, switch):
    fields = script("q", 8, "z", 1)
    message = server.chat("a", extra_body=switch, **fields).choices[0].message
    assert (message.reasoning_content, message.content) == ("q", "z")
    chunks = server.chat("a", extra_body=switch, stream=True, **fields)
    deltas = [chunk.choices[0].delta.to_dict() for chunk in chunks]
    assert deltas[1:] == [{"reasoning_content": "q"}, {"content": "z"}, {}]
    assert server.say("a", reasoning_effort="none", **fields) == "qz"
    with pytest.raises(openai.BadRequestError, match="no switch for thinking"):
        media_server.chat("a", extra_body=switch)


class Verdict(pydantic.BaseModel):
    colour: Literal["red", "green"]
    ripe: bool


def test_schemas(server):
    fields = {"model": "any", "messages": HELLO, "temperature": 1, "seed": 1, "max_tokens": 200}
    reply = server.client.chat.completions.parse(response_format=Verdict, n=4, **fields)
    assert all(isinstance(choice.message.parsed, Verdict) for choice in reply.choices)
    any_object = {"type": "json_object"}
    assert server.say("a", response_format=any_object, **script("x", "}", "{", 1)) == "{}"
    broken = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "colour"}}}
    with pytest.raises(openai.BadRequestError, match="colour"):
        server.chat("a", response_format=broken, stream=True)


def test_media_are_those_of_run(media_server, rlx, media_plan):
    sound = {"data": base64.b64encode((CASE / "a.wav").read_bytes()).decode(), "format": "wav"}
    parts = [image(data_url(CASE / "a.png")), {"type": "input_audio", "input_audio": sound}]
    files = ("--image", CASE / "a.png", "--audio", CASE / "a.wav")
    reply = media_server.chat([*parts, text("Why")], temperature=0)
    said = reply.choices[0].message.content
    assert printed(said) == rlx("run", media_plan, "Why", *files, *GREEDY)
    finer = media_server.chat([*parts, text("Why")], extra_body={"image_tokens": 280})
    assert finer.usage.prompt_tokens == reply.usage.prompt_tokens + 210
    with pytest.raises(openai.BadRequestError) as error:
        media_server.chat([parts[0]] * 11)
    assert error.value.code == "context_length_exceeded"


def test_bad_media(server, media_server):
    for url, message in [
        ("data:image/png;base64,***", "not valid base64"),
        ("data:image/png;base64,AAAA", r"messages\[0\].content\[0\].image_url.url"),
        (data_url(CASE / "a.png")[:90], r"messages\[0\]"),
    ]:
        with pytest.raises(openai.BadRequestError, match=message):
            media_server.chat([image(url)])
    with pytest.raises(openai.BadRequestError, match="takes no image"):
        server.chat([image(data_url(CASE / "a.png"))])


def test_no_url_is_fetched_and_no_file_opened(media_server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        own = f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"
        for url in (own, (CASE / "a.png").resolve().as_uri(), str(CASE / "a.png")):
            with pytest.raises(openai.BadRequestError, match="fetches no URLs"):
                media_server.chat([image(url)])
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_embeddings(server, rlxc, tmp_path):
    model = shutil.copytree(DATA / "siglip/model", tmp_path / "siglip")
    (model / "preprocessor_config.json").write_text('{"size": {"height": 32, "width": 32}}')
    files = [CASE / "a.png", CASE / "f1.png"]
    lines = rlxc("run", model, "--image", *files).splitlines()
    want = np.float32([json.loads(line)["features"] for line in lines]).reshape(2, -1)
    with Server(rlxc, model) as encoder:
        create = encoder.client.embeddings.create
        for form in ({}, {"encoding_format": "float"}):  # The client's own default is base64.
            reply = create(model="any", input=list(map(data_url, files)), **form)
            assert np.array_equal(np.float32([item.embedding for item in reply.data]), want)
        assert (reply.model, [item.index for item in reply.data]) == ("siglip", [0, 1])
        for fields in ({"input": "a cat"}, {"input": data_url(files[0]), "dimensions": 3}):
            with pytest.raises(openai.BadRequestError):
                create(model="any", **fields)
        with pytest.raises(openai.BadRequestError, match="/v1/embeddings"):
            encoder.chat("a")
    with pytest.raises(openai.BadRequestError, match="language model"):
        server.client.embeddings.create(model="any", input="a")


def test_diffusion(rlxc):
    model, fields = DATA / "llada2/model", {"block_length": 8, "steps": 3, "threshold": 0.5}
    want = rlxc("run", model, "Hi", *GREEDY, "--block-length", 8, "--steps", 3, "--threshold", 0.5)
    with Server(rlxc, model) as llada:
        chunks = llada.chat("Hi", temperature=0, extra_body=fields, stream=True)
        assert printed("".join(chunk.choices[0].delta.content or "" for chunk in chunks)) == want
        assert printed(llada.say("Hi", temperature=0)) != want
        for wrong in ({"logprobs": True}, {"presence_penalty": 1}, {"threshold": 2}):
            with pytest.raises(openai.BadRequestError):
                llada.chat("Hi", extra_body=wrong)


def test_models_health_and_metrics(server, rlx, plan):
    [model] = server.client.models.list()
    assert (model.id, model.capabilities) == ("tiny", ["completions", "chat", "thinking"])
    assert json.loads(server.fetch("/health").text) == {"status": "ok"}
    names = ("generated_tokens_total", 'responses_total{path="/v1/chat/completions",status="200"}')
    with Server(rlx, plan, "--name", "my/modèle") as named:
        assert named.client.models.retrieve("my/modèle").id == "my/modèle"
        named.chat("a", model="my/modèle", **script(*"ab", 1))
        for wrong in (lambda: named.chat("a"), lambda: named.client.models.retrieve("tiny")):
            with pytest.raises(openai.NotFoundError, match="the only model"):
                wrong()
        assert [named.metric(name) for name in names] == [3, 1]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        (
            {"messages": [{"role": "user", "content": [{"type": "file"}]}]},
            "messages[0].content[0].type",
        ),
        ({"messages": [{"role": "user", "content": "\x01" * 500_001}]}, "messages"),
        ({"temperature": -1}, "temperature"),
        ({"top_p": "1"}, "top_p"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"max_completion_tokens": 2**63}, "max_completion_tokens"),
        ({"n": 0}, "n"),
        ({"n": 1000}, "n"),
        ({"stop": [""]}, "stop[0]"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logit_bias": {"512": 1}}, "logit_bias"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [{"type": "custom"}]}, "tools[0].type"),
        ({"response_format": {"type": "xml"}}, "response_format.type"),
        ({"enable_thinking": True, "reasoning_effort": "none"}, "reasoning_effort"),
        ({"modalities": ["audio"]}, "modalities"),
        ({"block_length": 8}, "block_length"),
        ({"temprature": 1}, "temprature"),
        ({"long" * 50: 1}, "long" * 25),
    ],
)
def test_errors_name_the_field(server, fields, param):
    with pytest.raises(openai.BadRequestError) as error:
        server.chat(HELLO, extra_body=fields, stream=True)
    assert (error.value.param, error.value.type) == (param, "invalid_request_error")


def test_a_templates_refusal_is_the_requests_fault(server):
    with pytest.raises(openai.BadRequestError, match="system is first"):
        server.chat([*HELLO, {"role": "system", "content": "a"}])


@pytest.mark.parametrize(
    ("path", "request_type", "least"),
    [
        ("/v1/chat/completions", ChatParams, {"messages": HELLO}),
        ("/v1/completions", CompletionCreateParams, {"prompt": "a"}),
    ],
)
def test_every_field_of_the_client_is_read_or_refused(server, path, request_type, least):
    """Only those that cannot change an answer take a value that makes no sense."""
    harmless = {"metadata", "prediction", "safety_identifier", "service_tier", "user"}
    names = set(request_type.__args__[0].__annotations__)
    assert "seed" in names
    for name in names:
        usual = least | {"max_tokens": 1}
        response = server.fetch(path, usual | {name: [[True]]})
        if name in harmless or name.startswith("prompt_cache"):
            assert response.status == 200
        else:
            assert refusal(response, 400)["param"].startswith(name)
        assert server.fetch(path, {name: None} | usual).status == 200
