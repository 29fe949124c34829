import shutil

import pytest
from harness import DATA, Program, edit_json, isolated_env
from serving import Server

# It thinks if asked to, and refuses a second system message.
TEMPLATE = """{{ bos_token }}{% for m in messages %}
{%- if m.role == 'system' and not loop.first %}{{ raise_exception('system is first') }}{% endif -%}
<start_of_turn>{{ 'model' if m.role == 'assistant' else m.role }}
{{ m.content }}<end_of_turn>
{% endfor %}<start_of_turn>model
{% if enable_thinking %}<think>{% endif %}"""


@pytest.fixture(scope="session")
def rlx(build_dir, tmp_path_factory) -> Program:
    return Program(build_dir / "bin/rlx", isolated_env(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def rlxc(build_dir, rlx) -> Program:
    return Program(build_dir / "bin/rlxc", rlx.env)


@pytest.fixture(scope="session")
def plan(rlxc, tmp_path_factory):
    """The tiny Gemma 3, with sliding windows, a long context, and <think> as the tokens 7 and 8."""
    model = shutil.copytree(DATA / "gemma3/model", tmp_path_factory.mktemp("plan") / "model")
    tokenizer = (model / "tokenizer.json").read_text().replace("<start_of_image>", "<think>")
    (model / "tokenizer.json").write_text(tokenizer.replace("<end_of_image>", "</think>"))
    (model / "chat_template.jinja").write_text(TEMPLATE)
    edit_json(model / "config.json", max_position_embeddings=500_000)
    rlxc("compile", model, "-o", model.parent / "tiny.rlx")
    return model.parent / "tiny.rlx"


@pytest.fixture(scope="session")
def media_plan(rlxc, tmp_path_factory):
    path = tmp_path_factory.mktemp("media") / "media.rlx"
    rlxc("compile", DATA / "gemma4-unified/model", "-o", path, "--context", 700)
    return path


@pytest.fixture(scope="module")
def server(rlx, plan):
    with Server(rlx, plan) as running:
        yield running


@pytest.fixture(scope="module")
def media_server(rlx, media_plan):
    with Server(rlx, media_plan) as running:
        yield running
