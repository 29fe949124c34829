"""Many clients at once, of which some leave."""

import json
import random
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from harness import DATA
from serving import Server, data_url, image, text

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
REQUESTS, CLIENTS, ROUND = 2000, 32, 400


def mixed_request(seed: int) -> tuple[str, dict]:
    """Prompts share prefixes, and many are longer than the sliding window."""
    dice = random.Random(seed)
    words = "the cat sat on a mat. " * dice.randrange(12) + str(dice.random())
    fields = {"max_tokens": dice.randint(1, 24), "temperature": seed % 2, "seed": seed}
    fields |= dice.choice(
        [{}, {"n": 2}, {"stop": "e"}, {"response_format": {"type": "json_object"}}]
    )
    if seed % 3 == 0:
        return TEXT, fields | {"prompt": words, "logprobs": dice.choice([None, 2])}
    if seed % 10 == 1:
        picture = DATA / "gemma4-unified" / dice.choice(["a.png", "f1.png", "f2.png"])
        words = [image(data_url(picture)), text(words)]
    return CHAT, fields | {"messages": [{"role": "user", "content": words}]}


def outcome(server: Server, path: str, body: dict) -> dict:
    """The text, logprobs and reason of each choice, whether it was streamed or not."""
    response = server.fetch(path, body)
    assert response.status == 200, response.text
    events = response.text.split("\n\n")[:-2] if body.get("stream") else [response.text]
    choices = {}
    for event in events:
        for choice in json.loads(event.removeprefix("data: "))["choices"]:
            words, logprobs, _ = choices.get(choice["index"], ("", [], None))
            message = choice.get("message") or choice.get("delta") or {}
            words += choice.get("text") or message.get("content", "")
            logprobs += (choice["logprobs"] or {}).get("token_logprobs", [])
            choices[choice["index"]] = words, logprobs, choice["finish_reason"]
    return choices


def resident_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1000


def test_no_wrong_reply_no_crash_and_level_memory(rlx, media_plan):
    kinds = [mixed_request(seed) for seed in range(150)]
    with Server(rlx, media_plan, "--slots", 1, "--cache", 0) as alone:
        wanted = [outcome(alone, *kind) for kind in kinds]

    with Server(rlx, media_plan, "--cache", "2M") as server, ThreadPoolExecutor(CLIENTS) as pool:

        def act(number: int) -> None:
            dice = random.Random(number)
            kind = dice.randrange(len(kinds))
            path, body = kinds[kind]
            body = body | {"stream": dice.random() < 0.5}
            if number % 5:
                assert outcome(server, path, body) == wanted[kind]
                return
            body |= {"max_tokens": 700, "ignore_eos": True, "stop": None, "response_format": None}
            with closing(server.send(path, body)) as gone:
                if body["stream"] and dice.random() < 0.5:
                    gone.getresponse().read(400)
                else:
                    select.select([gone.sock], [], [], dice.random() * 0.1)

        memory = []
        for first in range(0, REQUESTS, ROUND):
            list(pool.map(act, range(first, first + ROUND)))
            server.await_load(0)
            memory.append(resident_megabytes(server))
        left = sum(
            server.metric(f'responses_total{{path="{p}",status="499"}}') for p in (CHAT, TEXT)
        )
        cached = server.metric("cached_tokens_total")
        print(f"{left:.0f} left midway; {cached:.0f} cached tokens; megabytes: {memory}")
        assert left > REQUESTS / 10 and cached > 0
        assert server.metric("cache_bytes") <= 2e6
        assert memory[-1] < 1.1 * max(memory[:2]) + 2
        server.process.terminate()
        assert server.process.wait(60) == 0
