"""Tool calls, through the official client."""

import json
import shutil

import openai
import pytest
from harness import DATA
from serving import Server, script

TEMPLATE = """{{ bos_token }}{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}
{% for m in messages %}<start_of_turn>{{ m.role }}
{{ m.content }}{% for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<end_of_turn>
{% endfor %}<start_of_turn>assistant
"""
# The tokens from 15 on, which spell two calls.
PIECES = [
    '<tool_call>{"name": "pick", "arguments": {"ripe"',
    ": true",
    "}}</tool_call>",
    '<tool_call>{"name": "wait", "arguments": {}}</tool_call>',
]
BOTH_CALLS = script(15, 16, 17, 18, 1)
RIPE = {"properties": {"ripe": {"type": "boolean"}}, "required": ["ripe"]}
PICK, WAIT = (
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {"type": "object", "additionalProperties": False} | schema,
        },
    }
    for name, schema in [("pick", RIPE), ("wait", {})]
)
ASK = [{"role": "user", "content": "Pick one"}]


@pytest.fixture(scope="module")
def caller(rlxc, tmp_path_factory):
    model = shutil.copytree(DATA / "gemma3/model", tmp_path_factory.mktemp("tools") / "model")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    for byte, piece in enumerate(PIECES, 1):
        tokenizer["model"]["vocab"][piece] = tokenizer["model"]["vocab"].pop(f"<0x0{byte}>")
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    (model / "chat_template.jinja").write_text(TEMPLATE)
    with Server(rlxc, model) as running:
        yield running


def calls_of(reply) -> list[tuple]:
    calls = reply.choices[0].message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def test_calls_come_whole_or_streamed(caller):
    fields = {"model": "any", "messages": ASK, "tools": [PICK, WAIT]} | BOTH_CALLS
    with caller.client.chat.completions.stream(**fields) as stream:
        pieces = [event for event in stream if event.type.endswith("arguments.delta")]
        streamed = stream.get_final_completion()
    assert len(pieces) >= 4
    for reply in (caller.client.chat.completions.create(**fields), streamed):
        assert calls_of(reply) == [("pick", {"ripe": True}), ("wait", {})]
        [choice] = reply.choices
        assert (choice.finish_reason, choice.message.content or None) == ("tool_calls", None)
        assert len({call.id for call in choice.message.tool_calls}) == 2


def test_calls_and_results_go_back_to_the_model(caller):
    message = caller.chat(ASK, tools=[PICK, WAIT], **BOTH_CALLS).choices[0].message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": "done"} for call in message.tool_calls
    ]
    reply = caller.chat([*ASK, message, *results], tools=[PICK, WAIT], **script(*"ok", 1))
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("ok", "stop")
    bare = caller.chat([*ASK, {"role": "assistant"}, *results], tools=[PICK, WAIT])
    assert reply.usage.prompt_tokens > bare.usage.prompt_tokens + 40

    message.tool_calls[0].function.arguments = "{"
    with pytest.raises(openai.BadRequestError, match="arguments"):
        caller.chat([*ASK, message, *results], tools=[PICK, WAIT])


def test_the_choice_of_tools(caller):
    def called(**fields) -> list[tuple]:
        return calls_of(caller.chat(ASK, tools=[PICK, WAIT], max_tokens=200, **fields))

    assert called(parallel_tool_calls=False, **BOTH_CALLS) == [("pick", {"ripe": True})]
    assert called(tool_choice="none", **BOTH_CALLS) == []
    drawn = {"temperature": 1, "seed": 1, "parallel_tool_calls": False}
    assert len(called(tool_choice="required", **drawn)) == 1
    named = {"type": "function", "function": {"name": "pick"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}}
    for choice in (named, allowed):
        [(name, arguments)] = called(tool_choice=choice, **drawn)
        assert name == "pick" and arguments in ({"ripe": True}, {"ripe": False})
    with pytest.raises(openai.BadRequestError, match="not among the tools"):
        caller.chat(ASK, tools=[WAIT], tool_choice=named)


def test_a_model_without_tools_refuses_them(server):
    with pytest.raises(openai.BadRequestError, match="tool"):
        server.chat(ASK, tools=[PICK])
