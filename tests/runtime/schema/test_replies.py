"""Schemas against the jsonschema package, and tool calls in each format, both ways."""

import itertools
import json
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from tokenizers import AddedToken, Tokenizer

TINY = Path(__file__).parents[2] / "data" / "gemma3" / "model"
END = "<eos>"
NONE, REQUIRED, NAMED = 1, 2, 3
Q = '<|"|>'

TEMPLATE = """{# <think> #}{% if tools is not none %}{{ tools | tojson }}{% endif %}
{%- for m in messages %}[{{ m.role }}]{{ '' + m.content }}
{%- for c in m.tool_calls %}{% set f = c.function %}CALL{% endfor %}{% endfor %}"""
TAGGED = '<tool_call>{{ {"name": f.name, "arguments": f.arguments} | tojson }}</tool_call>'
FORMATS = {
    "compact": (
        "<|tool_call>call:{{ f.name + '{' }}{% for k, v in f.arguments.items() %}"
        '{{ k }}:<|"|>{{ v }}<|"|>{% endfor %}}<tool_call|>',
        ["<|tool_call>", "<tool_call|>", Q],
    ),
    "tagged": (TAGGED, ["<tool_call>", "</tool_call>"]),
    "spelled": (TAGGED, []),
    "bare": ('{{ {"name": f.name, "parameters": f.arguments} | tojson }}', ["<|python_tag|>"]),
}


class Model:
    """A tiny checkpoint's tokenizer with more tokens, and a template that writes `call`."""

    def __init__(self, build_dir, folder, call="", markers=()):
        self.command = [build_dir / "tests" / "bin" / "rlx-reply-driver", folder]
        shutil.copytree(TINY, folder, dirs_exist_ok=True)
        self.tokenizer = Tokenizer.from_file(str(TINY / "tokenizer.json"))
        pieces = ['{"', '":', '",', '"}', "]}", "},{", '\\"', "12", "true", "x" * 20, "é€", "null"]
        self.tokenizer.add_tokens([AddedToken(t, normalized=False) for t in pieces])
        self.tokenizer.add_special_tokens([*markers, "<think>", "</think>"])
        self.tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "chat_template.jinja").write_text(TEMPLATE.replace("CALL", call))

    def encode(self, *texts):
        return [t for x in texts for t in self.tokenizer.encode(x, add_special_tokens=False).ids]

    def run(self, jobs):
        def line(job):
            job = {
                k: json.dumps(v) if k in ("schema", "tools", "request") else v
                for k, v in job.items()
            }
            if isinstance(job.get("say"), str):
                job["say"] = self.encode(job["say"])
            return json.dumps(job) + "\n"

        text = "".join(map(line, jobs)).encode()
        done = subprocess.run(self.command, input=text, capture_output=True, check=True)
        return [json.loads(out) for out in done.stdout.splitlines()]

    def one(self, **job):
        return self.run([job])[0]


@pytest.fixture(scope="module")
def plain(build_dir, tmp_path_factory):
    return Model(build_dir, tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def models(build_dir, tmp_path_factory):
    return {n: Model(build_dir, tmp_path_factory.mktemp(n), *f) for n, f in FORMATS.items()}


def of(kind, **keywords):
    return {"type": kind, **keywords}


def closed(required=(), **properties):
    return of("object", properties=properties, required=list(required), additionalProperties=False)


INT, TEXT, SELF = of("integer"), of("string"), {"$ref": "#"}
SCHEMAS = [
    True,
    of("object"),
    of(["string", "null", "boolean"], minLength=1, maxLength=3),
    of("string", minLength=2, maxLength=30),
    of("string", pattern=r'^(?!b)(a|[b-é"\n]{2})+\d?$', maxLength=5),
    of("string", pattern="[b:]$|^€"),
    *[of("string", format=f) for f in ("date", "uuid", "ipv4", "ipv6", "email")],
    of("number"),
    of("integer", minimum=-12, exclusiveMaximum=100, multipleOf=3),
    of("number", exclusiveMinimum=-0.5, maximum=10.25),
    of("number", minimum=0, exclusiveMaximum=1),
    of("integer", maximum=-1.5),
    of("array", items=INT, minItems=1, maxItems=2),
    of("array", prefixItems=[INT, TEXT], items=False),
    of("array", items=SELF),
    {"enum": ["a", 'b"\n', 1, 12, None, [1, "a"], {"a": 1}]},
    of("string", enum=["a", "ab", 1], minLength=2),
    closed(["b"], a=INT, b=TEXT, c=False),
    of("object", properties={"a": TEXT}, required=["b"], additionalProperties=INT),
    {"anyOf": [closed("a", a=SELF, b=INT), closed("a", a=SELF, c=INT), INT]},
    {"oneOf": [closed("a", a={"const": 1}, b=SELF), closed("a", a={"const": "a"}), TEXT]},
    {"$defs": {"a b": INT}, "allOf": [{"$ref": "#/$defs/a%20b"}], "minimum": 3, "title": "T"},
]
SCALARS = [None, True, "", "a", "ab", "bba", 'b"\n', "€🦙é", "x" * 30, "x" * 31, 'aé"1']
SCALARS += ["2024-02-29", "2023-02-29", "1.2.3.4", "::1", 0, 1, 3, 12, 99, 102, -1, -2, -12, -15]
SCALARS += [0.5, -0.5, -0.25, 10.25, 10.251, 0.999]
VALUES = [*SCALARS, [], [1], [1, 2], [1, "a"], [1, 2, 3], [[], [[]]], {}, {"b": "a"}]
VALUES += [{"a": a, k: v} for a, k, v in itertools.product([1, "a", {"a": 1}], "bc", [1, "a"])]


def is_valid(schema, value):
    checker = jsonschema.FormatChecker()
    return jsonschema.Draft202012Validator(schema, format_checker=checker).is_valid(value)


@pytest.mark.parametrize("schema", SCHEMAS, ids=json.dumps)
def test_random_walks_are_valid(plain, schema):
    replies = plain.run({"schema": schema, "seed": seed} for seed in range(20))
    ended = [reply["text"] for reply in replies if reply["finish"] == "stop"]
    assert len(ended) >= 15
    assert [text for text in ended if not is_valid(schema, json.loads(text))] == []


@pytest.mark.parametrize("schema", SCHEMAS, ids=json.dumps)
def test_exactly_the_valid_values_can_be_said(plain, schema):
    for indent in (None, 2):
        texts = [json.dumps(value, indent=indent, ensure_ascii=False) for value in VALUES]
        replies = plain.run({"schema": schema, "say": text + END} for text in texts)
        taken = [
            value for value, reply in zip(VALUES, replies, strict=True) if reply["finish"] == "stop"
        ]
        assert taken == [value for value in VALUES if is_valid(schema, value)]


@pytest.mark.parametrize(
    ("text", "finish"),
    [
        (r'"\ud83e\udd99\/"', "stop"),
        (r'"\ud83e"', "refused"),
        ("[   1]", "refused"),
        ("1 ", "refused"),
        ("<think>no } JSON</think>\n\n1", "stop"),
        ("<think>1", "refused"),
        ("[<think></think>]", "refused"),
    ],
)
def test_spelling_and_thinking(plain, text, finish):
    assert plain.one(schema={}, say=text + END)["finish"] == finish


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (closed(a={"uniqueItems": True}), '"uniqueItems" at #/properties/a cannot be enforced'),
        ({"oneOf": [INT, of("number")]}, "may overlap"),
        ({"pattern": r"(a)\1"}, '"pattern"'),
        ({"pattern": "^(a{999}){9999}$"}, "too large"),
        ({"format": "isbn"}, '"format"'),
        ({"minimum": "1"}, '"minimum"'),
        ({"$ref": "other.json"}, '"$ref"'),
        ({"anyOf": [SELF, INT]}, "circle"),
        ({"allOf": [{"anyOf": [INT] * 9}] * 9}, "1024 alternatives"),
        (closed("a", a=SELF), "no value is valid"),
    ],
)
def test_refused_schemas(plain, schema, message):
    assert message in plain.one(schema=schema)["error"]


PARAMETERS = closed("sn", s=TEXT, n=of("array", items=of("object"), maxItems=2), B=of("boolean"))
TOOLS = [
    of("function", function={"name": "f", "parameters": PARAMETERS}),
    of("function", function={"name": "g"}),
]
ARGUMENTS = {"n": [{"k": -1.5}, {}], "s": 'é "}\\\n'}
CALLS = {
    "compact": f"<|tool_call>call:f{{n:[{{k:-1.5}},{{}}],s:{Q}{ARGUMENTS['s']}{Q}}}<tool_call|>",
    "tagged": f"<tool_call>\n{json.dumps({'name': 'f', 'arguments': ARGUMENTS})}\n</tool_call>",
    "bare": json.dumps({"name": "f", "parameters": ARGUMENTS}),
}
CALLS["spelled"] = CALLS["tagged"]


def calls_of(reply):
    streamed = {}
    for index, name, arguments in reply["pieces"]:
        call = streamed.setdefault(index, ["", ""])
        call[:] = call[0] + name, call[1] + arguments
    assert list(streamed.values()) == reply["calls"]
    return [(name, json.loads(arguments)) for name, arguments in reply["calls"]]


@pytest.mark.parametrize("style", FORMATS)
def test_calls_stream_apart_from_text(models, style):
    model, call = models[style], CALLS[style]
    said = f"Look.\n{'<|python_tag|>' * (style == 'bare')}{call}{END}"
    reply = model.one(tools=TOOLS, say=said)
    assert (reply["text"], calls_of(reply)) == ("Look.", [("f", ARGUMENTS)])
    assert reply["finish"] == "calls" and len(reply["pieces"]) > 5
    for parallel in (True, False):
        reply = model.one(tools=TOOLS, say=f"{call}\n{call}\n{END}", parallel=parallel)
        assert (reply["text"], calls_of(reply)) == ("", [("f", ARGUMENTS)] * (1 + parallel))
    assert model.one(tools=TOOLS, say=call, choice=NONE)["finish"] == "refused"
    for text in ['{"name": "Ann", "parameters": {}} ', '{"a": 1}', "a <tool\n", call[:14]]:
        reply = model.one(tools=TOOLS, say=text + END)
        assert (reply["text"], reply["calls"], reply["finish"]) == (text, [], "stop")
    reply = model.one(tools=TOOLS, say=call[: call.index("1.5")])
    assert reply["finish"] == "length" and reply["calls"][0][1].endswith("-")


def test_odd_calls(models):
    model = models["tagged"]
    reply = model.one(tools=TOOLS, say='<tool_call>{"arguments": {}, "name": "g"}</tool_call>Hi')
    assert (reply["text"], calls_of(reply)) == ("Hi", [("g", {})])
    assert (
        model.one(tools=TOOLS, say="<tool_call>no</tool_call>")["text"]
        == "<tool_call>no</tool_call>"
    )
    reply = model.one(tools=TOOLS, say=model.encode(*CALLS["tagged"]))
    assert (reply["text"], reply["calls"]) == (CALLS["tagged"], [])


@pytest.mark.parametrize("style", FORMATS)
def test_forced_and_strict_calls(models, style):
    for seed, reply in enumerate(
        models[style].run(
            {"tools": TOOLS, "choice": REQUIRED + seed % 2, "name": "f", "seed": seed}
            for seed in range(20)
        )
    ):
        assert (reply["finish"], reply["text"]) == ("calls", "")
        assert seed % 2 == 0 or [name for name, _ in reply["calls"]] == ["f"]
        for name, arguments in calls_of(reply):
            assert is_valid(PARAMETERS if name == "f" else closed(), arguments)
    for parameters, finish in [({}, "calls"), (closed(), "refused")]:
        tools = [of("function", function={"name": "f", "parameters": parameters, "strict": True})]
        assert models[style].one(tools=tools, say=CALLS[style] + END)["finish"] == finish
        assert models[style].one(tools=tools, say="Hi" + END)["text"] == "Hi"


def test_bad_tools(plain, models):
    assert "cannot use tools" in plain.one(tools=TOOLS)["error"]
    assert "tools[2]" in models["bare"].one(tools=TOOLS * 2)["error"]
    assert "not among" in models["bare"].one(tools=TOOLS, choice=NAMED, name="h")["error"]


def test_history_in_openai_shape(models):
    calls = [
        of("function", id=i, function={"name": "f", "arguments": f'{{"s": "{i}"}}'}) for i in "12"
    ]
    messages = [
        {"role": "developer", "content": "D"},
        {"role": "user", "content": [of("text", text="U"), of("text", text=Q)]},
        {"role": "assistant", "content": None, "tool_calls": calls},
        *[{"role": "tool", "tool_call_id": i, "content": "R" + i} for i in "21"],
    ]
    request = {"messages": messages, "tools": []}
    first, second = (f"<|tool_call>call:f{{s:{Q}{i}{Q}}}<tool_call|>" for i in "12")
    out = models["compact"].one(request=request)
    assert out["text"] == f"[system]D[user]U{Q}[assistant]{first}{second}[tool]R2[tool]R1"
    assert out["tokens"].count(models["compact"].encode(Q)[0]) == 4
    turns = [f'[assistant]{{"name": "f", "parameters": {{"s": "{i}"}}}}[tool]R{i}' for i in "12"]
    assert models["bare"].one(request=request)["text"].endswith("".join(turns))
    calls[0]["function"]["arguments"] = "{"
    assert "messages[2].tool_calls" in models["bare"].one(request=request)["error"]
