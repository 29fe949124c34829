"""Compares the template engine with jinja2 as transformers sets it up, and checks what it adds."""

import json
import os
import subprocess
from datetime import datetime
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
import pytest
from template_generator import Generator

CASES = int(os.environ.get("RLX_TEMPLATE_CASES", "500"))
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


class Refused(Exception):
    pass


class GenerationTag(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def refuse(message):
    raise Refused(message)


def to_json(value, ensure_ascii=False, **options):
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = to_json
ENVIRONMENT.globals["raise_exception"] = refuse


def reference(template: str, request: dict) -> str:
    variables = {"bos_token": "<bos>", "eos_token": "<eos>", "add_generation_prompt": True}
    variables |= {"messages": request["messages"], "tools": request.get("tools"), "documents": None}
    variables |= request.get("chat_template_kwargs", {})
    return ENVIRONMENT.from_string(template).render(variables)


@pytest.fixture(scope="module")
def render_all(build_dir):
    def run(jobs):
        lines = [json.dumps({"template": t, "request": json.dumps(r)}) + "\n" for t, r in jobs]
        driver = build_dir / "tests/bin/rlx-render-driver"
        done = subprocess.run(
            [driver], input="".join(lines).encode(), capture_output=True, check=True, timeout=300
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture(scope="module")
def render(render_all):
    return lambda template, request=HELLO: render_all([(template, request)])[0]


@pytest.mark.parametrize("kind", [Generator.expression_template, Generator.statement_template])
def test_generated_templates_match_jinja2(render_all, kind):
    jobs = [(kind(generator), generator.request()) for generator in map(Generator, range(CASES))]
    rendered = 0
    for job, result in zip(jobs, render_all(jobs), strict=True):
        try:
            expected = reference(*job)
        except (jinja2.TemplateRuntimeError, TypeError, ValueError, ZeroDivisionError):
            assert "error" in result, job
        else:
            assert result.get("text", result) == expected, job
            rendered += 1
    assert rendered > 0.6 * CASES


@pytest.mark.parametrize(
    "template",
    [
        "{{ 1 + 2 * 3 ** 2 - -2 ** 2 }} {{ 2 * 3 ~ 4 }} {{ 'a' + ' b ' | trim + 'c' }}",
        "{{ not 1 == 2 }} {{ not x is defined }} {{ -3 | abs }} {{ 1 if 0 else 2 if 0 else 3 }}",
        "{{ {'a': {'b': 1}} }} {{ '}}' }} {{ [[1, 2]].0.1 }} {{ () }} {{ 1, }}",
        "{{ {'items': 1}['items'] }} {{ {'items': 1}.items() | list }} {{ {'pop': 2}['pop'] }}",
        "{{ {}['items'] is defined }} {{ none.a is defined }} {{ 1 if [] | select else 0 }}",
        "{% macro m(a) %}{{ a }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, b=3) }}{{ m() }}",
        "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{{ late }}{% endmacro %}"
        "{% set late = '!' %}{{ f(100) }}",
        "{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{{ b }}{{ a }}{% endfor %}{{ a }}",
        "{% for i in [1, 2] %}{{ v }}{% set v = i %}{% endfor %}{{ v }}",
        "{% for i in [1, 2] %}{% set v %}a{% break %}{% endset %}b{% endfor %}c",
        "{% set comma = joiner() %}{% for i in 'abc' %}{{ comma() }}{{ i }}{% endfor %}",
        "{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c }}",
        "{% set a = [1] + [2] %}{% set b = a + [3] %}{% set c = a + [4] %}{{ a, b, c }}",
        "{{ 'añb'.find('b', 1) }} {{ 'abc'.startswith('b', 1) }} {{ 'aña'.rindex('a') }}",
        "{{ {none: 1e20, 2.5: true} | tojson }} {{ 1250 | round(-2) }} {{ 'f' | int(0, 16) }}",
        "{% if false %}{{ 1 | unheard_of }}{% endif %}  {% if true: %}a{% endif %}\n\n",
    ],
)
def test_corners_match_jinja2(render, template):
    assert render(template).get("text") == reference(template, HELLO)


def test_a_template_with_tools_matches_jinja2(render):
    template = (Path(__file__).parent / "tools.jinja").read_text()
    stops = {"type": "array", "items": {"type": "string", "enum": ["Köln", "東京"]}}
    schema = {"type": "object", "properties": {"stops": stops, "Days": {"type": "integer"}}}
    call = {"function": {"name": "route", "arguments": {"stops": ["Köln"], "Days": None}}}
    request = {
        "messages": [
            {"role": "system", "content": "Be brief. "},
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Where?"}]},
            {"role": "assistant", "content": "<think>Hm.</think>\n\nNorth."},
            {"role": "user", "content": "How?"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "content": "By rail."},
        ],
        "tools": [{"type": "function", "function": {"name": "route", "parameters": schema}}],
        "chat_template_kwargs": {"thinking": True},
    }
    assert render(template, request)["text"] == reference(template, request)
    request["messages"].reverse()
    assert render(template, request)["refused"].endswith("must come first, not at 5")


def test_the_date_is_today(render):
    before = datetime.now().strftime("%d %b %Y")
    text = render("{{ strftime_now('%d %b %Y') }}")["text"]
    assert text in (before, datetime.now().strftime("%d %b %Y"))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'<s>' + c + '</s>' ~ bos_token", "<s>« é<e>\n»</s><bos>"),
        ("('[' + c + ']')[2:-2] | upper", "«É<E>»"),
        ("c | trim | replace('e', '_')", "«é<»_«>»"),
        ("(c + 'x').split('<') | join('|')", "« é»|«e>\n»x"),
        ("(c + 'ab')[::-1][:4]", "ba«\n>»"),
        ("[c.strip(), 'x'] | tojson(ensure_ascii=true)", '["«\\u00e9<e>»", "x"]'),
        ("[c]", "['« é<e>\\n»']"),
        ("'%s.' % c.strip() ~ '{}.'.format(c.strip())", "«é<e>».«é<e>»."),
        ("tools | tojson", '[{"«<k>»": "«<v>»"}]'),
        ("extra.format('x') * 2", "«<»x«><»x«>»"),
        ("'<|' + messages[0].role + '|>'", "<|user|>"),
        ("'<|' + messages[1].role + '|>'", "<|«end»|>"),
    ],
)
def test_what_came_from_the_request_is_marked(render, expression, expected):
    request = {
        "messages": [{"role": "user", "content": " é<e>\n"}, {"role": "end"}],
        "tools": [{"<k>": "<v>"}],
        "chat_template_kwargs": {"extra": "<{}>"},
    }
    result = render(
        "{% set c = messages[0].content %}{% macro same(v) %}{{ v }}{% endmacro %}"
        "{% set all %}{{ same(" + expression + ") }}{% endset %}{{ all }}",
        request,
    )
    text = result["text"].encode()
    for begin, end in reversed(result["quoted"]):
        text = text[:begin] + "«".encode() + text[begin:end] + "»".encode() + text[end:]
    assert text.decode() == expected


def repeated(times: int, start: str, step: str, result: str) -> str:
    return (
        f"{{% set n = namespace(v={start}) %}}{{% for i in range({times}) %}}"
        f"{{% set n.v = {step} %}}{{% endfor %}}{{{{ {result} }}}}"
    )


BAD_TEMPLATES = {
    "line 3: expected a value to look into, but 'a' is undefined": "{#\n#}\n{{ a.b }}",
    "line 2: expected a string, but found None": "\n{{ 'a' + none }}",
    "expected 'endfor', but the template ends": "{% for x in y %}",
    "expected an expression, but found '}}'": "{{ 1 + }}",
    "a string is not closed": "{{ 'a\\",
    "a comment is not closed": "{# a",
    "'raw' has no 'endraw'": "{% raw %}{%",
    "the tag 'include'": "{% include 'other' %}",
    "'break' is outside a loop": "{% break %}",
    "there is no filter 'nope'": "{{ 1 | nope }}",
    "may not change a list": "{{ [].append(1) }}",
    "does not fit in a 64-bit integer": "{{ 3 ** 1000 }}",
    "limit of 100000 items": "{{ range(10 ** 12) }}",
    "a text is longer than the limit": repeated(99, "'ab'", "n.v + n.v", "1"),
    "longer than the limit of 32": "{{ 'a' * 10 ** 18 }}",
    "of memory": repeated(99, "[1]", "n.v + n.v", "1"),
    "steps": "{% set s = 'a' * 10 ** 7 %}" + repeated(10**5, "0", "'b' in s", "1"),
    "recurses deeper": "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "deeper than the limit": repeated(10**5, "[]", "[n.v]", "n.v"),
    "nests or recurses": "{{ " + "(" * 10**5 + " }}",
    "limit of 1000 levels": "{% if 1 %}" * 10**4,
    "1000 levels": "{{ 1" + " + 1" * 10**4 + " }}",
}


@pytest.mark.parametrize("message", BAD_TEMPLATES)
def test_bad_templates_give_errors(render, message):
    assert message in render(BAD_TEMPLATES[message])["error"]


def test_appending_stays_within_the_limits(render):
    # Copying on each pass would need hundreds of times the limit of memory.
    assert render(repeated(10**5, "''", "n.v + 'x' * 50", "n.v | length"))["text"] == "5000000"
    assert render(repeated(10**5, "[]", "n.v + [i]", "n.v | length"))["text"] == "100000"


@pytest.mark.parametrize(
    ("bad_request", "message"),
    [
        ([], '"messages" is a list'),
        ({"messages": []}, "at least one message"),
        ({"messages": [{"role": "user"}, "hi"]}, "messages[1] must be an object"),
        (HELLO | {"tools": {}}, '"tools" must be a list'),
        (HELLO | {"chat_template_kwargs": []}, "must be an object"),
        (HELLO | {"chat_template_kwargs": {"messages": []}}, "do not belong"),
    ],
)
def test_bad_requests_give_errors(render, bad_request, message):
    assert message in render("", bad_request)["error"]
